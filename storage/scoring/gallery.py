"""The pictures behind a run's scores, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Select, exists, func, select, tuple_, update

from redmark.models.metrics import Outcome, best_iou
from redmark.models.verdict import Box, ClaimKind
from redmark.storage.annotating import stamps
from redmark.storage.annotating.views import ItemView, view_of
from redmark.storage.records import Name, Prediction, StoredItem, Truth
from redmark.storage.rows import as_dict, prediction_rows, read_item, read_items
from redmark.storage.runs import require_run
from redmark.storage.scoring.evaluation import OWN_SLICES, changes, paired_with, slice_value
from redmark.storage.scoring.figures import RIGHT
from redmark.storage.selection import matching
from redmark.storage.settings import read_settings
from redmark.storage.tables import annotations, claim_scores, items, runs, scores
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
    claim_kind: ClaimKind | None = None  # items on which a claim of this kind was judged wrongly
    below_iou: float | None = None
    only: Literal["wrong", "boxed", "blind", "primed", "synthetic", "doubted"] | None = None
    against: Name | None = None
    measure: Literal["verdict", "localisation"] = "verdict"
    change: Literal["fixed", "broken", "both_right", "both_wrong"] | None = None
    search: Annotated[str, Field(max_length=200)] = ""
    include_trained: bool = False
    sort: Literal["wrong", "import"] = "wrong"

    def condition(self, connection: Connection) -> ColumnElement[bool]:
        return items.c.pk.in_(_members(connection, self).correlate(None))


class ScoredPrediction(Prediction):
    outcome: Outcome | None
    ious: list[float]  # of each box with its best true box; empty where the truth has none


class Tile(ItemView):
    meta: dict[str, Any]
    tags: list[str]
    truth: Truth
    stamp: stamps.Stamp  # for a correction
    predictions: list[ScoredPrediction | None]  # the run's, then that of the run it is compared against


@dataclass(frozen=True)
class TilePage:
    total: int | None  # only the first page is counted
    tiles: list[Tile]
    next: tuple[float, int] | None  # the `after` that gives the following page


def _doubted() -> ColumnElement[bool]:
    """The run is sure of the other verdict, no independent run backs the annotation, and nobody has reviewed it."""
    row = scores.c
    others = scores.alias("others")
    backed = exists().where(
        others.c.run_pk.in_(select(runs.c.pk)),
        others.c.item_pk == row.item_pk,
        others.c.outcome.in_(RIGHT),
        ~others.c.primed,
    )
    reviewed = exists().where(annotations.c.item_pk == row.item_pk, annotations.c.kind == "review")
    return row.outcome.in_(["false_pass", "false_alarm"]) & (row.wrongness >= _DOUBTED) & ~backed & ~reviewed


_ONLY: dict[str, ColumnElement[bool]] = {
    "wrong": scores.c.outcome.not_in(RIGHT),
    "boxed": scores.c.iou.is_not(None),
    "blind": scores.c.blind,
    "primed": scores.c.primed,
    "synthetic": scores.c.source != "person",
    "doubted": _doubted(),
}


def _members(connection: Connection, chosen: Slice) -> Select[Any]:
    """The slice's item keys."""
    row = scores.c
    query = select(row.item_pk).where(row.run_pk == require_run(connection, chosen.run).pk)
    if not chosen.include_trained:
        query = query.where(~row.trained)
    if chosen.outcome:
        query = query.where(row.outcome == chosen.outcome)
    if chosen.confidence is not None:  # the same bins as the calibration plot, whose last includes 1
        scaled = row.p_false * 10 + 1e-9
        upper = 11 if chosen.confidence == 9 else chosen.confidence + 1
        query = query.where(scaled >= chosen.confidence, scaled < upper)
    if chosen.below_iou is not None:
        query = query.where(row.iou < chosen.below_iou)
    if chosen.claim_kind:
        claim = claim_scores.c
        misjudged = (claim.kind == chosen.claim_kind, claim.false_pass + claim.false_alarm > 0)
        query = query.where(exists().where(claim.run_pk == row.run_pk, claim.item_pk == row.item_pk, *misjudged))
    if chosen.only:
        query = query.where(_ONLY[chosen.only])
    if chosen.against and chosen.change:
        other, joined = paired_with(require_run(connection, chosen.against).pk)
        query = query.join(other, joined).where(changes(other)[chosen.measure][chosen.change])
        if not chosen.include_trained:
            query = query.where(~other.c.trained)
    needs_items = bool(chosen.search.strip())
    if chosen.by is not None and chosen.value is not None:
        query = query.where(slice_value(chosen.by) == chosen.value)
        needs_items |= chosen.by not in OWN_SLICES
    if needs_items:
        query = query.join(items, items.c.pk == row.item_pk).where(matching(chosen.search))
    return query


def page(
    workspace: Workspace, chosen: Slice, after: tuple[float, int] | None = None, length: int = PAGE_LENGTH
) -> TilePage:
    """`after` is the last page's `next`, so a deep page costs no more than the first."""
    row = scores.c
    with workspace.read() as connection:
        query = _members(connection, chosen)
        total = None if after else connection.scalar(query.with_only_columns(func.count(), maintain_column_froms=True))
        if chosen.sort == "wrong":
            query = query.order_by(row.wrongness.desc(), row.item_pk.desc())
            query = query.where(tuple_(row.wrongness, row.item_pk) < after) if after else query
        else:
            query = query.order_by(row.item_pk).where(row.item_pk > (after[1] if after else 0))
        found = connection.execute(query.add_columns(row.wrongness).limit(length + 1)).all()
        shown = found[:length]
        tiles = _tiles(connection, [one.item_pk for one in shown], [chosen.run, *filter(None, [chosen.against])])
    has_more = len(found) > length
    return TilePage(total, tiles, (shown[-1].wrongness, shown[-1].item_pk) if has_more else None)


def _tiles(connection: Connection, pks: Sequence[int], run_names: list[str]) -> list[Tile]:
    labels = read_settings(connection).labels
    predicted = {(pk, row.run): row for pk, rows in prediction_rows(connection, pks).items() for row in rows}
    run_pks = {row.run_pk for row in predicted.values()}
    scored = connection.execute(select(scores).where(scores.c.run_pk.in_(run_pks), scores.c.item_pk.in_(pks)))
    outcomes = {(row.item_pk, row.run_pk): row.outcome for row in scored}

    reviewed = stamps.for_reviewers(connection, pks)

    def judged(pk: int, run: str, truth: Truth) -> ScoredPrediction | None:
        if (row := predicted.get((pk, run))) is None:
            return None
        ious = [best_iou(Box(*region["bbox"]), truth.bboxes) for region in row.boxes] if truth.boxes else []
        return ScoredPrediction(**as_dict(row), outcome=outcomes.get((pk, row.run_pk)), ious=ious).with_actions(labels)

    def tile(item: StoredItem) -> Tile:
        truth = Truth.model_validate(item.stored_truth).with_actions(labels)
        predictions = [judged(item.pk, run, truth) for run in run_names]
        about = {"meta": item.meta, "tags": item.tags, "stamp": reviewed[item.pk]}
        return Tile(**dict(view_of(item)) | about, truth=truth, predictions=predictions)

    return [tile(item) for item in read_items(connection, pks)]


def set_tags(workspace: Workspace, pk: int, tags: list[str]) -> None:
    with workspace.write() as connection:
        connection.execute(
            update(items).where(items.c.pk == read_item(connection, pk).pk).values(tags=list(dict.fromkeys(tags)))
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
