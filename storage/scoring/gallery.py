"""The pictures behind a run's scores, a page at a time."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Select, exists, func, select, tuple_

from redmark.models.metrics import Outcome
from redmark.models.verdict import ClaimKind
from redmark.storage.catalogue import facts
from redmark.storage.catalogue.language import MAX_SEARCH
from redmark.storage.catalogue.searching import matching
from redmark.storage.records import Name
from redmark.storage.rows import read_item
from redmark.storage.runs import require_run
from redmark.storage.scoring.evaluation import OWN_SLICES, changes, paired_with, slice_value
from redmark.storage.scoring.figures import RIGHT
from redmark.storage.tables import annotations, claim_scores, items, runs, scores
from redmark.storage.tiles import TilePage, tiles_of
from redmark.storage.workspace import Workspace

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
    search: Annotated[str, Field(max_length=MAX_SEARCH)] = ""
    include_trained: bool = False
    sort: Literal["wrong", "import"] = "wrong"

    def condition(self, connection: Connection) -> ColumnElement[bool]:
        return items.c.pk.in_(_members(connection, self).correlate(None))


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
    if chosen.by is not None and chosen.value is not None:
        query = query.where(slice_value(chosen.by) == chosen.value)
    if chosen.search.strip():
        query = query.where(matching(connection, chosen.search, item_pk=row.item_pk))
    return query


def _count(connection: Connection, members: Select[Any]) -> int:
    return connection.execute(members.with_only_columns(func.count(), maintain_column_froms=True)).scalar_one()


def page(workspace: Workspace, chosen: Slice, start: int = 0, length: int = 60) -> TilePage:
    """Only the first page is counted."""
    row = scores.c
    order = (row.wrongness.desc(), row.item_pk.desc()) if chosen.sort == "wrong" else (row.item_pk,)
    with workspace.read() as connection:
        members = _members(connection, chosen)
        pks = connection.scalars(members.order_by(*order).offset(start).limit(length)).all()
        shown_runs = [chosen.run, *filter(None, [chosen.against])]
        return TilePage(None if start else _count(connection, members), tiles_of(connection, pks, shown_runs))


def position_of(workspace: Workspace, chosen: Slice, item_id: str) -> int | None:
    """None where the item is not in the slice."""
    row = scores.c
    with workspace.read() as connection:
        pk = read_item(connection, item_id).pk
        members = _members(connection, chosen)
        own = connection.execute(members.add_columns(row.wrongness).where(row.item_pk == pk)).first()
        if own is None:
            return None
        is_before = (
            tuple_(row.wrongness, row.item_pk) > (own.wrongness, pk) if chosen.sort == "wrong" else row.item_pk < pk
        )
        return _count(connection, members.where(is_before))


def slice_keys(workspace: Workspace) -> list[str]:
    """All that scores can be sliced by."""
    with workspace.read() as connection:
        keys = facts.meta_keys(connection)
    return [*OWN_SLICES, *sorted(f"meta.{key}" if key in OWN_SLICES else key for key in keys)]
