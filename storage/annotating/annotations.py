"""Appending a person's revision to an item."""

import time
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, func, insert, select

from redmark.models.errors import RedmarkError, describe
from redmark.models.verdict import Region
from redmark.storage import standing
from redmark.storage.records import Annotation, StoredItem
from redmark.storage.rows import annotation_row, annotation_rows, read_item
from redmark.storage.settings import Settings, read_settings
from redmark.storage.tables import annotations, predictions, runs
from redmark.storage.workspace import Workspace

_SAVED = select(annotations.c.pk).where(annotations.c.save_id == bindparam("save_id"))
_NEWEST = select(func.max(annotations.c.created_at)).where(annotations.c.item_pk == bindparam("item"))
_SHOWN_BOXES = (
    select(predictions.c.boxes)
    .join(runs)
    .where(predictions.c.item_pk == bindparam("item"), runs.c.name == bindparam("run"))
)
_INSERT = insert(annotations)


def is_saved(connection: Connection, save_id: str) -> bool:
    """A save is sent until its page hears that it landed, so it may come again."""
    return connection.scalar(_SAVED, {"save_id": save_id}) is not None


def withdraw_answer(connection: Connection, item: StoredItem, annotator: str, settings: Settings) -> None:
    """For somebody who goes back and skips. An answer from before the item was last sent to the queue stands."""
    own = [row for row in annotation_rows(connection, [item.pk])[item.pk] if row.annotator == annotator and row.latest]
    if any(row.kind == "answer" and row.created_at > item.requested_at for row in own):
        withdrawal = Annotation(
            annotator=annotator, kind="returned", reviewer=annotator, comment="Withdrawn by a skip."
        )
        append(connection, item, withdrawal, settings)


def append(
    connection: Connection, item: StoredItem, revision: Annotation, settings: Settings, save_id: str | None = None
) -> None:
    """Store a revision, and bring the item's standing up to date."""
    shown = (
        connection.scalar(_SHOWN_BOXES, {"item": item.pk, "run": revision.shown_run}) if revision.shown_run else None
    )
    predicted = [Region.model_validate(region) for region in shown or []]
    try:
        revision.require_spans_within(item.prompt)
        boxes = [_with_origin(region.inside((item.width, item.height)), predicted) for region in revision.boxes]
    except ValueError as error:
        raise RedmarkError(f"The annotation is refused: {describe(error)}.") from error
    # A clock set back, here or where an import came from, must not put this revision behind older ones.
    newest = connection.scalar(_NEWEST, {"item": item.pk}) or 0
    moment = datetime.fromtimestamp(max(time.time(), newest + 0.001, item.requested_at + 0.001), UTC)
    changes = {"boxes": boxes, "shown_run": None if shown is None else revision.shown_run, "created_at": moment}
    connection.execute(_INSERT, annotation_row(item.pk, revision.model_copy(update=changes), 0, save_id))
    standing.refresh(connection, [item.pk], settings)


def annotate(workspace: Workspace, item_pk: int, revision: Annotation) -> None:
    with workspace.write() as connection:
        append(connection, read_item(connection, item_pk), revision, read_settings(connection))


def _with_origin(region: Region, predicted: list[Region]) -> Region:
    """The page says whether a box began as a predicted one; whether it is unchanged is checked here."""
    if region.suggested and predicted and not any(region.bbox == other.bbox for other in predicted):
        region = region.model_copy(update={"suggested": False})  # a person has placed it
    if any(region.bbox == other.bbox and region.label == other.label for other in predicted):
        origin = "kept"
    else:
        origin = "changed" if predicted and region.origin in ("kept", "changed") else "drawn"
    return region.model_copy(update={"origin": origin})
