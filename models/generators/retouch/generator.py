"""Retouch as a generator: it aims, says what it will do, and does what that text says."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageOps

from redmark.models.claims.detector import DEFAULT_DETECTOR
from redmark.models.claims.reading import read_prompt
from redmark.models.claims.scene import Detectors
from redmark.models.generators.base import Aim, Generator, PaintRequest
from redmark.models.generators.retouch.aiming import Aimer
from redmark.models.generators.retouch.outlines import Outliner
from redmark.models.generators.retouch.patch_fill import Mask, Pixels, fill
from redmark.models.generators.retouch.placing import is_in_front
from redmark.models.generators.retouch.recolouring import recoloured
from redmark.models.generators.retouch.wishes import CAN_DO, Refusal, Wish, read_instruction, wish_of
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.targets import EditTarget
from redmark.models.verdict import Box, Region, Size

_NEAR = 8  # pixels; a neighbour this close to a hole would bleed into the fill
_HOLDS = 0.6  # of a new place; a neighbour that covers more is what the object is put on


class Retouch(Generator):
    name = "retouch"
    context = 0.6  # more than usual, because a hole is filled with patches of its surroundings
    whole_image_refusal = (
        f"{CAN_DO}, so it cannot edit a whole image: draw a box, or use a diffusion model as --generator."
    )

    def __init__(self, progress: Progress) -> None:
        self._outliner = Outliner(progress)
        progress.start_loading(DEFAULT_DETECTOR)
        self._detectors = Detectors(DEFAULT_DETECTOR)

    def aim(self, errors: Sequence[Region], picture: Picture, prompt: str, attempt: int) -> Aim:
        demands = read_prompt(prompt)
        aimer = Aimer(self._detectors.scene(picture, demands), demands, attempt)
        aim = Aim([], [])
        for error in errors:
            try:
                wish = wish_of(error, prompt)
                aim.targets.extend(target.model_copy(update=_stated(wish)) for target in aimer.targets(error, wish))
            except Refusal as refusal:
                aim.refusals.append(str(refusal))
        return aim

    def wording(self, errors: Sequence[EditTarget], size: Size, prompt: str, explanation: str) -> str:
        """One line a box."""
        return "\n".join(map(_line, errors))

    def paint(self, request: PaintRequest, progress: Progress) -> Image.Image:
        targets = request.errors
        wishes = _wishes(request.text, targets)
        size = request.crop.size
        boxes = [Box.within(target.source or target.bbox, size) or Box.whole(size) for target in targets]
        spared = [box for target in targets for one in target.spared if (box := Box.within(one, size))]
        distinct = list(dict.fromkeys([*boxes, *spared]))
        outlines = dict(zip(distinct, self._outliner.outlines(request.crop, distinct), strict=True))

        pixels = np.array(request.crop)
        allowed = np.array(request.mask) > 127
        leaving = [box for box, wish in zip(boxes, wishes, strict=True) if wish.operation in ("remove", "move")]
        staying = {box: outline for box, outline in outlines.items() if box not in leaving}
        hole = np.zeros_like(allowed)
        for box, wish in zip(boxes, wishes, strict=True):
            own = _own_part(box, outlines[box], staying)
            if wish.colour:
                pixels = recoloured(pixels, own & allowed, wish.colour)
            if box in leaving:
                hole |= _own_part(box, _with_fringe(_solid(own), box), staying) & allowed

        background = _filled(pixels, hole, list(staying.values()), request.seed, progress) if hole.any() else pixels
        result = Image.fromarray(background)
        for target, box, wish in zip(targets, boxes, wishes, strict=True):
            if wish.operation in ("move", "copy"):
                _place(result, pixels, _solid(outlines[box]), box, target)
                for other, outline in staying.items():
                    if is_in_front(other, target.bbox) and other.overlap(target.bbox) < _HOLDS * target.bbox.area:
                        result.paste(Image.fromarray(background), mask=Image.fromarray(_opacity(outline)))
        return result


def _stated(wish: Wish) -> dict[str, str]:
    """The fields that make a target say its operation outright."""
    if wish.colour:
        return {"fix": wish.colour}
    return {"action": "delete"} if wish.operation == "remove" else {}


def _line(target: EditTarget) -> str:
    if target.source:
        return "Copy it to the new place." if target.is_copy else "Move it to the new place."
    return "Remove it." if target.action == "delete" else f"Make it {target.fix}."


def _wishes(text: str, targets: Sequence[EditTarget]) -> list[Wish]:
    """A person may have written fewer lines than there are boxes. The last then goes for the rest."""
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    wishes = []
    for index, target in enumerate(targets):
        wish = read_instruction(lines[min(index, len(lines) - 1)])
        if wish.operation in ("move", "copy") and not target.source:
            raise Refusal(
                'retouch needs a place: give the box a Fix such as "move it left", or box where to add a copy.'
            )
        if wish.operation in ("remove", "recolour") and target.is_copy:
            raise Refusal("retouch finds nothing to change in a copy's place: box the object itself.")
        wishes.append(wish)
    return wishes


def _own_part(box: Box, outline: Mask, others: dict[Box, Mask]) -> Mask:
    """Where two outlines claim a pixel, it belongs to the smaller object: the cup, and not its table."""
    for other, theirs in others.items():
        if other != box and (other.area < box.area or (theirs & outline).sum() < outline.sum() / 2):
            outline = outline & ~theirs
    return outline


def _solid(outline: Mask) -> Mask:
    """With all that it encloses: the coffee goes with its cup."""
    rims, _ = cv2.findContours(outline.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.drawContours(np.zeros(outline.shape, np.uint8), rims, -1, 1, cv2.FILLED) > 0)


def _disc(radius: int) -> np.ndarray:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1)))


def _with_fringe(outline: Mask, box: Box) -> Mask:
    """Gaps closed and a border added: an object's soft edge and near shadow would leave a ghost."""
    disc = _disc(int(np.clip(0.05 * np.sqrt(box.area), 3, 16)))
    closed = cv2.morphologyEx(outline.astype(np.uint8), cv2.MORPH_CLOSE, disc)
    return np.asarray(cv2.dilate(closed, disc) > 0)


def _filled(pixels: Pixels, hole: Mask, neighbours: list[Mask], seed: int, progress: Progress) -> Pixels:
    """With background alone. The neighbours are neither copied into the hole nor continued into it."""
    objects = np.logical_or.reduce([np.zeros_like(hole), *neighbours])
    unknown = hole | (objects & (cv2.dilate(hole.astype(np.uint8), _disc(_NEAR)) > 0))
    return np.where(hole[..., None], fill(pixels, unknown, seed, progress.check, unusable=objects), pixels)


def _opacity(outline: Mask) -> Pixels:
    """From 0 to 255. The edge fades inwards, so that none of the old background comes along."""
    opacity = cv2.GaussianBlur(outline.astype(np.float32), (0, 0), 0.8) * 2 - 1
    return np.asarray(opacity.clip(0, 1) * 255, np.uint8)


def _place(image: Image.Image, pixels: Pixels, outline: Mask, source: Box, target: EditTarget) -> None:
    sprite = Image.fromarray(np.dstack([pixels, _opacity(outline)]))
    x1, y1, x2, y2 = target.bbox.pixels
    sprite = sprite.crop(source.pixels).resize((x2 - x1, y2 - y1), Image.Resampling.LANCZOS)
    if target.is_mirrored:
        sprite = ImageOps.mirror(sprite)
    image.paste(sprite, (x1, y1), sprite)
