"""The pictures behind a run's scores, a page at a time."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Select, exists, func, select, tuple_, update

from redmark.models.metrics import Outcome, best_iou
from redmark.models.verdict import Box
from redmark.storage.annotating.desk import picture_of
from redmark.storage.records import Name, as_dict, item_row, item_rows, prediction_rows
from redmark.storage.runs import require_run
from redmark.storage.scoring.evaluation import OWN_SLICES, RIGHT, changes, paired_with, slice_value
from redmark.storage.search import matching
from redmark.storage.tables import annotations, items, runs, scores
from redmark.storage.workspace import Workspace

PAGE_LENGTH = 24
_DOUBTED = 0.8  # how sure of the other verdict a run must be to cast doubt on an annotation


class Slice(BaseModel):
    """Which of a run's scored items to show."""

    run: Name
    outcome: Outcome | None = None
    by: str | None = None
    value: str | None = None  # of `by`
    confidence: Annotated[int, Field(ge=0, le=9)] | None = None  # a tenth of the range of p_false
    below_iou: float | None = None
    only: Literal["wrong", "boxed", "blind", "primed", "synthetic", "doubted"] | None = None
    against: Name | None = None
    measure: Literal["verdict", "localisation"] = "verdict"
    change: Literal["fixed", "broken", "both_right", "both_wrong"] | None = None
    search: Annotated[str, Field(max_length=200)] = ""
    include_trained: bool = False
    sort: Literal["wrong", "import"] = "wrong"


def members(connection: Connection, chosen: Slice) -> Select[Any]:
    """The slice's item keys."""
    row = scores.c
    query = select(row.item_pk).where(row.run_pk == require_run(connection, chosen.run).pk)
    query = query if chosen.include_trained else query.where(~row.trained)
    if chosen.outcome:
        query = query.where(row.outcome == chosen.outcome)
    if chosen.confidence is not None:  # the same bins as the calibration plot
        scaled = row.p_false * 10 + 1e-9
        query = query.where(
            scaled >= chosen.confidence, scaled < (11 if chosen.confidence == 9 else chosen.confidence + 1)
        )
    if chosen.below_iou is not None:
        query = query.where(row.iou < chosen.below_iou)
    if chosen.only:
        backers = scores.alias("backers")
        doubted = (
            row.outcome.in_(["false_pass", "false_alarm"])
            & (row.wrongness >= _DOUBTED)
            & ~exists().where(
                backers.c.run_pk.in_(select(runs.c.pk)),
                backers.c.item_pk == row.item_pk,
                backers.c.outcome.in_(RIGHT),
                ~backers.c.primed,
            )
            & ~exists().where(annotations.c.item_pk == row.item_pk, annotations.c.kind == "review")
        )
        kinds = {
            "wrong": row.outcome.not_in(RIGHT),
            "boxed": row.iou.is_not(None),
            "synthetic": row.source != "person",
            "doubted": doubted,
        }
        query = query.where(kinds[chosen.only] if chosen.only in kinds else row[chosen.only])
    if chosen.against and chosen.change:
        other, joined = paired_with(require_run(connection, chosen.against).pk)
        query = query.join(other, joined).where(changes(other)[chosen.measure][chosen.change])
        query = query if chosen.include_trained else query.where(~other.c.trained)
    grouped = chosen.by is not None and chosen.value is not None
    if grouped:
        query = query.where(slice_value(chosen.by or "") == chosen.value)
    if chosen.search.strip() or (grouped and chosen.by not in OWN_SLICES):
        query = query.join(items, items.c.pk == row.item_pk).where(matching(chosen.search))
    return query


def page(
    workspace: Workspace, chosen: Slice, after: tuple[float, int] | None = None, length: int = PAGE_LENGTH
) -> dict[str, Any]:
    """`after` is the last page's `next`, so a deep page costs no more than the first. Only the first is counted."""
    row = scores.c
    with workspace.read() as connection:
        query = members(connection, chosen)
        total = None if after else connection.scalar(query.with_only_columns(func.count(), maintain_column_froms=True))
        if chosen.sort == "wrong":
            query = query.order_by(row.wrongness.desc(), row.item_pk.desc())
            query = query.where(tuple_(row.wrongness, row.item_pk) < after) if after else query
        else:
            query = query.order_by(row.item_pk).where(row.item_pk > (after[1] if after else 0))
        found = connection.execute(query.add_columns(row.wrongness).limit(length + 1)).all()
        shown = found[:length]
        tiles = _tiles(connection, [one.item_pk for one in shown], [chosen.run, *filter(None, [chosen.against])])
    return {
        "total": total,
        "tiles": tiles,
        "next": (shown[-1].wrongness, shown[-1].item_pk) if len(found) > length else None,
    }


def _tiles(connection: Connection, pks: Sequence[int], run_names: list[str]) -> list[dict[str, Any]]:
    predicted = {(pk, row.run): row for pk, rows in prediction_rows(connection, pks).items() for row in rows}
    run_pks = {row.run_pk for row in predicted.values()}
    scored = connection.execute(select(scores).where(scores.c.run_pk.in_(run_pks), scores.c.item_pk.in_(pks)))
    outcomes = {(row.item_pk, row.run_pk): row.outcome for row in scored}

    def judged(pk: int, run: str, true_boxes: list[Box]) -> dict[str, Any] | None:
        if (row := predicted.get((pk, run))) is None:
            return None
        ious = [best_iou(Box(*region["bbox"]), true_boxes) for region in row.boxes]
        return as_dict(row) | {"outcome": outcomes.get((pk, row.run_pk)), "ious": ious if true_boxes else []}

    return [
        picture_of(item)
        | {"meta": item.meta, "tags": item.tags, "truth": {"boxes": [], "explanation": ""} | item.truth}
        | {
            "predictions": [
                judged(item.pk, run, [Box(*region["bbox"]) for region in item.truth.get("boxes", [])])
                for run in run_names
            ]
        }
        for item in item_rows(connection, pks)
    ]


def set_tags(workspace: Workspace, pk: int, tags: list[str]) -> None:
    with workspace.write() as connection:
        connection.execute(
            update(items).where(items.c.pk == item_row(connection, pk).pk).values(tags=list(dict.fromkeys(tags)))
        )


def meta_keys(workspace: Workspace) -> list[str]:
    """The keys of the first and the last items, as suggestions: any key can be typed."""
    with workspace.read() as connection:
        samples = [
            connection.scalars(select(items.c.meta).order_by(order).limit(200))
            for order in (items.c.pk, items.c.pk.desc())
        ]
        keys = {key for sample in samples for meta in sample for key in meta}
    return sorted(f"meta.{key}" if key in OWN_SLICES else key for key in keys)[:100]
