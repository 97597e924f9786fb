"""Review: the items that need a second look, and what a reviewer can do about them."""

import time
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, exists, func, select, true, update

from redmark.models.errors import RedmarkError
from redmark.storage import standing
from redmark.storage.annotating import annotations
from redmark.storage.annotating.desk import Save, picture_of, revision_of, shown_predictions
from redmark.storage.records import Annotation, annotation_rows, as_dict, item_row
from redmark.storage.search import matching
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


def worklist(workspace: Workspace, scope: Scope, search: str = "", page: int = 0) -> dict[str, Any]:
    """A page of items: disagreements first, and the newest first among equals."""
    columns = (items.c.pk, items.c.id, items.c.prompt, items.c.question, items.c.attention, items.c.gold)
    query = select(*columns).where(_SCOPES[scope], ~items.c.archived, matching(search))
    query = (
        query.order_by(items.c.attention.desc(), items.c.pk.desc()).offset(page * LIST_LENGTH).limit(LIST_LENGTH + 1)
    )
    with workspace.read() as connection:
        rows = connection.execute(query).all()
        waiting = connection.scalar(select(func.count()).select_from(items).where(_SCOPES["attention"]))
    listed = [as_dict(row) | {"attention": Attention(row.attention).name.lower()} for row in rows[:LIST_LENGTH]]
    return {"items": listed, "more": len(rows) > LIST_LENGTH, "waiting": waiting}


def case(workspace: Workspace, pk: int) -> dict[str, Any]:
    """An item with everybody's revisions."""
    with workspace.read() as connection:
        item = item_row(connection, pk)
        return picture_of(item) | {
            "meta": item.meta,
            "tags": item.tags,
            "gold": item.gold,
            "truth": item.truth,
            "prediction": shown_predictions(connection, [pk]).get(pk),
            "revisions": [revision_of(row) for row in annotation_rows(connection, [pk])[pk]],
            "labels": read_settings(connection).labels,
        }


def settle(workspace: Workspace, reviewer: str, save: Save, *, blind: bool = False, gold: bool | None = None) -> None:
    """Make this the item's truth. A gold item is then also shown, unmarked, to annotators who have not seen it."""
    review = Annotation.model_validate(vars(save) | {"annotator": reviewer, "kind": "review", "blind": blind})
    with workspace.write() as connection:
        if gold is not None:
            connection.execute(update(items).where(items.c.pk == save.item).values(gold=gold))
        annotations.append(connection, item_row(connection, save.item), review, read_settings(connection), save.id)


def send_back(workspace: Workspace, reviewer: str, pk: int, annotator: str, comment: str) -> None:
    """Withdraw an annotator's answer, and put the item at the front of their queue with the comment."""
    if not comment.strip():
        raise RedmarkError("Say what should change before you send it back.")
    with workspace.write() as connection:
        item = item_row(connection, pk)
        if not any(
            row.annotator == annotator and row.kind != "review" for row in annotation_rows(connection, [pk])[pk]
        ):
            raise RedmarkError(f"{annotator} has not worked on this item.")
        returned = Annotation(annotator=annotator, kind="returned", reviewer=reviewer, comment=comment.strip())
        annotations.append(connection, item, returned, read_settings(connection))


def send_to_queue(workspace: Workspace, item_pks: Select[Any]) -> int:
    """Ask for one more answer on each item, even from someone who has given one."""
    return standing.refresh_all(workspace.database, item_pks, requested_at=time.time())
