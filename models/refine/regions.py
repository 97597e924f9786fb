"""From error boxes to a crop, and from a patch back into the image. The cost grows with the box, not the image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from redmark.models.errors import RedmarkError
from redmark.models.targets import EditTarget
from redmark.models.verdict import Box, Size

MARGIN_SHARE = 0.05  # of a box's longer side
MARGIN_LIMITS = (6, 32)  # pixels
_SMALLEST_WINDOW = 128  # pixels a side
_RING = 8  # pixels around a region, where the patch's colours are compared with the image's


def margin(box: Box) -> int:
    return int(np.clip(round(MARGIN_SHARE * max(box.width, box.height)), *MARGIN_LIMITS))


def merge(errors: Sequence[EditTarget], size: Size) -> list[tuple[Box, list[EditTarget]]]:
    """Regions that do not overlap, each with its errors. A region is its boxes and their margins."""
    groups: list[tuple[Box, list[EditTarget]]] = []
    for error in errors:
        region = error.reach.grown(margin(error.reach), size)
        members = [error]
        while True:  # a region that has absorbed others is larger, and may reach more
            touching = [group for group in groups if group[0].overlap(region)]
            if not touching:
                break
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

    x1, x2 = span(region.x1, region.x2, size[0])
    y1, y2 = span(region.y1, region.y2, size[1])
    return Box(x1, y1, x2, y2)


def in_window(box: Box, window: Box, size: Size) -> Box:
    """A box of the image, in a crop of the window that has been scaled to `size`."""
    x1, y1, x2, y2 = box.shifted(-window.x1, -window.y1)
    across, down = size[0] / window.width, size[1] / window.height
    return Box(x1 * across, y1 * down, x2 * across, y2 * down)


def in_crop(targets: Sequence[EditTarget], window: Box, size: Size) -> list[EditTarget]:
    return [target.mapped(lambda box: in_window(box, window, size)) for target in targets]


def size_of(window: Box) -> Size:
    return int(window.width), int(window.height)


def crop(image: Image.Image, region: Box, window: Box, size: Size) -> tuple[Image.Image, Image.Image]:
    """The window at the generator's size, and its mask."""
    mask = Image.new("L", size)
    mask.paste(255, in_window(region, window, size).pixels)
    return image.crop(window.pixels).resize(size, Image.Resampling.BICUBIC), mask


def fitted(patch: Image.Image, image: Image.Image, region: Box, window: Box) -> Image.Image:
    """A generator's output at the window's size. Black is what pipelines return on overflow or a safety flag."""
    patch = patch.convert("RGB").resize(size_of(window), Image.Resampling.BICUBIC)
    if _is_black(patch) and not _is_black(image.crop(window.pixels)) and not _black_around(image, region, window):
        raise RedmarkError("The generator returned an all-black patch.")
    return patch


def _is_black(image: Image.Image) -> bool:
    return bool(np.asarray(image).max() <= 2)


def _black_around(image: Image.Image, region: Box, window: Box) -> bool:
    """Removing the only object from a black background rightly leaves nothing else."""
    surroundings = image.crop(window.pixels)
    surroundings.paste(0, region.shifted(-window.x1, -window.y1).pixels)
    return region != window and _is_black(surroundings)


def paste(image: Image.Image, patch: Image.Image, region: Box, window: Box, feather: int) -> None:
    """Blend a window-sized patch into the image, in place. No pixel outside the region changes."""
    with_ring = region.grown(_RING, image.size).shifted(-window.x1, -window.y1)
    in_patch = Box.within(with_ring, patch.size) or Box.whole(patch.size)
    nearby = in_patch.shifted(window.x1, window.y1)  # the same box, in the image's pixels
    new = np.asarray(patch.crop(in_patch.pixels), np.float32)
    old = np.asarray(image.crop(nearby.pixels), np.float32)
    x1, y1, x2, y2 = region.shifted(-nearby.x1, -nearby.y1).pixels
    inside = np.s_[y1:y2, x1:x2]

    # The ring should not have changed, so its drift is the generator's colour cast.
    ring = np.ones(old.shape[:2], bool)
    ring[inside] = False
    cast = np.median(new[ring] - old[ring], axis=0) if ring.any() else 0

    down = _ramp(region.y1, region.y2, image.height, feather)
    across = _ramp(region.x1, region.x2, image.width, feather)
    opacity = np.outer(down, across)[..., None]  # (height, width, 1)
    blended = old[inside] + opacity * (new[inside] - cast - old[inside])
    image.paste(Image.fromarray(np.round(blended).clip(0, 255).astype(np.uint8)), region.pixels[:2])


def _ramp(low: float, high: float, side: int, feather: int) -> np.ndarray:
    """Opacity along one axis: from 0 at a seam to 1 at `feather` pixels inside. The image's own edge is no seam."""
    centres = np.arange(low, high, dtype=np.float32) + 0.5
    to_seam = np.full_like(centres, np.inf)
    if low > 0:
        to_seam = np.minimum(to_seam, centres - low)
    if high < side:
        to_seam = np.minimum(to_seam, high - centres)
    return np.asarray(np.minimum(to_seam / feather, 1))
