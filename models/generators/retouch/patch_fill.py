"""Filling a hole with patches from around it, coarse to fine (Wexler's completion with a PatchMatch search).

Diffusing colours inwards, as cv2.inpaint does, leaves a smear wherever the background has any texture.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Points = NDArray[np.intp]

_RADIUS = 3  # of a patch, in pixels
_SIDE = 2 * _RADIUS + 1
_STRIDE = 2  # between the centres of the patches that are matched
_TEXTURE_WEIGHT = 3.0  # without a texture channel, smooth patches win everywhere
_FAR_COST = 6.0  # for a patch from across the picture; nearby ones continue the surface, far ones copy objects
_MOST_BLENDED = 40  # of 255; a larger step at the rim is a real edge, and would bleed
_LEAST_USABLE = 0.15  # of the known patches; with fewer, the fill would repeat one corner
_SEARCHED_PATCHES = 12_000  # a level with more than this only inherits the matches of the coarser one


def fill(
    image: Pixels, hole: Mask, seed: int, checkpoint: Callable[[], None] = lambda: None, unusable: Mask | None = None
) -> Pixels:
    """`image` is (height, width, 3). Only the hole's pixels change. Nothing is copied from the `unusable` ones."""
    random = np.random.default_rng(seed)
    level: _Level | None = None
    for pixels, mask in reversed(_pyramid(_with_texture(image), hole)):
        level = _Level(pixels, mask, _scaled(hole if unusable is None else unusable, mask.shape), level, random)
        for _ in range(level.rounds):
            checkpoint()
            level.search()
            level.vote()
    assert level is not None
    return np.where(hole[..., None], level.picture[..., :3], image)


def _with_texture(image: Pixels) -> Pixels:
    """(height, width, 4). The added channel is the strength of the edges around each pixel."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    edges = (np.abs(cv2.Scharr(grey, -1, 1, 0)) + np.abs(cv2.Scharr(grey, -1, 0, 1))) / 32
    texture = np.clip(cv2.blur(edges, (5, 5)) * _TEXTURE_WEIGHT, 0, 255).astype(np.uint8)
    return np.dstack([image, texture])


def _depth(hole: Mask) -> NDArray[np.float32]:
    """Each pixel's distance from the nearest one outside the hole."""
    return np.asarray(cv2.distanceTransform(hole.astype(np.uint8), cv2.DIST_L2, 3))


def _pyramid(pixels: Pixels, hole: Mask) -> list[tuple[Pixels, Mask]]:
    """Finest first. It halves until a patch spans the hole, or the picture has few patches left."""
    levels = [(pixels, hole)]
    while _depth(hole).max() > _RADIUS + 1 and min(hole.shape) > 6 * _SIDE:
        half = ((hole.shape[1] + 1) // 2, (hole.shape[0] + 1) // 2)
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_AREA)
        hole = _scaled(hole, half[::-1])
        levels.append((pixels, hole))
    return levels


def _scaled(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """True wherever any of its pixels was."""
    return np.asarray(cv2.resize(mask.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA) > 0)


class _Level:
    """One scale. Pixels are addressed by their position in the flattened, padded picture.

    A target is the centre of a patch that touches the hole. Its source is the centre of the wholly known patch that
    matches it best so far, and its cost says how badly.
    """

    def __init__(
        self, pixels: Pixels, hole: Mask, unusable: Mask, coarser: "_Level | None", random: np.random.Generator
    ) -> None:
        self.random = random
        self.size = hole.shape
        pad = ((_RADIUS, _RADIUS), (_RADIUS, _RADIUS))
        self.pixels = np.pad(pixels, (*pad, (0, 0)), mode="edge")
        self.hole = np.pad(hole, pad)
        self.width = self.hole.shape[1]
        kernel = np.ones((_SIDE, _SIDE), np.uint8)
        touches_hole = cv2.dilate(hole.astype(np.uint8), kernel) > 0
        is_barred = touches_hole | (cv2.dilate(unusable.astype(np.uint8), kernel) > 0)
        if (~is_barred).sum() < _LEAST_USABLE * (~touches_hole).sum():
            is_barred = touches_hole
        self.is_source = np.pad(~is_barred[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS], 2 * _RADIUS).ravel()
        self.has_sources = min(self.size) > _SIDE and bool(self.is_source.any())
        if coarser is None or not (coarser.has_sources and self.has_sources):
            self._diffuse(pixels, hole)
        if not self.has_sources:
            return

        self.grid = np.nonzero(touches_hole[::_STRIDE, ::_STRIDE])
        rows, columns = (axis * _STRIDE for axis in self.grid)
        self.targets = (rows + _RADIUS) * self.width + columns + _RADIUS
        reach = np.arange(-_RADIUS, _RADIUS + 1)
        self.patch = (reach[:, None] * self.width + reach).ravel()  # from a centre to each pixel of its patch
        self.sources = random.choice(np.flatnonzero(self.is_source), len(self.targets))
        # Patches near the hole's edge hold more known pixels, so their votes weigh more.
        self.trust = 1.3 ** -np.minimum(_depth(hole)[rows, columns], 30)
        self.costs = np.ones(len(self.targets), np.float32)
        if coarser and coarser.has_sources:
            self._inherit(coarser, rows, columns)

    def _diffuse(self, pixels: Pixels, hole: Mask) -> None:
        """A first guess where there are no matches to inherit: the rim's colours, spread inwards."""
        guess = [
            cv2.inpaint(np.ascontiguousarray(part), hole.astype(np.uint8), 3, cv2.INPAINT_TELEA)
            for part in (pixels[..., :3], pixels[..., 3])
        ]
        self.picture[hole] = np.dstack(guess)[hole]

    def _inherit(self, coarser: "_Level", rows: Points, columns: Points) -> None:
        """Starts each target from the coarser level's match, at twice the distance."""
        dy, dx = coarser.offsets()[rows // (2 * _STRIDE), columns // (2 * _STRIDE)].T
        inherited = self._bounded(self.targets + 2 * (dy * self.width + dx))
        usable = self.is_source[inherited]
        self.sources = np.where(usable, inherited, self.sources)
        self.costs[~usable] = 20  # these keep a random source, which should hardly vote
        self.vote()

    @property
    def rounds(self) -> int:
        """How often to search and vote: less for a level with many patches."""
        if not self.has_sources or len(self.targets) >= _SEARCHED_PATCHES:
            return 0
        return 6 if len(self.targets) < _SEARCHED_PATCHES / 4 else 2

    @property
    def picture(self) -> Pixels:
        return np.asarray(self.pixels[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS])

    def offsets(self) -> Points:
        """(rows, columns, 2): from each grid point to its source."""
        field = np.zeros((self.size[0] // _STRIDE + 2, self.size[1] // _STRIDE + 2, 2), np.intp)
        sources = np.stack(np.divmod(self.sources, self.width), -1)
        targets = np.stack(np.divmod(self.targets, self.width), -1)
        field[self.grid] = sources - targets
        return field

    def _bounded(self, points: Points) -> Points:
        return np.clip(points, 0, len(self.is_source) - 1)

    def _patches(self, centres: Points) -> Pixels:
        """(patches, pixels × channels). A pixel's four bytes are gathered as one word."""
        return np.asarray(self.pixels.view(np.uint32).ravel()[centres[:, None] + self.patch]).view(np.uint8)

    def search(self) -> None:
        """One round of PatchMatch: each target tries random sources, then those of its neighbours."""
        wanted = self._patches(self.targets)

        def costs(which: Points, sources: Points) -> NDArray[np.float32]:
            difference = cv2.absdiff(wanted[which], self._patches(sources)).astype(np.float32)
            apart = np.hypot(*np.subtract(np.divmod(sources, self.width), np.divmod(self.targets[which], self.width)))
            farness = 1 + _FAR_COST * apart / max(self.size)
            return np.asarray(np.einsum("ij,ij->i", difference, difference) * farness, np.float32)

        def consider(candidates: Points) -> None:
            candidates = self._bounded(candidates)
            which = np.flatnonzero(self.is_source[candidates] & (candidates != self.sources))
            if len(which):
                offered = costs(which, candidates[which])
                better = offered < self.costs[which]
                improved = which[better]
                self.sources[improved] = candidates[improved]
                self.costs[improved] = offered[better]

        self.costs = costs(np.arange(len(self.targets)), self.sources)
        radius = max(self.size)
        while radius >= 1:  # ever nearer to the present source
            dy, dx = self.random.integers(-radius, radius + 1, (2, len(self.targets)))
            consider(self.sources + dy * self.width + dx)
            radius //= 3
        for distance in (4, 2, 1):  # a neighbour's match, moved along
            for axis, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
                dy, dx = np.roll(self.offsets(), sign * distance, axis)[self.grid].T
                consider(self.targets + dy * self.width + dx)

    def vote(self) -> None:
        """Each pixel of the hole becomes the weighted mean of what its matched patches say."""
        weights = (self.trust * np.exp(-self.costs / (np.percentile(self.costs, 50) + 1e-3)) + 1e-12).astype(np.float32)
        flat = self.pixels.reshape(-1, 4)
        total = np.zeros(flat.shape, np.float32)
        weight = np.zeros(len(flat), np.float32)
        for step in self.patch:
            total[self.targets + step] += flat[self.sources + step] * weights[:, None]
            weight[self.targets + step] += weights
        votes = (total / np.maximum(weight, 1e-20)[:, None]).reshape(self.pixels.shape)
        # Where the votes miss the known rim, spread that miss inwards, so that the fill meets it with no step.
        rim = (cv2.dilate(self.hole.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0) & ~self.hole
        miss = _spread(np.clip(self.pixels - votes, -_MOST_BLENDED, _MOST_BLENDED), rim.astype(np.float32))
        self.pixels[self.hole] = np.round(votes + miss)[self.hole].clip(0, 255)


def _spread(values: NDArray[np.float32], known: NDArray[np.float32]) -> NDArray[np.float32]:
    """A smooth surface through the values where `known` is 1."""
    if min(known.shape) <= 2:
        return np.zeros_like(values)
    weight = cv2.pyrDown(known)
    coarse = _spread(cv2.pyrDown(values * known[..., None]) / (weight[..., None] + 1e-6), np.minimum(2 * weight, 1))
    smooth = cv2.pyrUp(coarse, dstsize=known.shape[::-1])
    return np.asarray(smooth + known[..., None] * (values - smooth), np.float32)
