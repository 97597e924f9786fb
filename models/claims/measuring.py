"""What boxes and pixels alone say of a demand. All odds are log-odds that it holds."""

import math
from typing import NamedTuple

from redmark.models.claims.demands import Demand, Thing
from redmark.models.claims.detector import Detection
from redmark.models.claims.scene import EXPECTED, Scene, believable, clip
from redmark.models.metrics import iou
from redmark.models.verdict import Box

_UNSEEN = -5.0
_OVERLOOKED = -3.0  # a detector trained on photos misses this much in drawings and renders
_SUREST_COLOUR = 2.0  # the pixels in a box are often the background's
_EXPANSE = 0.6  # of the picture; the middle of so large a box says nothing
_CLEAR_LEAD = 0.05  # of its height
_BACKGROUND_SHARE = 0.1  # of the counted things' size: "two cars" does not count the traffic in the distance


def measure(demand: Demand, scene: Scene) -> float | None:
    """None where they cannot tell."""
    thing = demand.thing
    if thing is None:
        return None
    if demand.kind == "position":
        lead = placement(demand, scene)
        return None if lead is None else clip(40 * lead.share, 6) * (1 if demand.expected else -1)
    if not scene.knows(thing) or not demand.expected:
        return None
    if demand.kind == "object":
        seen = scene.of_kind(thing)
        return max(seen[0].odds + EXPECTED if seen else _UNSEEN, _OVERLOOKED)
    if demand.kind in ("count", "absence"):
        return _amount(demand, counted(thing, demand.most, scene))
    if demand.kind == "attribute" and thing.colour:
        likely = [found for found in scene.of_kind(thing) if found.odds > -EXPECTED]
        return (
            clip(max(scene.colour_odds(found.box, thing.colour) for found in likely), _SUREST_COLOUR)
            if likely
            else None
        )
    return None


def counted(thing: Thing, most: int | None, scene: Scene) -> list[Detection]:
    """The surest first, without those that are tiny beside the ones that the prompt is about."""
    seen = scene.matching(thing)
    wanted_areas = sorted((found.box.area for found in seen if found.odds > 0), reverse=True)[: most or 0]
    return [found for found in seen if found.box.area >= _BACKGROUND_SHARE * min(wanted_areas, default=0)]


def _amount(demand: Demand, seen: list[Detection]) -> float:
    """There are enough if the last one needed is real, and not too many if the next one is not."""

    def odds_of(position: int) -> float:
        return seen[position].odds if position < len(seen) else _UNSEEN

    benefit = EXPECTED / 2 if demand.most else 0
    enough = odds_of(demand.least - 1) + EXPECTED - benefit if demand.least else math.inf
    few_enough = math.inf if demand.most is None else benefit - odds_of(demand.most)
    return clip(min(enough, few_enough), 6)


class Placement(NamedTuple):
    share: float  # of the picture, by which the thing is on the wanted side; negative on the other
    boxes: list[Box]


def placement(demand: Demand, scene: Scene) -> Placement | None:
    """By the pair of boxes that suits the demand best. None where boxes cannot settle it."""
    things = [thing for thing in (demand.thing, demand.other) if thing]
    axis = 1 if demand.side in ("above", "below") else 0

    def candidates(thing: Thing) -> list[Box]:
        return scene.told_apart.get(thing) or [found.box for found in believable(scene.matching(thing))]

    size = scene.picture.size
    anchors = candidates(things[1]) if demand.other else [Box.whole(size)]
    sign = 1 if demand.side in ("left", "above") else -1
    placements = [
        Placement(
            sign * (anchor.centre[axis] - box.centre[axis]) / size[axis], [box, anchor] if demand.other else [box]
        )
        for box in candidates(things[0])
        for anchor in anchors
        if iou(box, anchor) < 0.8 or not demand.other  # else it is one object under two names
    ]
    best = max(placements, default=None)
    if best and axis == 1 and not all(map(scene.knows, things)):  # "under water", "under a blanket"
        is_an_expanse = any(box.area > _EXPANSE * size[0] * size[1] for box in best.boxes)
        return None if is_an_expanse or abs(best.share) < _CLEAR_LEAD else best
    return best
