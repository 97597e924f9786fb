"""How likely each demand is to hold. Models say what they see, and negation, counts and sides are worked out here."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from redmark.models.claims.demands import Demand, Thing
from redmark.models.claims.detector import Detection
from redmark.models.claims.lexicon import plural, same_family
from redmark.models.claims.scene import Scene, chance
from redmark.models.claims.witness import Testimony
from redmark.models.metrics import iou
from redmark.models.verdict import Box

# All in log-odds.
EXPECTED = 1.5  # that a prompt asks for a thing makes a faint sighting of it more believable
_UNSEEN = -5.0
_SURE = 2.0  # a detector this sure that a claim holds needs no second opinion
_OVERLOOKED = -3.0  # a detector trained on photos misses this much in drawings and renders
_DETECTOR_TRUST = 0.7  # where the VLM has a say too
_COUNT_BENEFIT = 1.0  # a VLM spreads its count over neighbouring numbers, even when it is right
_BACKGROUND_SHARE = 0.1  # of the counted things' size: "two cars" does not count the traffic in the distance


class Finding(NamedTuple):
    demand: Demand
    odds: float | None  # that it holds; None where nothing could check it
    is_disputed: bool = False  # the models disagree about what the things are, so neither word is final

    @property
    def holds(self) -> float | None:
        return None if self.odds is None else chance(self.odds)

    @property
    def fails(self) -> bool:
        return self.odds is not None and self.odds < 0


def _shows(words: str) -> str:
    return f"Does this image show {words}? Answer yes or no."


def _clip(odds: float, limit: float) -> float:
    return max(-limit, min(odds, limit))


def check(demands: Sequence[Demand], scene: Scene, hear: Callable[[Iterable[str]], Testimony]) -> list[Finding]:
    """The detector looks first. The VLM then answers, all at once, whatever that leaves open."""
    measured = {demand: _measure(demand, scene) for demand in demands if demand.is_checked}
    questions = {demand: _question(demand) for demand, odds in measured.items() if _needs_witness(demand, odds)}
    contexts = {
        demand: _shows(f'"{demand.context}"') for demand in questions if _takes_context(demand, measured[demand])
    }
    testimony = hear([*questions.values(), *contexts.values()])

    heard = {demand: _heard(demand, question, testimony) for demand, question in questions.items()}
    confused = _confused_labels(scene, measured, heard)
    findings = []
    for demand in demands:
        by_detector, by_vlm = measured.get(demand), heard.get(demand)
        if demand.kind in ("count", "absence") and demand.thing and scene.labels_for(demand.thing) & confused:
            findings.append(_despite_confusion(demand, by_detector, by_vlm))
            continue
        odds = _combined(by_detector, by_vlm)
        if odds is not None and demand in contexts:
            odds += testimony.support(contexts[demand])
        findings.append(Finding(demand, odds))
    return _without_dependents_of_the_missing(findings)


def _needs_witness(demand: Demand, by_detector: float | None) -> bool:
    if demand.kind == "position" and not demand.question:  # a VLM cannot tell left from right
        return by_detector is None and demand.side in ("above", "below")
    return by_detector is None or by_detector < _SURE or demand.kind in ("absence", "attribute")


def _takes_context(demand: Demand, by_detector: float | None) -> bool:
    return (
        bool(demand.context)
        and by_detector is None
        and demand.expected
        and demand.kind in ("object", "attribute", "relation")
    )


def _question(demand: Demand) -> str:
    if demand.question or demand.thing is None:
        return demand.question or _shows(demand.words)
    if demand.kind == "count":
        return f"How many {plural(str(demand.thing))} are there? Answer with a number."
    if demand.kind == "absence":
        return f"Is there any {demand.thing}? Answer yes or no."
    return _shows(demand.words)


def _heard(demand: Demand, question: str, testimony: Testimony) -> float | None:
    if demand.kind == "count":
        counts = testimony.counts(question)
        if not counts or demand.least > 9:
            return None
        within = sum(
            p for n, p in counts.items() if demand.least <= n <= (math.inf if demand.most is None else demand.most)
        )
        return _clip(math.log((within + 0.02) / (1.02 - within)) + _COUNT_BENEFIT, 3)
    odds = testimony.odds(question, "relation" if demand.kind == "position" else demand.kind)
    return odds if demand.expected and demand.kind != "absence" else -odds


def _combined(by_detector: float | None, by_vlm: float | None) -> float | None:
    if by_detector is None or by_vlm is None:
        return by_vlm if by_detector is None else by_detector
    return _DETECTOR_TRUST * by_detector + by_vlm


def _measure(demand: Demand, scene: Scene) -> float | None:
    """The log-odds by boxes and pixels alone, or None where they cannot tell."""
    thing = demand.thing
    if thing is None:
        return None
    if demand.kind == "position":
        lead = placement(demand, scene)
        return None if lead is None else _clip(40 * lead.share, 6) * (1 if demand.expected else -1)
    if not scene.knows(thing) or not demand.expected:
        return None
    if demand.kind == "object":
        seen = scene.of_kind(thing)
        return max(seen[0].odds + EXPECTED if seen else _UNSEEN, _OVERLOOKED)
    if demand.kind in ("count", "absence"):
        return _amount(demand, counted(thing, demand.most, scene))
    if demand.kind == "attribute" and thing.colour:
        likely = [found for found in scene.of_kind(thing) if found.odds > -EXPECTED]
        return _clip(max(scene.colour_odds(found.box, thing.colour) for found in likely), 3) if likely else None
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
    return _clip(min(enough, few_enough), 6)


class Placement(NamedTuple):
    share: float  # of the picture, by which the thing is on the wanted side; negative on the other
    boxes: list[Box]


def placement(demand: Demand, scene: Scene) -> Placement | None:
    """By the pair of boxes that suits the demand best. None where boxes cannot settle it."""
    things = [thing for thing in (demand.thing, demand.other) if thing]
    axis = 1 if demand.side in ("above", "below") else 0
    if axis == 1 and not all(map(scene.knows, things)):  # the sky and the floor have no useful box
        return None

    def candidates(thing: Thing) -> list[Box]:
        seen = [found for found in scene.matching(thing) if found.odds > -EXPECTED]
        return [found.box for found in [one for one in seen if one.odds > 0] or seen[:1]]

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
    return max(placements, default=None)


def _confused_labels(scene: Scene, measured: dict[Demand, float | None], heard: dict[Demand, float | None]) -> set[str]:
    """Where the VLM sees a cat and the detector sees only dogs, neither the cats nor the dogs can be counted."""
    confused: set[str] = set()
    for demand, by_vlm in heard.items():
        is_overlooked = demand.kind == "object" and (measured[demand] or 0) < 0 < (by_vlm or 0)
        if is_overlooked and demand.thing:
            labels = scene.labels_for(demand.thing)
            sure = {found.label for found in scene.detections if found.odds > 0}
            confused |= labels | {other for other in sure if any(same_family(other, label) for label in labels)}
    return confused


def _despite_confusion(demand: Demand, by_detector: float | None, by_vlm: float | None) -> Finding:
    """The VLM's word can pass a claim, and cannot fail it."""
    odds = by_detector if by_vlm is None else by_vlm
    return Finding(demand, odds) if odds is not None and odds >= 0 else Finding(demand, 0.0, is_disputed=True)


def _without_dependents_of_the_missing(findings: list[Finding]) -> list[Finding]:
    """A missing dog has no colour, count or place. Its one claim fails, and the others go unchecked."""
    missing = {
        one.demand.thing.name for one in findings if one.demand.kind == "object" and one.demand.thing and one.fails
    }
    kept = []
    for finding in findings:
        demand = finding.demand
        is_moot = demand.kind not in ("object", "absence") and any(
            thing and thing.name in missing for thing in (demand.thing, demand.other)
        )
        kept.append(Finding(demand, None) if is_moot else finding)
    return kept
