"""Changing an object's colour, in Lab: lightness from 0 to 100, then two axes that hold the hue and its intensity."""

import cv2
import numpy as np

from redmark.models.colours import COLOURS, colour_shares, main_colour, name_pixels
from redmark.models.generators.retouch.patch_fill import Mask, Pixels

_LEAST_MAIN_SHARE = 0.45  # of the object
_MOST_CONTRAST = 2.5  # times that of the old shading


def recoloured(pixels: Pixels, outline: Mask, colour: str) -> Pixels:
    """Repaint the object's main colour, and keep its shading and its other parts, such as tyres and windows."""
    if not outline.any():
        return pixels
    main = main_colour(colour_shares(pixels, outline))
    has_main_colour = outline & (name_pixels(pixels) == list(COLOURS).index(main))
    lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    old = np.median(lab[has_main_colour], axis=0)
    new = cv2.cvtColor(np.array([[COLOURS[colour].rgb]], np.float32) / 255, cv2.COLOR_RGB2Lab)[0, 0]

    # Two maps from 0 to 1: how surely a pixel is of the old colour, and how intense its new colour will be.
    light = lab[..., 0]
    chroma = np.linalg.norm(lab[..., 1:], axis=-1)
    if main in ("black", "grey", "white"):  # with no hue to go by, it takes dull pixels of a like lightness
        tint_gap = np.linalg.norm(lab[..., 1:] - old[1:], axis=-1)
        belongs = np.clip(2.2 - np.abs(light - old[0]) / 30, 0, 1) * np.clip(3 - tint_gap / 12, 0, 1)
        strength = np.ones_like(light)
    else:
        old_chroma = np.linalg.norm(old[1:])
        hue_cosine = lab[..., 1:] @ old[1:] / (chroma * old_chroma + 1e-6)
        hue_gap = np.degrees(np.arccos(np.clip(hue_cosine, -1, 1)))
        belongs = np.clip(2.5 - hue_gap / 16, 0, 1) * np.clip(chroma / (0.3 * old_chroma), 0, 1)
        strength = np.clip(chroma / old_chroma, 0, 1)  # highlights stay pale

    if belongs[outline].mean() < _LEAST_MAIN_SHARE:  # it has many colours, so all of it is painted
        belongs = np.ones_like(light)
        strength = np.ones_like(light)

    # The usual lightness moves to the new colour's. Black and white stay put, unless the shading would turn harsh.
    usual = np.clip(old[0], 1, 99)
    darkest = max(0, new[0] - _MOST_CONTRAST * usual)
    lightest = min(100, new[0] + _MOST_CONTRAST * (100 - usual))
    relit = np.interp(light, [0, usual, 100], [darkest, new[0], lightest])
    painted_lab = np.dstack([relit, strength[..., None] * new[1:]]).astype(np.float32)
    painted = cv2.cvtColor(painted_lab, cv2.COLOR_Lab2RGB) * 255

    soft_outline = cv2.GaussianBlur(cv2.dilate(outline.astype(np.float32), np.ones((3, 3), np.uint8)), (3, 3), 0)
    weight = (belongs * soft_outline)[..., None]
    return np.asarray(np.round(pixels + weight * (painted - pixels)).clip(0, 255), np.uint8)
