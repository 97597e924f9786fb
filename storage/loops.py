"""Stored Refine loops. A trace is a JSON document here, whose images are in the image store."""

import time
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, insert, or_, select, update

from redmark.models.errors import RedmarkError
from redmark.storage.records import PAGE
from redmark.storage.search import matching
from redmark.storage.tables import items, loops, predictions
from redmark.storage.workspace import Workspace


def create_loop(
    workspace: Workspace, owner: str, trace: dict[str, Any], item_pk: int | None = None, batch: str | None = None
) -> str:
    row = {
        "id": uuid4().hex,
        "owner": owner,
        "prompt": trace["prompt"] or trace["question"],
        "batch": batch,
        "item_pk": item_pk,
    }
    with workspace.write() as connection:
        connection.execute(insert(loops).values(row | {"trace": trace, "updated_at": time.time()}))
    return str(row["id"])


def read_loop(workspace: Workspace, loop_id: str, owner: str) -> Row[Any]:
    with workspace.read() as connection:
        row = connection.execute(select(loops).where(loops.c.id == loop_id, loops.c.owner == owner)).first()
    if row is None:
        raise RedmarkError("You have no such loop.")
    return row


def save_loop(workspace: Workspace, loop_id: str, trace: dict[str, Any]) -> None:
    with workspace.write() as connection:
        connection.execute(update(loops).where(loops.c.id == loop_id).values(trace=trace, updated_at=time.time()))


def delete_loop(workspace: Workspace, loop_id: str, owner: str) -> None:
    with workspace.write() as connection:
        connection.execute(delete(loops).where(loops.c.id == loop_id, loops.c.owner == owner))


def recent_loops(workspace: Workspace, owner: str, limit: int = 50) -> list[dict[str, Any]]:
    query = select(loops.c.id, loops.c.prompt, loops.c.updated_at).where(
        loops.c.owner == owner, loops.c.batch.is_(None)
    )
    with workspace.read() as connection:
        return [row._asdict() for row in connection.execute(query.order_by(loops.c.updated_at.desc()).limit(limit))]


def failing(run_pk: int | None = None) -> ColumnElement[bool]:
    """Items that the run fails. With no run: those whose truth fails or, lacking one, whose prediction does."""
    failed = exists().where(predictions.c.item_pk == items.c.pk, ~predictions.c.answer)
    if run_pk:
        return ~items.c.archived & failed.where(predictions.c.run_pk == run_pk)
    unsettled = items.c.truth.is_(None) & failed.where(predictions.c.run_pk == items.c.shown_run_pk)
    return ~items.c.archived & or_(~items.c.truth["answer"].as_boolean(), unsettled)


def candidates(workspace: Workspace, search: str, limit: int = 24) -> list[dict[str, Any]]:
    """Items to start a loop from: whatever is searched for, else failing ones, else any."""
    query = select(items.c.id, items.c.image, items.c.prompt, items.c.question).order_by(items.c.pk).limit(limit)
    with workspace.read() as connection:
        rows = [] if search.strip() else connection.execute(query.where(failing())).all()
        return [row._asdict() for row in rows or connection.execute(query.where(~items.c.archived, matching(search)))]


def batch_loops(workspace: Workspace, batch: str) -> dict[int, str]:
    """A bulk job's loops, by item."""
    with workspace.read() as connection:
        return dict(connection.execute(select(loops.c.item_pk, loops.c.id).where(loops.c.batch == batch)).all())


def loop_images(connection: Connection) -> Iterator[str]:
    for trace in connection.scalars(select(loops.c.trace), execution_options={"yield_per": PAGE}):
        yield from trace["references"]
        for step in trace["steps"]:
            yield from filter(None, [step["image"], *(edit["patch"] for edit in step["edits"])])
