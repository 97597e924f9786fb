"""Review: the items that need a second look, and what a reviewer can do about them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, exists, func, select, true, update

from redmark.models.errors import RedmarkError
from redmark.models.verdict import LabelList
from redmark.storage import library, standing
from redmark.storage.annotating import annotations, stamps
from redmark.storage.annotating.desk import Save
from redmark.storage.annotating.views import ItemView, Revision, read_revisions, shown_predictions, view_of
from redmark.storage.catalogue.searching import matching
from redmark.storage.records import Annotation, Prediction, StoredItem, Truth
from redmark.storage.rows import annotation_rows, read_item
from redmark.storage.selection import Selection
from redmark.storage.settings import read_settings
from redmark.storage.standing import Attention
from redmark.storage.tables import annotations as revisions
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace

Scope = Literal["attention", "unreviewed", "reviewed", "gold"]
LIST_LENGTH = 50

_REVIEWED = exists().where(revisions.c.item_pk == items.c.pk, revisions.c.kind == "review")
_SCOPES: dict[Scope, ColumnElement[bool]] = {
    "attention": items.c.attention > int(Attention.NONE),
    "unreviewed": (items.c.responses > 0) & ~_REVIEWED,
    "reviewed": _REVIEWED,
    "gold": items.c.gold == true(),
}


@dataclass(frozen=True)
class ListedItem:
    pk: int
    id: str
    prompt: str
    question: str
    gold: bool
    attention: str  # the name of an Attention, in lower case


@dataclass(frozen=True)
class Worklist:
    items: list[ListedItem]
    more: bool  # there is a further page
    waiting: int  # items that need attention, whatever is listed


class ReviewCase(ItemView):
    """An item with everybody's revisions."""

    meta: dict[str, Any]
    tags: list[str]
    gold: bool
    truth: Truth | None
    prediction: Prediction | None
    revisions: list[Revision]
    labels: LabelList
    stamp: stamps.Stamp


def worklist(workspace: Workspace, scope: Scope, search: str = "", page: int = 0) -> Worklist:
    """A page of items: disagreements first, and the newest first among equals."""
    query = (
        select(*items.c["pk", "id", "prompt", "question", "gold", "attention"])
        .where(_SCOPES[scope], ~items.c.archived)
        .order_by(items.c.attention.desc(), items.c.pk.desc())
        .offset(page * LIST_LENGTH)
        .limit(LIST_LENGTH + 1)
    )
    with workspace.read() as connection:
        rows = connection.execute(query.where(matching(connection, search))).all()
        waiting = connection.execute(select(func.count()).select_from(items).where(_SCOPES["attention"])).scalar_one()
    listed = [
        ListedItem(row.pk, row.id, row.prompt, row.question, row.gold, Attention(row.attention).name.lower())
        for row in rows[:LIST_LENGTH]
    ]
    return Worklist(listed, more=len(rows) > LIST_LENGTH, waiting=waiting)


def case(workspace: Workspace, pk: int) -> ReviewCase:
    with workspace.read() as connection:
        return case_of(connection, read_item(connection, pk))


def case_of(connection: Connection, item: StoredItem) -> ReviewCase:
    pk = item.pk
    labels = read_settings(connection).labels
    truth = item.truth
    return ReviewCase(
        **dict(view_of(item)),
        meta=item.meta,
        tags=item.tags,
        gold=item.gold,
        truth=truth.with_actions(labels) if truth else None,
        prediction=shown_predictions(connection, [pk], labels).get(pk),
        revisions=read_revisions(connection, [pk], labels)[pk],
        labels=list(labels.items()),
        stamp=stamps.for_reviewers(connection, [pk])[pk],
    )


def settle(workspace: Workspace, reviewer: str, save: Save, *, blind: bool = False, gold: bool | None = None) -> None:
    """Make this the item's truth. A gold item is then also shown, unmarked, to annotators who have not seen it."""
    review = Annotation.model_validate(vars(save) | {"annotator": reviewer, "kind": "review", "blind": blind})
    with workspace.write() as connection:
        if annotations.is_saved(connection, save.id):
            return
        _require_current(connection, save.item, save.stamp)
        if gold is not None:
            connection.execute(update(items).where(items.c.pk == save.item).values(gold=gold))
        item = read_item(connection, save.item)
        truth = item.truth
        if truth and (truth.answer, truth.bboxes) == (review.answer, review.bboxes):
            # The verdict and the boxes are still those that were given with that prediction in view, or with none.
            review = review.model_copy(update={"blind": truth.blind, "shown_run": truth.shown_run})
        annotations.append(connection, item, review, read_settings(connection), save.id)
        stamps.Ledger(connection, stamps.REVIEW, [save.item]).record(save.item, save.stamp)


def _require_current(connection: Connection, pk: int, stamp: stamps.Stamp | None) -> None:
    if stamp is not None and not stamps.covers(stamp, stamps.for_reviewers(connection, [pk])[pk]):
        raise stamps.Stale("This item has been reviewed or answered since you opened it.")


def send_back(
    workspace: Workspace, reviewer: str, pk: int, annotator: str, comment: str, stamp: stamps.Stamp | None = None
) -> None:
    """Withdraw an annotator's answer, and put the item at the front of their queue with the comment."""
    if not comment.strip():
        raise RedmarkError("Say what should change before you send it back.")
    with workspace.write() as connection:
        item = read_item(connection, pk)
        _require_current(connection, pk, stamp)
        if not any(
            row.annotator == annotator and row.kind != "review" for row in annotation_rows(connection, [pk])[pk]
        ):
            raise RedmarkError(f"{annotator} has not worked on this item.")
        returned = Annotation(annotator=annotator, kind="returned", reviewer=reviewer, comment=comment.strip())
        annotations.append(connection, item, returned, read_settings(connection))
        stamps.Ledger(connection, annotator, [pk]).record(pk, None)


def send_to_queue(workspace: Workspace, selection: Selection) -> int:
    return request_answers(workspace, library.select_keys(workspace, selection))


def request_answers(workspace: Workspace, pks: Sequence[int]) -> int:
    """Ask for one more answer on each item, even from someone who has given one."""
    return standing.refresh_all(workspace.database, pks, requested_at=time.time())
