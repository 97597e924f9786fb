"""How likely each demand is to hold, by the detector and the VLM together."""

from collections.abc import Sequence
from typing import NamedTuple

from redmark.models.claims.asking import after_a_closer_look, odds_from, question_for, shows, tell_apart
from redmark.models.claims.demands import Demand
from redmark.models.claims.lexicon import same_family
from redmark.models.claims.measuring import measure
from redmark.models.claims.scene import Scene, chance
from redmark.models.claims.witness import Hear

_SURE = 2.0  # log-odds; a detector this sure that a claim holds needs no second opinion
_DETECTOR_TRUST = 0.7  # where the VLM has a say too


class Finding(NamedTuple):
    demand: Demand
    odds: float | None  # that it holds; None where nothing could check it
    is_disputed: bool = False  # the models disagree about what the things are, so neither word is final
    by_detector: float | None = None  # each model's own odds, where it had a say
    by_vlm: float | None = None

    @property
    def holds(self) -> float | None:
        return None if self.odds is None else chance(self.odds)

    @property
    def fails(self) -> bool:
        return self.odds is not None and self.odds < 0


def check(demands: Sequence[Demand], scene: Scene, hear: Hear) -> list[Finding]:
    """The detector looks first. The VLM then answers, all at once, whatever that leaves open."""
    checked = [demand for demand in demands if demand.is_checked]
    for demand in checked:
        if demand.side and demand.thing and demand.other:
            tell_apart(demand.thing, demand.other, scene, hear)
    measured = {demand: measure(demand, scene) for demand in checked}
    asked = [demand for demand in checked if _needs_witness(demand, measured[demand])]
    contexts = {demand: shows(f'"{demand.context}"') for demand in asked if _takes_context(demand, measured[demand])}
    testimony = hear([*map(question_for, asked), *contexts.values()])

    heard = {demand: odds for demand in asked if (odds := odds_from(testimony, demand)) is not None}
    heard = {demand: after_a_closer_look(demand, odds, scene, hear) for demand, odds in heard.items()}
    confused = _confused_labels(scene, measured, heard)
    findings = []
    for demand in demands:
        by_detector, by_vlm = measured.get(demand), heard.get(demand)
        if demand.kind in ("count", "absence") and demand.thing and scene.labels_for(demand.thing) & confused:
            findings.append(_despite_confusion(demand, by_detector, by_vlm))
            continue
        findings.append(Finding(demand, _combined(by_detector, by_vlm), by_detector=by_detector, by_vlm=by_vlm))
    supports = {demand: testimony.support(question) for demand, question in contexts.items()}
    return _without_dependents([_in_context(finding, findings, supports) for finding in findings])


def _in_context(finding: Finding, findings: list[Finding], supports: dict[Demand, float]) -> Finding:
    """Belief in a sentence helps each of its claims. Doubt falls on one, since one wrong word explains it."""
    if finding.odds is None or finding.demand not in supports:
        return finding
    support = supports[finding.demand]
    sentence = [one for one in findings if one.demand.context == finding.demand.context and one.odds is not None]
    suspects = [one for one in sentence if one.fails or one.demand in supports]
    is_weakest = finding is min(suspects, key=lambda one: one.odds or 0)
    return finding._replace(odds=finding.odds + support) if support > 0 or is_weakest or finding.fails else finding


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


def _combined(by_detector: float | None, by_vlm: float | None) -> float | None:
    if by_detector is None or by_vlm is None:
        return by_vlm if by_detector is None else by_detector
    return _DETECTOR_TRUST * by_detector + by_vlm


def _confused_labels(scene: Scene, measured: dict[Demand, float | None], heard: dict[Demand, float]) -> set[str]:
    """Where the VLM sees a cat and the detector sees only dogs, neither the cats nor the dogs can be counted."""
    confused: set[str] = set()
    for demand, by_vlm in heard.items():
        is_overlooked = demand.kind == "object" and (measured[demand] or 0) < 0 < by_vlm
        if is_overlooked and demand.thing:
            labels = scene.labels_for(demand.thing)
            sure = {found.label for found in scene.detections if found.odds > 0}
            confused |= labels | {other for other in sure if any(same_family(other, label) for label in labels)}
    return confused


def _despite_confusion(demand: Demand, by_detector: float | None, by_vlm: float | None) -> Finding:
    """The VLM's word can pass a claim, and cannot fail it."""
    odds = by_detector if by_vlm is None else by_vlm
    return Finding(demand, odds) if odds is not None and odds >= 0 else Finding(demand, 0.0, is_disputed=True)


def _without_dependents(findings: list[Finding]) -> list[Finding]:
    """A missing dog has no colour, count or place. Its one claim fails, and the others go unchecked.

    In the same way, red cars are not counted where no car is red.
    """
    miscoloured = {one.demand.thing for one in findings if one.demand.kind == "attribute" and one.fails}
    missing = {
        one.demand.thing.name for one in findings if one.demand.kind == "object" and one.demand.thing and one.fails
    }
    kept = []
    for finding in findings:
        demand = finding.demand
        is_moot = demand.kind not in ("object", "absence") and any(
            thing and thing.name in missing for thing in (demand.thing, demand.other)
        )
        if demand.kind == "count" and demand.thing and demand.thing.colour and demand.thing in miscoloured:
            is_moot = True
        kept.append(Finding(demand, None) if is_moot else finding)
    return kept
