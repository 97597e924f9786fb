"""Scenes of coloured shapes, for trying training with no data."""

import random

from PIL import Image, ImageDraw

from redmark.models.colours import COLOURS
from redmark.models.synth.sample import Sample
from redmark.models.verdict import Box, Region

SHAPES = ("circle", "square", "triangle")
PAINTS = ("red", "green", "blue", "yellow", "purple")
_CELLS = 2  # a side; each shape has a cell to itself
PLACES = ("Top left", "Bottom left", "Top right", "Bottom right")


def draw_scene(draw: random.Random, side: int = 256) -> Sample:
    """The prompt is chosen before the verdict, and no colour comes twice, so neither prompt nor picture tells alone."""
    count = draw.randint(1, 3)
    *paints, spare_paint = draw.sample(PAINTS, count + 1)
    asked = [(paint, draw.choice(SHAPES)) for paint in paints]
    *others, last = (f"a {paint} {shape}" for paint, shape in asked)
    prompt = f"{', '.join(others)} and {last}" if others else last

    cells = draw.sample(range(_CELLS**2), count)
    boxes = [_place(draw, cell, side) for cell in cells]
    drawn, error = list(asked), None
    if draw.random() < 0.5:
        index = draw.randrange(count)
        paint, shape = asked[index]
        label = draw.choice(("attribute", "wrong_object"))
        drawn[index] = (
            (spare_paint, shape)
            if label == "attribute"
            else (paint, draw.choice([other for other in SHAPES if other != shape]))
        )
        error = Region(bbox=boxes[index], label=label, action="modify", fix=f"a {paint} {shape}")

    image = Image.new("RGB", (side, side), (grey := draw.randint(205, 245), grey, grey))
    canvas = ImageDraw.Draw(image)
    for (paint, shape), (x1, y1, x2, y2) in zip(drawn, boxes, strict=True):
        right, bottom, colour = x2 - 1, y2 - 1, COLOURS[paint].rgb  # Pillow includes both ends
        if shape == "triangle":
            canvas.polygon([(x1, bottom), ((x1 + right) // 2, y1), (right, bottom)], colour)
        else:
            (canvas.ellipse if shape == "circle" else canvas.rectangle)((x1, y1, right, bottom), colour)
    seen = (
        f"{PLACES[cell]}: a {paint} {shape}, {'as asked' if (paint, shape) in asked else 'not asked for'}."
        for cell, (paint, shape) in sorted(zip(cells, drawn, strict=True))
    )
    return Sample(image, prompt, error, " ".join(seen))


def _place(draw: random.Random, cell: int, side: int) -> Box:
    room = side // _CELLS
    width = draw.randint(round(0.55 * room), round(0.9 * room))
    x, y = (start * room + draw.randint(1, room - width - 1) for start in divmod(cell, _CELLS))
    return Box(x, y, x + width, y + width)
