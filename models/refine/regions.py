"""From error boxes to a crop, and from a patch back into the image. The work follows the box's size alone."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Box, Region, Size

MARGIN_SHARE, MARGIN_LIMITS = 0.05, (6, 32)  # of a box's longer side, and in pixels
_SMALLEST_WINDOW = 128  # pixels a side
_RING = 8  # pixels around a region, where the patch's colours are compared with the image's


def margin(box: Box) -> int:
    return int(np.clip(round(MARGIN_SHARE * max(box.width, box.height)), *MARGIN_LIMITS))


def merge(errors: Sequence[Region], size: Size) -> list[tuple[Box, list[Region]]]:
    """Regions that do not overlap, each with its errors. A region is its boxes and their margins."""
    groups: list[tuple[Box, list[Region]]] = []
    for error in errors:
        region, members = error.bbox.grown(margin(error.bbox), size), [error]
        while touching := [group for group in groups if group[0].overlap(region)]:
            groups = [group for group in groups if group not in touching]
            region = Box.around([region, *(other for other, _ in touching)])
            members = [member for _, others in touching for member in others] + members
        groups.append((region, members))
    return groups


def window_around(region: Box, context: float, size: Size) -> Box:
    """What the generator sees: the region with context, not too narrow, and slid to stay inside the image."""
    longer = max(region.width, region.height)

    def span(low: float, high: float, side: int) -> tuple[int, int]:
        length = min(round(max(high - low + 2 * context * longer, longer / 2, _SMALLEST_WINDOW)), side)
        start = min(max(int(low + high - length) // 2, 0), side - length)
        return start, start + length

    (x1, x2), (y1, y2) = span(region.x1, region.x2, size[0]), span(region.y1, region.y2, size[1])
    return Box(x1, y1, x2, y2)


def in_window(box: Box, window: Box, size: Size) -> Box:
    """A box of the image, in a crop of the window that has been scaled to `size`."""
    x1, y1, x2, y2 = box.shifted(-window.x1, -window.y1)
    across, down = size[0] / window.width, size[1] / window.height
    return Box(x1 * across, y1 * down, x2 * across, y2 * down)


def crop(image: Image.Image, region: Box, window: Box, size: Size) -> tuple[Image.Image, Image.Image]:
    """The window at the generator's size, and its mask."""
    mask = Image.new("L", size)
    mask.paste(255, in_window(region, window, size).pixels)
    return image.crop(window.pixels).resize(size, Image.Resampling.BICUBIC), mask


def fitted(patch: Image.Image, image: Image.Image, region: Box, window: Box) -> Image.Image:
    """A generator's output at the window's size. Black is what pipelines return on overflow or a safety flag."""
    patch = patch.convert("RGB").resize((int(window.width), int(window.height)), Image.Resampling.BICUBIC)
    is_black = [np.asarray(part).max() <= 2 for part in (patch, image.crop(window.pixels))]
    if is_black[0] and not (is_black[1] or _black_around(image, region, window)):
        raise RedmarkError("The generator returned an all-black patch.")
    return patch


def _black_around(image: Image.Image, region: Box, window: Box) -> bool:
    """Removing the only object from a black background rightly leaves nothing else."""
    surroundings = image.crop(window.pixels)
    surroundings.paste(0, region.shifted(-window.x1, -window.y1).pixels)
    return region != window and bool(np.asarray(surroundings).max() <= 2)


def paste(image: Image.Image, patch: Image.Image, region: Box, window: Box, feather: int) -> None:
    """Blend a window-sized patch into the image, in place. No pixel outside the region changes."""
    nearby = Box.within(region.grown(_RING, image.size).shifted(-window.x1, -window.y1), patch.size) or Box.whole(
        patch.size
    )
    new = np.asarray(patch.crop(nearby.pixels), np.float32)
    nearby = nearby.shifted(window.x1, window.y1)
    old = np.asarray(image.crop(nearby.pixels), np.float32)
    x1, y1, x2, y2 = region.shifted(-nearby.x1, -nearby.y1).pixels
    inside = np.s_[y1:y2, x1:x2]

    # The ring should not have changed, so its drift is the generator's colour cast.
    ring = np.ones(old.shape[:2], bool)
    ring[inside] = False
    cast = np.median(new[ring] - old[ring], axis=0) if ring.any() else 0

    def ramp(low: float, high: float, side: int) -> np.ndarray:
        """From 0 at a seam to 1 inside. The image's own edge is no seam."""
        at = np.arange(low, high, dtype=np.float32) + 0.5
        gaps = np.minimum(at - low if low > 0 else np.inf, high - at if high < side else np.full_like(at, np.inf))
        return np.asarray(np.minimum(gaps / feather, 1))

    opacity = np.outer(ramp(region.y1, region.y2, image.height), ramp(region.x1, region.x2, image.width))[..., None]
    blended = old[inside] + opacity * (new[inside] - cast - old[inside])
    image.paste(Image.fromarray(np.round(blended).clip(0, 255).astype(np.uint8)), region.pixels[:2])
