"""Where an object that is copied or moved looks least out of place."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from redmark.models.metrics import iou
from redmark.models.verdict import Box

_SCALES = (1.0, 0.85, 0.7, 0.55)
_COLUMNS = 25
_RISES = (0, 0.05, -0.05, 0.12, -0.12, 0.25, -0.25, 0.45, -0.45, 0.7, -0.7)  # of the picture's height
_SAMPLE_SIDE = 96  # pixels; surroundings are compared by their mean colours
_STRIP = 3  # of those pixels, on each side of a box
_AT_THE_FRAME = 0.012  # of the picture's side
_SIDE_BY_SIDE = 0.1  # of an object's height
_ANOTHER_PLACE = 0.4  # IoU
# A place's cost. Each of these is multiplied by a share from 0 to 1.
_HIDING = 5.0  # of another object, which it would stand in front of
_HIDDEN = 4.0  # of itself, behind others
_CROWDING = 1.0  # of the place, that other objects take
_RISING = 5.0  # things stand on the same ground
_TRAVELLING = 0.3
_SHRINKING = 2.5
_OTHER_SURROUNDINGS = 2.5
_BARE_CUT = 1.5  # for each side that the frame cut off, and that would now show


class Place(NamedTuple):
    cost: float
    box: Box
    is_mirrored: bool


def is_in_front(box: Box, other: Box) -> bool:
    """What stands lower in a picture is nearer. Side by side, the one that was there first stays in front."""
    return box.y2 >= other.y2 - _SIDE_BY_SIDE * other.height


class Ground:
    """A picture, as somewhere to put things."""

    def __init__(self, image: Image.Image) -> None:
        self.size = image.size
        sample = np.asarray(image.resize((_SAMPLE_SIDE, _SAMPLE_SIDE), Image.Resampling.BOX), np.float32) / 255
        lab = cv2.cvtColor(sample, cv2.COLOR_RGB2Lab)
        self._sums = cv2.integral(np.pad(lab, ((_STRIP, _STRIP), (_STRIP, _STRIP), (0, 0)), mode="edge"))

    def places(self, source: Box, obstacles: Sequence[Box], suits: Callable[[Box], bool]) -> list[Place]:
        """The best first, each well apart from the better ones."""
        rated = sorted(self.rate(source, box, obstacles) for box in set(self._boxes_like(source)) if suits(box))
        distinct: list[Place] = []
        for place in rated[:200]:
            if all(iou(place.box, better.box) < _ANOTHER_PLACE for better in distinct):
                distinct.append(place)
        return distinct

    def _boxes_like(self, source: Box) -> Iterator[Box]:
        for scale, column, rise in product(_SCALES, range(_COLUMNS), _RISES):
            width = source.width * scale
            middle = width / 2 + (self.size[0] - width) * column / (_COLUMNS - 1)
            yield self.standing(source, middle, source.y2 - rise * self.size[1], scale)

    def standing(self, source: Box, middle: float, bottom: float, scale: float = 1) -> Box:
        """The source's box in whole pixels, with its foot as near to this point as the frame allows."""
        width = min(max(round(source.width * scale), 1), self.size[0])
        height = min(max(round(source.height * scale), 1), self.size[1])
        x1 = min(max(round(middle - width / 2), 0), self.size[0] - width)
        y1 = min(max(round(bottom - height), 0), self.size[1] - height)
        return Box(x1, y1, x1 + width, y1 + height)

    def rate(self, source: Box, box: Box, obstacles: Sequence[Box]) -> Place:
        cut = self.cut_sides(source)
        now = self.cut_sides(box)
        # What the left edge cut off is hidden by the right edge just as well, once it is mirrored.
        mirrored = {{"left": "right", "right": "left"}.get(side, side) for side in cut}
        is_mirrored = len(mirrored - now) < len(cut - now)
        hiding = sum(box.overlap(other) / other.area for other in obstacles if not is_in_front(other, box))
        hidden = sum(box.overlap(other) / box.area for other in obstacles if is_in_front(other, box))
        crowding = sum(box.overlap(other) / box.area for other in obstacles)
        unlikeness = np.linalg.norm(self._surroundings(source) - self._surroundings(box), axis=1).mean() / 100
        cost = (
            _HIDING * hiding
            + _HIDDEN * hidden
            + _CROWDING * min(crowding, 1)
            + _RISING * abs(box.y2 - source.y2) / self.size[1]
            + _TRAVELLING * abs(box.centre[0] - source.centre[0]) / self.size[0]
            + _SHRINKING * (1 - box.height / source.height)
            + _OTHER_SURROUNDINGS * float(unlikeness)
            + _BARE_CUT * len((mirrored if is_mirrored else cut) - now)
        )
        return Place(cost, box, is_mirrored)

    def cut_sides(self, box: Box) -> set[str]:
        """The sides on which it touches the frame."""
        width, height = self.size
        gaps = {"left": box.x1 / width, "top": box.y1 / height, "right": 1 - box.x2 / width}
        gaps["bottom"] = 1 - box.y2 / height
        return {side for side, gap in gaps.items() if gap < _AT_THE_FRAME}

    def _surroundings(self, box: Box) -> np.ndarray:
        """(3, 3): the mean Lab colour to its left, to its right and below it."""
        across, down = (_SAMPLE_SIDE / side for side in self.size)
        x1, y1 = math.floor(box.x1 * across) + _STRIP, math.floor(box.y1 * down) + _STRIP
        x2 = min(math.ceil(box.x2 * across), _SAMPLE_SIDE) + _STRIP
        y2 = min(math.ceil(box.y2 * down), _SAMPLE_SIDE) + _STRIP
        strips = [(x1 - _STRIP, y1, x1, y2), (x2, y1, x2 + _STRIP, y2), (x1, y2, x2, y2 + _STRIP)]
        return np.array([self._mean(*strip) for strip in strips])

    def _mean(self, x1: int, y1: int, x2: int, y2: int) -> np.ndarray:
        sums = self._sums
        return np.asarray((sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]) / ((x2 - x1) * (y2 - y1)))
