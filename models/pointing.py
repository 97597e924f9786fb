"""The boxes that a click or a rough box may mean. SAM outlines anything, and the detector knows wholes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from redmark.models import hardware
from redmark.models.claims.detector import DEFAULT_DETECTOR, Detection, load_detector
from redmark.models.metrics import iou
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.segmenter import load_segmenter
from redmark.models.verdict import Box, Size

Point = tuple[float, float]
_SAM_SIDE = 1024  # pixels; it sees every picture stretched to this square
_SPECK = 0.1  # of the largest piece of an outline; a smaller piece is noise
_SAME_CHOICE = 0.8  # IoU
_MOST_CHOICES = 6
_MOST_OBJECTS = 30
_FAINTEST = -2.0  # log-odds of a detection that is still offered
# A choice's merit. A detection starts ahead, since SAM alone often picks a part.
_DETECTION_LEAD = 0.5
_PER_LOG_ODDS = 0.15
_OFF_CENTRE = 6.0  # times the squared distance of the click from the middle, as a share of the box


@dataclass(frozen=True)
class Encoded:
    size: Size
    features: list[torch.Tensor]  # SAM's three feature maps; 8 MB in bf16
    detections: list[Detection]


class Outline(NamedTuple):
    box: Box
    quality: float  # SAM's own estimate, from 0 to 1


class ObjectFinder:
    def __init__(self, progress: Progress) -> None:
        self._segmenter = load_segmenter(progress)
        progress.start_loading(DEFAULT_DETECTOR)
        self._detector = load_detector(DEFAULT_DETECTOR)

    @torch.inference_mode()
    def encode(self, picture: Picture) -> Encoded:
        """The slow part, which is done ahead. The other methods take milliseconds, on any thread."""
        model = self._segmenter.model
        square = picture.load((_SAM_SIDE, _SAM_SIDE))
        pixels = self._segmenter.processor(images=square, return_tensors="pt")["pixel_values"]
        with hardware.fast_products():
            features = model.get_image_embeddings(pixels.to(model.device))
        return Encoded(picture.size, features, self._detector.detect(picture, closely=True))

    def at(self, encoded: Encoded, point: Point) -> list[Box]:
        """The likeliest first."""
        prompt = {"input_points": [[[_on_square(point, encoded.size)]]], "input_labels": [[[1]]]}
        return rank(point, self._outlines(encoded, prompt, several=True), encoded.detections)

    def inside(self, encoded: Encoded, rough: Box) -> list[Box]:
        """The tight box of the object that a rough one is around, if there is one."""
        corners = [*_on_square((rough.x1, rough.y1), encoded.size), *_on_square((rough.x2, rough.y2), encoded.size)]
        outlines = self._outlines(encoded, {"input_boxes": [[corners]]}, several=False)
        return [outline.box for outline in outlines if outline.box.overlap(rough)]

    def everything(self, encoded: Encoded) -> list[Box]:
        """What the detector sees, from left to right."""
        surest = _distinct([found.box for found in encoded.detections if found.odds > _FAINTEST / 2])
        return sorted(surest[:_MOST_OBJECTS], key=lambda box: box.centre)

    @torch.inference_mode()
    def _outlines(self, encoded: Encoded, prompt: dict[str, Any], *, several: bool) -> list[Outline]:
        model = self._segmenter.model
        inputs = {name: torch.tensor(value, device=model.device) for name, value in prompt.items()}
        with hardware.fast_products():
            output = model(image_embeddings=encoded.features, multimask_output=several, **inputs)
        masks = output.pred_masks[0, 0].float().cpu().numpy()  # (outlines, 256, 256) logits
        boxes = [box_around(mask, encoded.size) for mask in masks]
        qualities = output.iou_scores[0, 0].float().tolist()
        return [Outline(box, quality) for box, quality in zip(boxes, qualities, strict=True) if box]


def _on_square(point: Point, size: Size) -> list[float]:
    return [point[0] / size[0] * _SAM_SIDE, point[1] / size[1] * _SAM_SIDE]


def box_around(logits: NDArray[np.float32], size: Size) -> Box | None:
    """In whole pixels of the picture. Enlarging first places each edge between the mask's own coarse pixels."""
    mask = (cv2.resize(logits, None, fx=2, fy=2) > 0).astype(np.uint8)
    pieces = [
        cv2.boundingRect(piece) for piece in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ]
    areas = [int(mask[y : y + height, x : x + width].sum()) for x, y, width, height in pieces]
    kept = [
        Box(x, y, x + width, y + height)
        for (x, y, width, height), area in zip(pieces, areas, strict=True)
        if area >= _SPECK * max(areas)
    ]
    if not kept:
        return None
    scales = (size[0] / mask.shape[1], size[1] / mask.shape[0]) * 2
    return Box.within((round(edge * scale) for edge, scale in zip(Box.around(kept), scales, strict=True)), size)


def rank(point: Point, outlines: list[Outline], detections: list[Detection]) -> list[Box]:
    """People click near the middle of what they mean, and a detection that SAM also outlines is surely a thing."""
    x, y = point

    def off_centre(box: Box) -> float:
        return ((x - box.centre[0]) / box.width) ** 2 + ((y - box.centre[1]) / box.height) ** 2

    merits = {outline.box: outline.quality for outline in outlines}
    for found in detections:
        if found.odds > _FAINTEST:
            support = max((iou(found.box, outline.box) for outline in outlines), default=0)
            merit = _DETECTION_LEAD + _PER_LOG_ODDS * min(found.odds, 2) + support
            merits[found.box] = max(merit, merits.get(found.box, merit))
    around = [box for box in merits if box.x1 <= x <= box.x2 and box.y1 <= y <= box.y2]
    best_first = sorted(around, key=lambda box: merits[box] - _OFF_CENTRE * off_centre(box), reverse=True)
    return _distinct(best_first)[:_MOST_CHOICES]


def _distinct(boxes: list[Box]) -> list[Box]:
    kept: list[Box] = []
    for box in boxes:
        if all(iou(box, other) < _SAME_CHOICE for other in kept):
            kept.append(box)
    return kept
