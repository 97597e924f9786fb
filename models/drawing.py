"""Boxes drawn onto a picture, for notebooks and contact sheets."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from redmark.models.verdict import Region

_RED = "#dc2626"


def with_boxes(image: Image.Image, regions: Sequence[Region], longest_side: int | None = None) -> Image.Image:
    """A copy, shrunk first if it is larger than `longest_side`. Each box has its number and its label."""
    drawn = image.copy()
    if longest_side:
        drawn.thumbnail((longest_side, longest_side))
    scale = drawn.width / image.width
    line = max(round(max(drawn.size) / 250), 1)  # pixels
    font = ImageFont.load_default(max(5 * line, 11))
    canvas = ImageDraw.Draw(drawn)
    for number, region in enumerate(regions, 1):
        x1, y1, x2, y2 = (edge * scale for edge in region.bbox)
        canvas.rectangle((x1 - 1, y1 - 1, x2 + 1, y2 + 1), outline="white", width=line + 2)  # shows on red too
        canvas.rectangle((x1, y1, x2, y2), outline=_RED, width=line)
        text = f" {number} {region.label}, place guessed " if region.suggested else f" {number} {region.label} "
        _, _, width, height = canvas.textbbox((0, 0), text, font)
        left = max(min(x1, drawn.width - width), 0)
        top = max(y1 - height - line, 0)
        canvas.rectangle((left, top, left + width, top + height + line), fill=_RED)
        canvas.text((left, top), text, "white", font)
    return drawn
