"""A judged run as people see it: its report, their own ratings, and the way on to Annotate and Refine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from redmark.models.errors import RedmarkError
from redmark.models.rover.summary import JudgeAgreement, RoverSummary, Scored, agreement, summarise
from redmark.models.rover.tasks import Output, Task
from redmark.storage import library
from redmark.storage.annotating import review
from redmark.storage.importing.importer import Entry, import_entries
from redmark.storage.records import Record, identity_of
from redmark.storage.rover.store import Case
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace

_DISAGREEMENTS = 10
_PICTURE_METRICS = ("RV", "VC", "IQ", "IR")


@dataclass(frozen=True)
class JudgeAndPeople:
    """One output's score on one metric, from both sides."""

    id: str  # the task's
    pk: int  # the output's
    metric: str
    judge: int
    people: float  # the mean, where several people rated it


class RoverReport(RoverSummary):
    """A stored run's summary, with what a metrics file alone cannot tell."""

    changed_pixels: float | None  # the mean share
    agreement: dict[str, JudgeAgreement]  # by metric
    disagreements: list[JudgeAndPeople]  # the largest first


@dataclass(frozen=True)
class RoverMetricView:
    metric: str
    mine: int | None  # the viewer's own rating
    hidden: bool  # the judge's grade exists, and is held back
    score: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class RoverCaseView:
    pk: int
    task: Task
    output: Output
    metrics: list[RoverMetricView]


def report(cases: Sequence[Case], baseline: Sequence[Scored] | None = None) -> RoverReport:
    compared = _scored_by_both(cases)
    pairs: dict[str, list[tuple[float, float]]] = {metric: [] for case in cases for metric in case.metrics}
    for row in compared:
        pairs[row.metric].append((row.judge, row.people))
    disagreements = [row for row in compared if row.judge != row.people]
    disagreements.sort(key=lambda row: abs(row.judge - row.people), reverse=True)
    changed = [case.output.changed for case in cases if case.output.changed is not None]
    summary = summarise([case.scored for case in cases], baseline)
    return RoverReport(
        **dict(summary),
        changed_pixels=fmean(changed) if changed else None,
        agreement={metric: agreement(some) for metric, some in pairs.items() if some},
        disagreements=disagreements[:_DISAGREEMENTS],
    )


def _scored_by_both(cases: Sequence[Case]) -> list[JudgeAndPeople]:
    rows = []
    for case in cases:
        for metric, ratings in case.rated.items():
            judged = case.judged.get(metric)
            if judged and judged.score:
                rows.append(JudgeAndPeople(case.task.id, case.pk, metric, judged.score, fmean(ratings.values())))
    return rows


def mean_score(case: Case) -> float | None:
    scores = [score for score in case.scored.scores.values() if score]
    return fmean(scores) if scores else None


def worst_first(cases: Sequence[Case]) -> list[Case]:
    """Those with no score come last."""
    return sorted(cases, key=lambda case: mean_score(case) or float("inf"))


def case_view(case: Case, person: str, *, rating: bool) -> RoverCaseView:
    """While somebody is rating, a judge's grade does not reach their browser until they have given their own."""

    def metric_view(metric: str) -> RoverMetricView:
        mine = case.rated.get(metric, {}).get(person)
        judged = case.judged.get(metric)
        if judged is None:
            return RoverMetricView(metric, mine, hidden=False)
        if rating and not mine:
            return RoverMetricView(metric, mine, hidden=True)
        return RoverMetricView(metric, mine, hidden=False, score=judged.score, reason=judged.reason)

    return RoverCaseView(case.pk, case.task, case.output, [metric_view(metric) for metric in case.metrics])


def low_scoring(cases: Sequence[Case], at_most: int) -> list[Case]:
    """By the metrics that grade the picture itself: RP and RA can be low with nothing to box."""

    def is_low(case: Case) -> bool:
        scores = (case.scored.scores.get(metric) for metric in _PICTURE_METRICS)
        return any(score <= at_most for score in scores if score)

    return [case for case in cases if is_low(case)]


def as_items(workspace: Workspace, run: str, cases: Sequence[Case], *, to_queue: bool) -> list[str]:
    """Each output as an item, with the task's inputs as its references. Returns their ids."""

    def record(case: Case, _: object) -> Record:
        task = case.task
        return Record(
            id=f"{run}-{task.id}"[:300],
            image=str(workspace.images.path(str(case.output.image))),
            references=[str(workspace.images.path(name)) for name in task.images],
            prompt=task.prompt,
            meta={"rover_run": run, "dimension": task.dimension, "reasoning_type": task.reasoning_type},
        )

    cases = [case for case in cases if case.output.image]
    imported = import_entries(workspace, (Entry(case.task.id, partial(record, case)) for case in cases), "ROVER")
    if imported.problems:
        raise RedmarkError(imported.problems[0])
    identities = [identity_of(str(case.output.image), case.task.images, case.task.prompt.strip(), "") for case in cases]
    chosen = Matching(identities=identities)
    if to_queue:
        review.send_to_queue(workspace, chosen)
    return [item.id for item in library.select_items(workspace, chosen)]
