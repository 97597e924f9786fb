"""Colour names as regions of HSV: naming pixels, and the values to paint with."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Colour(NamedTuple):
    rgb: tuple[int, int, int]  # a typical surface of this colour, in daylight
    neighbours: tuple[str, ...]  # names that its pixels take in shadow or glare


COLOURS = {
    "red": Colour((200, 30, 35), ("pink", "brown")),
    "orange": Colour((240, 130, 25), ("brown",)),
    "yellow": Colour((240, 205, 35), ("orange",)),
    "green": Colour((45, 150, 60), ()),
    "blue": Colour((35, 85, 200), ()),
    "purple": Colour((125, 55, 170), ()),
    "pink": Colour((245, 135, 185), ("purple",)),
    "brown": Colour((120, 75, 40), ("orange",)),
    "black": Colour((22, 22, 24), ("grey",)),
    "white": Colour((238, 238, 238), ("grey",)),
    "grey": Colour((128, 128, 128), ("white", "black")),
}
COLOUR_WORDS = {name: name for name in COLOURS} | {
    "gray": "grey",
    "silver": "grey",
    "violet": "purple",
    "crimson": "red",
    "scarlet": "red",
    "navy": "blue",
    "tan": "brown",
}


def name_pixels(rgb: "NDArray[np.uint8]") -> "NDArray[np.intp]":
    """For each pixel of (height, width, 3), its colour's position in COLOURS."""
    import cv2
    import numpy as np

    hue, saturation, value = cv2.split(
        cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    )  # degrees, 0–1, 0–1
    dull = (saturation < 0.2) | (saturation * value < 0.1)
    reddish = (hue < 14) | (hue >= 342)
    rules = [
        ("black", (value < 0.16) | (dull & (value < 0.27))),
        ("white", dull & (value > 0.72)),
        ("grey", dull),
        ("pink", reddish & (saturation < 0.5) & (value > 0.65)),
        ("brown", (hue < 14) & (saturation < 0.55)),
        ("red", reddish),
        ("brown", (hue < 42) & ((value < 0.65) | (saturation < 0.5))),
        ("orange", hue < 40),
        ("yellow", (hue < 68) & (value > 0.5)),
        ("green", hue < 175),
        ("blue", hue < 255),
        ("purple", (hue < 300) | (value < 0.6)),
    ]
    names = list(COLOURS)
    return np.select([test for _, test in rules], [names.index(name) for name, _ in rules], names.index("pink"))


def colour_shares(rgb: "NDArray[np.uint8]", mask: "NDArray[np.bool_]") -> dict[str, float]:
    import numpy as np

    counts = np.bincount(name_pixels(rgb)[mask], minlength=len(COLOURS))
    return dict(zip(COLOURS, (counts / max(counts.sum(), 1)).tolist(), strict=True))


def main_colour(shares: dict[str, float]) -> str:
    """Shadow makes part of anything black or grey, so those count for half."""
    return max(shares, key=lambda name: shares[name] * (0.5 if name in ("black", "grey") else 1))
