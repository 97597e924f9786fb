"""What the detector saw in one picture, in the terms that claims ask about."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from redmark.models.claims.demands import Demand, Thing
from redmark.models.claims.detector import OPEN_DETECTOR, Detection, Detector, load_detector
from redmark.models.claims.lexicon import BACKDROPS, canonical, label_for
from redmark.models.colours import COLOURS, colour_shares, main_colour
from redmark.models.pictures import Picture
from redmark.models.verdict import Box

EXPECTED = 1.5  # log-odds; that a prompt asks for a thing makes a faint sighting of it more believable
_CLOSE_UP_MARGIN = 0.08  # of the box's longer side
_SMALLEST_CLOSE_UP = 64  # pixels
_SAMPLE_SIDE = 96  # pixels; colour needs no detail
_NAMING_SHARE = 0.25  # windows, tyres and shadow make up much of a red car


def chance(odds: float) -> float:
    return 1 / (1 + math.exp(-max(odds, -50)))


def clip(odds: float, limit: float) -> float:
    return max(-limit, min(odds, limit))


class Scene:
    """Each detector runs only once something is asked of it."""

    def __init__(
        self,
        picture: Picture,
        labels: Collection[str],
        detect: Callable[[], list[Detection]],
        search: Callable[[str], list[Detection]],
    ) -> None:
        """`detect` finds all that has one of the `labels`. `search` looks for anything by its name."""
        self.picture = picture
        self._labels = labels
        self._detect = detect
        self._search = search
        self.told_apart: dict[Thing, list[Box]] = {}  # which is which, among things that a detector confuses
        self.colours: dict[Box, dict[str, float]] = {}  # the chance of each colour, as the VLM sees it
        self._shares: dict[Box, dict[str, float]] = {}

    @cached_property
    def detections(self) -> list[Detection]:
        return self._detect()

    @cached_property
    def _image(self) -> Image.Image:
        return self.picture.load()

    def labels_for(self, thing: Thing) -> set[str]:
        """The detector's labels that cover the thing. They can be wider than it is: "dog" for a puppy."""
        labels = {label_for(name) or name for name in thing.choices}
        return {label for label in labels if label in self._labels}

    def knows(self, thing: Thing) -> bool:
        """Whether the detector has a label for exactly this."""
        return all(canonical(name) in self._labels for name in thing.choices)

    def of_kind(self, thing: Thing) -> list[Detection]:
        """Whatever their colour, the surest first."""
        labels = self.labels_for(thing)
        labelled = [found for found in self.detections if found.label in labels] if labels else []
        if self.knows(thing):
            return _distinct(labelled)
        searched = self._search(thing.name)
        if any(found.odds > 0 for found in searched) or not any(found.odds > 0 for found in labelled):
            return _distinct(searched)
        return _distinct(labelled)

    def matching(self, thing: Thing) -> list[Detection]:
        """With odds that take the thing's colour into account, the surest first."""
        found = self.of_kind(thing)
        if thing.colour:
            found = [one._replace(odds=min(one.odds, self.colour_odds(one.box, thing.colour))) for one in found]
        return sorted(found, key=lambda one: -one.odds)

    def likely(self, thing: Thing) -> list[Box]:
        """Whatever their colour, the most prominent first."""
        likely = believable(self.of_kind(thing))
        return [found.box for found in sorted(likely, key=prominence, reverse=True)]

    def close_up(self, box: Box) -> Picture:
        margin = max(
            _CLOSE_UP_MARGIN * max(box.width, box.height), (_SMALLEST_CLOSE_UP - min(box.width, box.height)) / 2
        )
        return Picture.of(self._image.crop(box.grown(margin, self.picture.size).pixels))

    def main_colour(self, box: Box) -> str:
        chances = self.colours.get(box)
        return max(chances, key=chances.__getitem__) if chances else main_colour(self._colour_shares(box))

    def colour_odds(self, box: Box, colour: str) -> float:
        shares = self._colour_shares(box)
        share = shares[colour] + min(shares[colour], sum(shares[name] for name in COLOURS[colour].neighbours) / 2)
        # Glare and shadow put white, grey and black on everything, so those must be the larger part.
        needed = _NAMING_SHARE * (1.6 if colour in ("black", "grey", "white") else 1)
        return 4 * math.log((share + 0.01) / needed)

    def _colour_shares(self, box: Box) -> dict[str, float]:
        if box not in self._shares:
            window = box.grown(0.15 * max(box.width, box.height), self.picture.size)
            sample = np.array(self._image.resize((_SAMPLE_SIDE, _SAMPLE_SIDE), Image.Resampling.BOX, window.pixels))
            ys, xs = (np.indices(sample.shape[:2]) + 0.5) / _SAMPLE_SIDE
            # How far each pixel is from the box's centre, where 1 is its edge.
            dx = np.abs(window.x1 + xs * window.width - box.centre[0]) / (box.width / 2)
            dy = np.abs(window.y1 + ys * window.height - box.centre[1]) / (box.height / 2)
            middle, outside = dx**2 + dy**2 < 0.7, np.maximum(dx, dy) > 1
            cut = np.select([outside, middle], [cv2.GC_BGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD).astype(np.uint8)
            if middle.sum() > 20:
                cv2.setRNGSeed(0)
                cv2.grabCut(sample, cut, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
            body = cut == cv2.GC_PR_FGD
            self._shares[box] = colour_shares(sample, body if body.sum() > middle.sum() / 4 else ~outside)
        return self._shares[box]

    def free_space(self, taken: Iterable[Box] = ()) -> Box:
        """The third of the picture that covers the least, for something that is missing."""
        width, height = self.picture.size
        boxes = [*taken, *(found.box for found in self.detections if found.odds > 0)]
        cells = [
            Box(width * i / 6, height * j / 6, width * (i + 2) / 6, height * (j + 2) / 6)
            for j in (3, 2, 4, 1)
            for i in (2, 1, 3, 0, 4)
        ]
        return min(cells, key=lambda cell: sum(cell.overlap(box) for box in boxes)).grown(0, self.picture.size)


class Detectors:
    """One for the things that it has labels for, and an open one that loads when something else is sought."""

    def __init__(self, spec: str) -> None:
        self.main = load_detector(spec)

    @cached_property
    def _open(self) -> Detector:
        return self.main if self.main.is_open else load_detector(OPEN_DETECTOR)

    def scene(self, picture: Picture, demands: Sequence[Demand]) -> Scene:
        names = {thing.name for demand in demands for thing in (demand.thing, demand.other) if thing}
        is_counting = any(demand.kind == "count" for demand in demands)

        def detect() -> list[Detection]:
            return self.main.detect(picture, self.main.labels, closely=is_counting)

        def search(name: str) -> list[Detection]:
            """All of the prompt's things are sought at once, so that each box goes to the name that suits it best."""
            return [found for found in self._open.detect(picture, {*names, name}) if found.label == name]

        return Scene(picture, self.main.labels, detect, search)


def _distinct(detections: list[Detection]) -> list[Detection]:
    """A fainter box that is part of a surer one, or that holds several, is not another object."""
    distinct: list[Detection] = []
    for found in detections:
        surer = [other.box for other in distinct if other.odds > found.odds + 2]
        is_part = any(box.overlap(found.box) > 0.9 * found.box.area for box in surer)
        is_group = sum(box.overlap(found.box) > 0.8 * box.area for box in surer) > 1
        if not (is_part or is_group):
            distinct.append(found)
    return distinct


def believable(detections: list[Detection]) -> list[Detection]:
    """Those that are more likely than not or, failing that, the best of the faint ones."""
    seen = [found for found in detections if found.odds > -EXPECTED]
    return [found for found in seen if found.odds > 0] or seen[:1]


def prominence(found: Detection) -> float:
    return found.box.area * chance(found.odds) * (0.5 if found.label in BACKDROPS else 1)
