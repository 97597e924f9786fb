"""A judged run as people see it: its report, their own ratings, and the way on to Annotate and Refine."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.models.rover.summary import Scored, agreement, summarise
from redmark.storage import library
from redmark.storage.annotating import review
from redmark.storage.importing.importer import Entry, identity_of, import_entries
from redmark.storage.records import Record
from redmark.storage.rover.store import Case
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace

_DISAGREEMENTS = 10


def report(cases: Sequence[Case], baseline: Sequence[Scored] | None = None) -> dict[str, Any]:
    """Where several people rated one score, the judge is compared with their mean."""
    rows: list[dict[str, Any]] = [
        {
            "id": case.task.id,
            "pk": case.pk,
            "metric": metric,
            "judge": case.judged[metric].score,
            "people": fmean(ratings.values()),
        }
        for case in cases
        for metric, ratings in case.rated.items()
        if metric in case.judged and case.judged[metric].score
    ]
    pairs: dict[str, list[Any]] = {metric: [] for case in cases for metric in case.metrics}
    for row in rows:
        pairs[row["metric"]].append((row["judge"], row["people"]))
    changed = [case.output.changed for case in cases if case.output.changed is not None]
    return summarise([case.scored for case in cases], baseline) | {
        "changed_pixels": fmean(changed) if changed else None,
        "agreement": {metric: agreement(some) for metric, some in pairs.items() if some},
        "disagreements": sorted(
            (row for row in rows if row["judge"] != row["people"]), key=lambda row: -abs(row["judge"] - row["people"])
        )[:_DISAGREEMENTS],
    }


def mean_score(case: Case) -> float | None:
    scores = [score for score in case.scored.scores.values() if score]
    return fmean(scores) if scores else None


def worst_first(cases: Sequence[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: mean_score(case) or 6)


def case_view(case: Case, person: str, *, rating: bool) -> dict[str, Any]:
    """While somebody is rating, a judge's grade does not reach their browser until they have given their own."""

    def metric_view(metric: str) -> dict[str, Any]:
        mine, judged = case.rated.get(metric, {}).get(person), case.judged.get(metric)
        shown = judged if judged and (mine or not rating) else None
        return {
            "metric": metric,
            "mine": mine,
            "hidden": bool(judged and not shown),
            "score": shown and shown.score,
            "reason": shown and shown.reason,
        }

    return {
        "pk": case.pk,
        "task": case.task,
        "output": case.output,
        "metrics": [metric_view(metric) for metric in case.metrics],
    }


def low_scoring(cases: Sequence[Case], at_most: int) -> list[Case]:
    """By the metrics that grade the picture itself: RP and RA can be low with nothing to box."""
    return [
        case
        for case in cases
        if any((case.scored.scores.get(metric) or 6) <= at_most for metric in ("RV", "VC", "IQ", "IR"))
    ]


def as_items(workspace: Workspace, run: str, cases: Sequence[Case], *, to_queue: bool) -> list[str]:
    """Each output as an item, with the task's inputs as its references. Returns their ids."""

    def record(case: Case, _: object) -> Record:
        task, paths = (
            case.task,
            [str(workspace.images.path(name)) for name in (*case.task.images, str(case.output.image))],
        )
        meta = {"rover_run": run, "dimension": task.dimension, "reasoning_type": task.reasoning_type}
        return Record(
            id=f"{run}-{task.id}"[:300], image=paths[-1], references=paths[:-1], prompt=task.prompt, meta=meta
        )

    cases = [case for case in cases if case.output.image]
    imported = import_entries(workspace, (Entry(case.task.id, partial(record, case)) for case in cases))
    if imported.problems:
        raise RedmarkError(imported.problems[0])
    identities = [identity_of(str(case.output.image), case.task.images, case.task.prompt.strip(), "") for case in cases]
    chosen = Matching(identities=identities)
    if to_queue:
        review.send_to_queue(workspace, chosen)
    return [item.id for item in library.select_items(workspace, chosen)]
