"""The generator for CPUs. It removes an object or changes its colour, and cannot draw one."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from PIL import Image
from transformers import Sam2Model, Sam2Processor

from redmark.models import hardware
from redmark.models.colours import COLOUR_WORDS, COLOURS, colour_shares, main_colour, name_pixels
from redmark.models.errors import RedmarkError
from redmark.models.generators.base import Generator, PaintRequest
from redmark.models.generators.instructions import removes, wanted
from redmark.models.generators.patch_fill import Mask, Pixels, fill
from redmark.models.loading import from_pretrained, loading
from redmark.models.progress import Progress
from redmark.models.verdict import Box, Region, Size

SEGMENTER = "facebook/sam2.1-hiera-tiny"
_CAN_DO = "retouch only removes and recolours"
_NEEDS = "that needs a diffusion model as --generator"


def _colour_in(text: str) -> str | None:
    """The last one named: "the red cup should be blue"."""
    return next(
        (COLOUR_WORDS[word] for word in reversed(re.findall(r"\w+", text.lower())) if word in COLOUR_WORDS), None
    )


def _new_colour(error: Region) -> str | None:
    return _colour_in(wanted(error)) if error.action == "modify" and error.label in ("attribute", "") else None


class Retouch(Generator):
    name = "retouch"
    context = 0.6  # the fill is made of what it sees

    def __init__(self, progress: Progress) -> None:
        progress.start_loading(SEGMENTER)
        with loading(SEGMENTER):
            self._segmenter = from_pretrained(Sam2Model, SEGMENTER).to(hardware.device()).eval()
            self._processor = from_pretrained(Sam2Processor, SEGMENTER)
        self._last: tuple[object, list[Mask]] = (None, [])  # a round's candidates share their masks

    def refusal(self, error: Region | None) -> str | None:
        if error is None:
            return f"{_CAN_DO}, so it cannot edit a whole image: draw a box, or use a diffusion model as --generator."
        if removes(error) or _new_colour(error):
            return None
        goal = wanted(error) or "anything"
        return (
            f"{_CAN_DO}, so it cannot {f'add {goal}' if error.action == 'add' else f'turn this into {goal}'}: {_NEEDS}."
        )

    def wording(self, errors: Sequence[Region], size: Size, prompt: str, explanation: str) -> str:
        """One line a box."""
        return "\n".join("Remove it." if removes(error) else f"Make it {_new_colour(error)}." for error in errors)

    def paint(self, request: PaintRequest, progress: Progress) -> Image.Image:
        lines = request.text.strip().splitlines() or [""]
        pixels, allowed = np.array(request.crop), np.array(request.mask) > 127
        hole = np.zeros_like(allowed)
        for index, outline in enumerate(self._outlines(request.crop, [error.bbox for error in request.errors])):
            line = lines[min(index, len(lines) - 1)]
            if re.search(r"\b(remove|delete|erase)\b", line, re.IGNORECASE):
                hole |= _with_fringe(outline, request.errors[index].bbox) & allowed
            elif (colour := _colour_in(line)) and not re.search(r"\b(add|draw|insert|replace)\b", line, re.IGNORECASE):
                pixels = recoloured(pixels, outline & allowed, colour)
            else:
                raise RedmarkError(f'{_CAN_DO}, as in "remove it" or "make it blue", and cannot follow "{line}".')
        return Image.fromarray(fill(pixels, hole, request.seed, progress.check) if hole.any() else pixels)

    @torch.inference_mode()
    def _outlines(self, crop: Image.Image, boxes: list[Box]) -> list[Mask]:
        """The object in each box, or the whole box where no object stands out."""
        if self._last[0] == (key := (crop.tobytes(), boxes)):
            return self._last[1]
        inputs = self._processor(images=crop, input_boxes=[[list(box) for box in boxes]], return_tensors="pt").to(
            self._segmenter.device
        )
        found = self._segmenter(**inputs, multimask_output=False).pred_masks.float().cpu()
        outlines = []
        for box, mask in zip(
            boxes, self._processor.post_process_masks(found, inputs["original_sizes"])[0], strict=True
        ):
            outline = cv2.medianBlur(mask[0].numpy().astype(np.uint8), 5) > 0  # without its speckle
            x1, y1, x2, y2 = box.pixels
            if outline[y1:y2, x1:x2].mean() < 0.03:
                outline[y1:y2, x1:x2] = True
            outlines.append(outline)
        self._last = (key, outlines)
        return outlines


def _with_fringe(outline: Mask, box: Box) -> Mask:
    """Gaps closed and a border added: an object's soft edge and near shadow would leave a ghost."""
    reach = int(np.clip(0.05 * np.sqrt(box.area), 3, 16))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    return np.asarray(cv2.dilate(cv2.morphologyEx(outline.astype(np.uint8), cv2.MORPH_CLOSE, disc), disc) > 0)


def recoloured(pixels: Pixels, outline: Mask, colour: str) -> Pixels:
    """Repaint the object's main colour, and keep its shading and its other parts, such as tyres and windows."""
    if not outline.any():
        return pixels
    main = main_colour(colour_shares(pixels, outline))
    lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    old = np.median(lab[outline & (name_pixels(pixels) == list(COLOURS).index(main))], axis=0)
    new = cv2.cvtColor(np.array([[COLOURS[colour].rgb]], np.float32) / 255, cv2.COLOR_RGB2Lab)[0, 0]

    light, chroma, old_chroma = lab[..., 0], np.linalg.norm(lab[..., 1:], axis=-1), np.linalg.norm(old[1:])
    if main in ("black", "grey", "white"):
        belongs = np.clip(2 - np.abs(light - old[0]) / 22, 0, 1) * np.clip(2.5 - chroma / 12, 0, 1)
        strength = np.ones_like(light)
    else:
        hue_gap = np.degrees(np.arccos(np.clip(lab[..., 1:] @ old[1:] / (chroma * old_chroma + 1e-6), -1, 1)))
        belongs = np.clip(2.5 - hue_gap / 16, 0, 1) * np.clip(chroma / (0.3 * old_chroma), 0, 1)
        strength = np.clip(chroma / old_chroma, 0, 1)  # highlights stay pale
    # The usual lightness moves to the new colour's, while black and white stay put.
    relit = np.interp(light, [0, np.clip(old[0], 1, 99), 100], [0, new[0], 100])
    painted = (
        cv2.cvtColor(np.dstack([relit, strength[..., None] * new[1:]]).astype(np.float32), cv2.COLOR_Lab2RGB) * 255
    )
    edge = cv2.GaussianBlur(cv2.dilate(outline.astype(np.float32), np.ones((3, 3), np.uint8)), (3, 3), 0)
    weight = (belongs * edge)[..., None]
    return np.asarray(np.round(pixels + weight * (painted - pixels)).clip(0, 255), np.uint8)
