"""How model families write boxes. Nothing outside this file knows any coordinates but pixels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Box, Size

_SLACK = 1.03  # a model may overshoot the edge a little; beyond this it is using another convention


@dataclass(frozen=True)
class Convention:
    name: str
    grid: int | None  # each axis runs from 0 to this; None for pixels of the image that the model sees
    y_first: bool = False
    side_multiple: int = 1  # the model's processor would resize to this, so we do it first and know the size

    @property
    def corners(self) -> str:
        return "[y1, x1, y2, x2]" if self.y_first else "[x1, y1, x2, y2]"

    @property
    def scale(self) -> str:
        return f"from 0 to {self.grid} on each axis" if self.grid else "in pixels"

    def sent_size(self, size: Size, max_pixels: int) -> Size:
        step = self.side_multiple
        fewest_steps = 1 if step == 1 else 2
        width, height = (max(round(side / step), fewest_steps) * step for side in size)
        if width * height <= max_pixels:
            return width, height
        shrink = math.sqrt(max_pixels / (size[0] * size[1]))
        width, height = (max(math.floor(side * shrink / step), 1) * step for side in size)
        return width, height

    def _extent(self, seen: Size) -> Size:
        return (self.grid, self.grid) if self.grid else seen

    def encode(self, box: Box, size: Size, seen: Size) -> list[int]:
        """`size` is the image's own, and `seen` its size as the model gets it."""

        def span(low: float, high: float, side: int, extent: int) -> tuple[int, int]:
            start = min(round(low * extent / side), extent - 1)
            return start, max(round(high * extent / side), start + 1)  # a tiny box keeps one unit

        extent = self._extent(seen)
        x1, x2 = span(box.x1, box.x2, size[0], extent[0])
        y1, y2 = span(box.y1, box.y2, size[1], extent[1])
        return [y1, x1, y2, x2] if self.y_first else [x1, y1, x2, y2]

    def decode(self, numbers: Sequence[float], size: Size, seen: Size) -> Box | None:
        """None where the numbers cannot be a box in this convention."""
        a, b, c, d = numbers
        corners = (b, a, d, c) if self.y_first else (a, b, c, d)
        extent = self._extent(seen) * 2  # (width, height, width, height), to line up with the corners
        if not all((1 - _SLACK) * most <= value <= _SLACK * most for value, most in zip(corners, extent, strict=True)):
            return None
        if max(corners) <= 1 and any(value % 1 for value in corners):  # fractions of the image
            return None
        pixels = [round(value * side / most, 1) for value, side, most in zip(corners, size * 2, extent, strict=True)]
        return Box.within(pixels, size)


CONVENTIONS = {
    convention.name: convention
    for convention in (
        Convention("xyxy-1000", 1000),
        Convention("yxyx-1000", 1000, y_first=True),
        Convention("resized-pixels", None, side_multiple=28),
        Convention("pixels", None),
    )
}
DEFAULT_CONVENTION = "xyxy-1000"

# Matched against a config's model_type or, where there is no config, a model's name; the first match wins.
FAMILIES = {
    r"qwen-?2[._-]?5[-_]?vl|omniverifier-7b": "resized-pixels",
    r"qwen-?[23][-_]?vl|qwen-?3[._]5|internvl|smolvlm|idefics3": "xyxy-1000",
    r"gemini|gemma-?4(?!b)": "yxyx-1000",
}


def convention_named(name: str) -> Convention:
    if name not in CONVENTIONS:
        raise RedmarkError(f'There is no box convention "{name}": choose from {", ".join(CONVENTIONS)}.')
    return CONVENTIONS[name]


def family_convention(family: str) -> str | None:
    return next((name for pattern, name in FAMILIES.items() if re.search(pattern, family.lower())), None)
