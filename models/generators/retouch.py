"""The generator for CPUs. It removes an object or changes its colour, and cannot draw one."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from PIL import Image

from redmark.models.colours import COLOUR_WORDS
from redmark.models.errors import RedmarkError
from redmark.models.generators.base import Generator, PaintRequest
from redmark.models.generators.instructions import removes, wanted
from redmark.models.generators.patch_fill import Mask, fill
from redmark.models.generators.recolouring import recoloured
from redmark.models.progress import Progress
from redmark.models.segmenter import load_segmenter
from redmark.models.verdict import Box, Region, Size

_CAN_DO = "retouch only removes and recolours"
_NEEDS = "that needs a diffusion model as --generator"
_ASKS_TO_REMOVE = re.compile(r"\b(remove|delete|erase)\b", re.IGNORECASE)
_ASKS_TO_DRAW = re.compile(r"\b(add|draw|insert|replace)\b", re.IGNORECASE)
_LEAST_OBJECT_SHARE = 0.03  # of its box; a smaller outline is taken for noise


def _colour_in(text: str) -> str | None:
    """The last one named: "the red cup should be blue"."""
    named = [COLOUR_WORDS[word] for word in re.findall(r"\w+", text.lower()) if word in COLOUR_WORDS]
    return named[-1] if named else None


def _new_colour(error: Region) -> str | None:
    return _colour_in(wanted(error)) if error.action == "modify" and error.label in ("attribute", "") else None


class Retouch(Generator):
    name = "retouch"
    context = 0.6  # more than usual, because a hole is filled with patches of its surroundings

    def __init__(self, progress: Progress) -> None:
        self._segmenter = load_segmenter(progress)
        # A round's candidates have the same crop and boxes, so the last outlines are kept.
        self._last_key: object = None
        self._last_outlines: list[Mask] = []

    def refusal(self, error: Region | None) -> str | None:
        if error is None:
            return f"{_CAN_DO}, so it cannot edit a whole image: draw a box, or use a diffusion model as --generator."
        if removes(error) or _new_colour(error):
            return None
        goal = wanted(error) or "anything"
        change = f"add {goal}" if error.action == "add" else f"turn this into {goal}"
        return f"{_CAN_DO}, so it cannot {change}: {_NEEDS}."

    def wording(self, errors: Sequence[Region], size: Size, prompt: str, explanation: str) -> str:
        """One line a box."""
        return "\n".join("Remove it." if removes(error) else f"Make it {_new_colour(error)}." for error in errors)

    def paint(self, request: PaintRequest, progress: Progress) -> Image.Image:
        lines = request.text.strip().splitlines() or [""]
        pixels = np.array(request.crop)
        allowed = np.array(request.mask) > 127
        hole = np.zeros_like(allowed)
        boxes = [error.bbox for error in request.errors]
        for index, outline in enumerate(self._outlines(request.crop, boxes)):
            line = lines[min(index, len(lines) - 1)]  # a person may have written fewer lines than there are boxes
            colour = _colour_in(line)
            if _ASKS_TO_REMOVE.search(line):
                hole |= _with_fringe(outline, boxes[index]) & allowed
            elif colour and not _ASKS_TO_DRAW.search(line):
                pixels = recoloured(pixels, outline & allowed, colour)
            else:
                raise RedmarkError(f'{_CAN_DO}, as in "remove it" or "make it blue", and cannot follow "{line}".')
        if hole.any():
            pixels = fill(pixels, hole, request.seed, progress.check)
        return Image.fromarray(pixels)

    @torch.inference_mode()
    def _outlines(self, crop: Image.Image, boxes: list[Box]) -> list[Mask]:
        """The object in each box, or the whole box where no object stands out."""
        key = (crop.tobytes(), boxes)
        if key == self._last_key:
            return self._last_outlines
        model = self._segmenter.model
        processor = self._segmenter.processor
        inputs = processor(images=crop, input_boxes=[[list(box) for box in boxes]], return_tensors="pt")
        inputs = inputs.to(model.device)
        found = model(**inputs, multimask_output=False).pred_masks.float().cpu()
        masks = processor.post_process_masks(found, inputs["original_sizes"])[0]  # (boxes, 1, height, width)
        outlines = []
        for box, mask in zip(boxes, masks, strict=True):
            outline = cv2.medianBlur(mask[0].numpy().astype(np.uint8), 5) > 0  # without its speckle
            x1, y1, x2, y2 = box.pixels
            if outline[y1:y2, x1:x2].mean() < _LEAST_OBJECT_SHARE:
                outline[y1:y2, x1:x2] = True
            outlines.append(outline)
        self._last_key = key
        self._last_outlines = outlines
        return outlines


def _with_fringe(outline: Mask, box: Box) -> Mask:
    """Gaps closed and a border added: an object's soft edge and near shadow would leave a ghost."""
    reach = int(np.clip(0.05 * np.sqrt(box.area), 3, 16))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    closed = cv2.morphologyEx(outline.astype(np.uint8), cv2.MORPH_CLOSE, disc)
    return np.asarray(cv2.dilate(closed, disc) > 0)
