"""How far annotators agree, how they do on gold items, and how far predictions sway them."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations, groupby, permutations
from operator import attrgetter
from statistics import fmean, median
from typing import Any, NamedTuple

from sqlalchemy import func, select

from redmark.models.agreement import box_f1, krippendorff_alpha
from redmark.models.metrics import agree
from redmark.models.verdict import Box
from redmark.storage.rows import PAGE
from redmark.storage.tables import annotations, items, predictions, runs
from redmark.storage.workspace import Workspace


class _Revision(NamedTuple):
    """A row of _LATEST. Validating every annotation again would take most of the time."""

    item_pk: int
    annotator: str
    kind: str
    answer: bool | None
    boxes: list[dict[str, Any]]
    blind: bool
    seconds: float | None
    created_at: float
    gold: bool
    predicted: bool | None
    predicted_boxes: list[dict[str, Any]]
    saw_it: bool

    @property
    def bboxes(self) -> list[Box]:
        return [Box(*region["bbox"]) for region in self.boxes if not region.get("suggested")]


_LIVE = annotations.join(items, (items.c.pk == annotations.c.item_pk) & ~items.c.archived)
# The prediction that was in view or, for a blind answer, the one that the desk would show.
_COMPARED = (predictions.c.item_pk == items.c.pk) & (
    predictions.c.run_pk == func.coalesce(runs.c.pk, items.c.shown_run_pk)
)
_LATEST = (
    select(*annotations.c[_Revision._fields[:8]], items.c.gold, predictions.c.answer, predictions.c.boxes)
    .add_columns(runs.c.pk.is_not(None))
    .select_from(_LIVE.outerjoin(runs, runs.c.name == annotations.c.shown_run).outerjoin(predictions, _COMPARED))
    .where(annotations.c.latest, annotations.c.source == "person")
    .order_by(annotations.c.item_pk)
)
_RETURNED = (
    select(annotations.c.annotator, func.count())
    .select_from(_LIVE)
    .where(annotations.c.kind == "returned", annotations.c.reviewer.is_distinct_from(annotations.c.annotator))
    .group_by(annotations.c.annotator)
)


@dataclass
class _Tally:
    answers: int = 0
    skips: int = 0
    returned: int = 0
    seconds: list[float] = field(default_factory=list)
    with_peers: list[bool] = field(default_factory=list)
    with_review: list[bool] = field(default_factory=list)
    on_gold: list[bool] = field(default_factory=list)


@dataclass(frozen=True)
class Rate:
    n: int
    share: float | None

    @classmethod
    def of(cls, outcomes: list[bool]) -> "Rate":
        return cls(len(outcomes), fmean(outcomes) if outcomes else None)


@dataclass(frozen=True)
class Sway:
    """How often people's answers equal the prediction."""

    verdict: Rate
    boxes: Rate


@dataclass(frozen=True)
class AnnotatorFigures:
    answers: int
    skips: int
    returned: int
    median_seconds: float | None
    peers: Rate  # agreement with others on the same item
    review: Rate
    gold: Rate

    @classmethod
    def of(cls, tally: _Tally) -> "AnnotatorFigures":
        return cls(
            answers=tally.answers,
            skips=tally.skips,
            returned=tally.returned,
            median_seconds=median(tally.seconds) if tally.seconds else None,
            peers=Rate.of(tally.with_peers),
            review=Rate.of(tally.with_review),
            gold=Rate.of(tally.on_gold),
        )


@dataclass(frozen=True)
class TeamReport:
    shared_items: int
    verdict_alpha: float | None
    box_f1: float | None
    sway: dict[str, Sway]  # with the prediction "shown", and "blind"
    annotators: dict[str, AnnotatorFigures]


def team_report(workspace: Workspace) -> TeamReport:
    """Only people's answers count here. A figure with nothing behind it is None."""
    people: defaultdict[str, _Tally] = defaultdict(_Tally)
    verdict_units: list[list[bool | None]] = []
    box_pairs: list[tuple[_Revision, _Revision]] = []
    sway: dict[str, dict[str, list[bool]]] = {group: {"verdict": [], "boxes": []} for group in ("shown", "blind")}

    with workspace.read() as connection:
        for name, count in connection.execute(_RETURNED):
            people[name].returned = count
        rows = connection.execute(_LATEST, execution_options={"yield_per": PAGE})
        for _, of_item in groupby(map(_Revision._make, rows), attrgetter("item_pk")):
            answers = _credit(people, list(of_item))
            if len(answers) > 1:
                verdict_units.append([answer.answer for answer in answers])
                box_pairs += [(a, b) for a, b in combinations(answers, 2) if a.answer is b.answer is False]
            for answer in answers:
                _note_sway(sway, answer)

    return TeamReport(
        shared_items=len(verdict_units),
        verdict_alpha=krippendorff_alpha(verdict_units),
        box_f1=box_f1(box_pairs),
        sway={group: Sway(Rate.of(same["verdict"]), Rate.of(same["boxes"])) for group, same in sway.items()},
        annotators={name: AnnotatorFigures.of(tally) for name, tally in sorted(people.items())},
    )


def _credit(people: defaultdict[str, _Tally], latest: list[_Revision]) -> list[_Revision]:
    """Add one item's revisions to each person's tally, and return the answers among them."""
    review = next((revision for revision in latest if revision.kind == "review"), None)
    answers = [revision for revision in latest if revision.kind == "answer"]
    for revision in latest:
        if revision.kind == "skip":
            people[revision.annotator].skips += 1
    for answer in answers:
        tally = people[answer.annotator]
        tally.answers += 1
        if answer.seconds is not None:
            tally.seconds.append(answer.seconds)
        if review:
            # An answer from before the review may be the very one that was made gold.
            tested = answer.gold and answer.created_at > review.created_at
            (tally.on_gold if tested else tally.with_review).append(agree(answer, review))
    for answer, other in permutations(answers, 2):
        people[answer.annotator].with_peers.append(agree(answer, other))
    return answers


def _note_sway(sway: dict[str, dict[str, list[bool]]], answer: _Revision) -> None:
    if answer.predicted is not None and (answer.blind or answer.saw_it):
        group = sway["blind" if answer.blind else "shown"]
        group["verdict"].append(answer.answer == answer.predicted)
        if answer.predicted_boxes:
            group["boxes"].append(agree(answer, answer._replace(answer=answer.predicted, boxes=answer.predicted_boxes)))
