"""Scenes of coloured shapes, for trying training with no data."""

import random
from typing import NamedTuple

from PIL import Image, ImageDraw

from redmark.models.colours import COLOURS
from redmark.models.synth.sample import Sample
from redmark.models.verdict import Box, Region

SHAPES = ("circle", "square", "triangle")
PAINTS = ("red", "green", "blue", "yellow", "purple")
_CELLS = 2  # a side; each shape has a cell to itself
PLACES = ("Top left", "Bottom left", "Top right", "Bottom right")


class _Figure(NamedTuple):
    paint: str
    shape: str

    @property
    def phrase(self) -> str:
        return f"a {self.paint} {self.shape}"


def draw_scene(draw: random.Random, side: int = 256) -> Sample:
    """Half the scenes have one wrong figure.

    The prompt is chosen before the verdict, and no colour comes twice, so neither prompt nor picture gives it away.
    """
    count = draw.randint(1, 3)
    *paints, spare_paint = draw.sample(PAINTS, count + 1)
    asked = [_Figure(paint, draw.choice(SHAPES)) for paint in paints]
    *others, last = (figure.phrase for figure in asked)
    prompt = f"{', '.join(others)} and {last}" if others else last

    cells = draw.sample(range(_CELLS**2), count)
    boxes = [_place(draw, cell, side) for cell in cells]
    drawn = list(asked)
    error = None
    if draw.random() < 0.5:
        index = draw.randrange(count)
        right = asked[index]
        label = draw.choice(("attribute", "wrong_object"))
        if label == "attribute":
            drawn[index] = _Figure(spare_paint, right.shape)
        else:
            drawn[index] = _Figure(right.paint, draw.choice([shape for shape in SHAPES if shape != right.shape]))
        error = Region(bbox=boxes[index], label=label, action="modify", fix=right.phrase)

    grey = draw.randint(205, 245)
    image = Image.new("RGB", (side, side), (grey, grey, grey))
    canvas = ImageDraw.Draw(image)
    for figure, box in zip(drawn, boxes, strict=True):
        _paint(canvas, figure, box)
    explanation = " ".join(
        f"{PLACES[cell]}: {figure.phrase}, {'as asked' if figure in asked else 'not asked for'}."
        for cell, figure in sorted(zip(cells, drawn, strict=True))
    )
    return Sample(image, prompt, error, explanation)


def _paint(canvas: ImageDraw.ImageDraw, figure: _Figure, box: Box) -> None:
    left, top, right, bottom = box.x1, box.y1, box.x2 - 1, box.y2 - 1  # Pillow includes both ends
    colour = COLOURS[figure.paint].rgb
    if figure.shape == "triangle":
        canvas.polygon([(left, bottom), ((left + right) // 2, top), (right, bottom)], colour)
    elif figure.shape == "circle":
        canvas.ellipse((left, top, right, bottom), colour)
    else:
        canvas.rectangle((left, top, right, bottom), colour)


def _place(draw: random.Random, cell: int, side: int) -> Box:
    room = side // _CELLS
    width = draw.randint(round(0.55 * room), round(0.9 * room))
    x, y = (start * room + draw.randint(1, room - width - 1) for start in divmod(cell, _CELLS))
    return Box(x, y, x + width, y + width)
