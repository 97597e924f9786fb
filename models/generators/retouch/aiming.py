"""From an error to retouch's targets: which object goes where, and what must stay as it is."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

from redmark.models.claims.demands import OPPOSITE, Demand, Side, Thing
from redmark.models.claims.detector import Detection
from redmark.models.claims.lexicon import BACKDROPS
from redmark.models.claims.scene import EXPECTED, Scene, believable
from redmark.models.generators.retouch.placing import Ground, Place
from redmark.models.generators.retouch.wishes import Refusal, Wish, cannot
from redmark.models.metrics import iou
from redmark.models.targets import EditTarget
from redmark.models.verdict import Box, Region

_WORN = {"tie", "backpack", "handbag"}  # these go with whoever wears them, unless the prompt names them
_SAME_OBJECT = 0.7  # IoU
_INSIDE = 0.8  # of the smaller box
_CLEAR_LEAD = 0.1  # of the picture; less, and people would not say that one is to the left of the other
_MOST_RISE = 0.25  # of the picture's height
_NEARLY_AS_GOOD = 1.5  # in a place's cost
_MOST_SPARED = 12  # each costs a pass of SAM's decoder
_HOLE_COST = 6.0  # times the share of the picture that a move leaves to be filled


class _Move(NamedTuple):
    source: Box
    place: Place


class Aimer:
    """For one round. It remembers the places that it has filled, so that two copies do not share one."""

    def __init__(self, scene: Scene, demands: Sequence[Demand], attempt: int) -> None:
        """`attempt` counts the rounds that found nothing better. Each takes the next best place."""
        self._scene = scene
        self._named = {thing for demand in demands if demand.kind == "object" and (thing := demand.thing)}
        self._attempt = attempt
        self._filled: list[Box] = []

    @cached_property
    def _ground(self) -> Ground:
        return Ground(self._scene.picture.load())

    @cached_property
    def _wanted(self) -> list[Box]:
        return [found.box for thing in self._named for found in believable(self._scene.of_kind(thing))]

    @cached_property
    def _objects(self) -> list[Detection]:
        named = [found for thing in self._named for found in believable(self._scene.of_kind(thing))]
        return list(dict.fromkeys([*named, *(found for found in self._scene.detections if found.odds > -EXPECTED / 2)]))

    def targets(self, error: Region, wish: Wish) -> list[EditTarget]:
        if wish.demand is None:
            return [EditTarget.of(error, spared=self._spared(error.bbox))]
        moves = [self._copy(error, wish.demand)] if wish.operation == "copy" else self._moves(error, wish.demand)
        self._filled += [move.place.box for move in moves]
        return [
            EditTarget.of(
                error, bbox=place.box, source=source, is_mirrored=place.is_mirrored, spared=self._around(source, place)
            )
            for source, place in moves
        ]

    def _others(self, box: Box) -> list[Detection]:
        """Without the object in the box, and without what it lies on or is a part of."""
        return [
            found
            for found in self._objects
            if iou(found.box, box) < _SAME_OBJECT and not (found.box.area > box.area and _is_inside(box, found.box))
        ]

    def _spared(self, box: Box) -> list[Box]:
        """The nearest first."""

        def stays(found: Detection) -> bool:
            if found.box in self._wanted:
                return True
            if found.label in BACKDROPS:
                return False
            return not _is_inside(found.box, box) or (found.odds > 0 and found.label not in _WORN)

        def distance(other: Box) -> float:
            return abs(other.centre[0] - box.centre[0]) + abs(other.centre[1] - box.centre[1])

        return sorted((found.box for found in self._others(box) if stays(found)), key=distance)[:_MOST_SPARED]

    def _around(self, source: Box, place: Place) -> list[Box]:
        """The neighbours of the old place and of the new."""
        in_the_way = [box for box in self._obstacles(source) if box.overlap(place.box) and box not in self._filled]
        return list(dict.fromkeys([*in_the_way, *self._spared(source)]))[:_MOST_SPARED]

    def _obstacles(self, source: Box) -> list[Box]:
        standing = [found for found in self._others(source) if found.odds > 0 and found.label not in BACKDROPS]
        return [*self._filled, *(found.box for found in standing)]

    def _copy(self, error: Region, demand: Demand) -> _Move:
        assert demand.thing
        source = self._best_specimen(demand.thing)
        is_denied = error.suggested and error.label == "missing" and not demand.thing.colour  # whatever was glimpsed
        if source is None or is_denied:
            raise cannot(f"add {demand.words} with none to copy")
        if not error.suggested:  # somebody chose this place
            scale = min(error.bbox.width / source.width, error.bbox.height / source.height)
            box = self._ground.standing(source, error.bbox.centre[0], error.bbox.y2, scale)
            return _Move(source, self._ground.rate(source, box, []))
        places = self._ground.places(source, [source, *self._obstacles(source)], partial(self._is_level, source))
        return _Move(source, places[self._attempt % len(places)])

    def _best_specimen(self, thing: Thing) -> Box | None:
        """Sure, large, and hidden neither by the frame nor by anything else. The right colour comes first."""
        seen = believable(self._scene.matching(thing)) or believable(self._scene.of_kind(Thing(thing.name)))
        largest = max((found.box.area for found in seen), default=1)

        def merit(found: Detection) -> float:
            box = found.box
            hidden = sum(box.overlap(other) for other in self._obstacles(box)) / box.area
            return min(found.odds, 4) / 4 + math.sqrt(box.area / largest) - hidden - len(self._ground.cut_sides(box))

        return max(seen, key=merit).box if seen else None

    def _moves(self, error: Region, demand: Demand) -> list[_Move]:
        """Either of two things can move, or they can change places."""
        assert demand.side
        side = demand.side if demand.expected else OPPOSITE[demand.side]
        box, anchor = self._misplaced(error, demand, side)
        if anchor is None:
            middle = Box.whole(self._ground.size)
            plans = self._ways_past(
                box, box if demand.thing is None and self._is_past(box, middle, side) else middle, side
            )
        else:
            plans = self._ways_past(box, anchor, side, [anchor]) + self._ways_past(anchor, box, OPPOSITE[side], [box])
            plans += self._swaps(box, anchor, side)
        if not plans:
            raise cannot("make room for this")
        plans.sort(key=self._cost)
        good = [plan for plan in plans if self._cost(plan) < self._cost(plans[0]) + _NEARLY_AS_GOOD]
        return good[self._attempt % len(good)]

    def _cost(self, plan: list[_Move]) -> float:
        """Where two things change places, each covers much of the other's hole."""
        holes = sum(move.source.area - max(move.source.overlap(other.place.box) for other in plan) for move in plan)
        return sum(move.place.cost for move in plan) + _HOLE_COST * holes / Box.whole(self._ground.size).area

    def _is_level(self, source: Box, box: Box) -> bool:
        """A verifier would pass a motorcycle in the sky."""
        return abs(box.y2 - source.y2) <= _MOST_RISE * self._ground.size[1] + 1

    def _misplaced(self, error: Region, demand: Demand, side: Side) -> tuple[Box, Box | None]:
        """The thing and what it is related to: the pair that the error's box fits best."""
        if demand.thing is None:
            return error.bbox, None
        boxes = self._boxes_of(demand.thing)
        if demand.other is None:
            return max(boxes, key=lambda box: iou(box, error.bbox)), None
        pairs = [pair for pair in product(boxes, self._boxes_of(demand.other)) if iou(*pair) < _SAME_OBJECT]
        if not pairs:
            raise Refusal(f"retouch cannot tell the {demand.thing} from the {demand.other}, so it moves neither.")

        def fit(pair: tuple[Box, Box]) -> tuple[bool, float]:
            fits = [iou(box, error.bbox) for box in (*pair, Box.around(pair))]
            return not self._is_past(*pair, side), max(fits)

        return max(pairs, key=fit)

    def _boxes_of(self, thing: Thing) -> list[Box]:
        seen = believable(self._scene.matching(thing)) or believable(self._scene.of_kind(thing))
        if not seen:
            raise Refusal(f"retouch finds no {thing} to move.")
        return [found.box for found in seen]

    def _is_past(self, box: Box, anchor: Box, side: Side) -> bool:
        axis = 0 if side in ("left", "right") else 1
        lead = (anchor.centre[axis] - box.centre[axis]) / self._ground.size[axis]
        return (lead if side in ("left", "above") else -lead) >= _CLEAR_LEAD

    def _ways_past(self, source: Box, anchor: Box, side: Side, in_the_way: Sequence[Box] = ()) -> list[list[_Move]]:
        obstacles = list({*self._obstacles(source), *in_the_way})

        def suits(box: Box) -> bool:
            return self._is_past(box, anchor, side) and (side in ("above", "below") or self._is_level(source, box))

        places = self._ground.places(source, obstacles, suits)
        return [[_Move(source, place)] for place in places]

    def _swaps(self, box: Box, anchor: Box, side: Side) -> list[list[_Move]]:
        def to_the_place_of(source: Box, other: Box) -> _Move:
            bottom = source.y2 if side in ("left", "right") else other.y2
            place = self._ground.standing(source, other.centre[0], bottom)
            # What overlapped the other, such as its rider, will sit just as well with this one.
            obstacles = [obstacle for obstacle in self._obstacles(source) if not obstacle.overlap(other)]
            return _Move(source, self._ground.rate(source, place, obstacles))

        first, second = to_the_place_of(box, anchor), to_the_place_of(anchor, box)
        is_apart = first.place.box.overlap(second.place.box) < 0.2 * min(box.area, anchor.area)
        return [[first, second]] if is_apart and self._is_past(first.place.box, second.place.box, side) else []


def _is_inside(box: Box, outer: Box) -> bool:
    return box.overlap(outer) > _INSIDE * box.area
