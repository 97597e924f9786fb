"""Stored Refine loops. A trace is a JSON document here, whose images are in the image store."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, or_, select, update

from redmark.models.errors import RedmarkError
from redmark.models.refine.trace import Trace
from redmark.models.verdict import Region
from redmark.storage.rows import PAGE
from redmark.storage.runs import require_run
from redmark.storage.tables import discarded, items, loops, predictions
from redmark.storage.workspace import Workspace


@dataclass(frozen=True)
class StoredLoop:
    id: str
    trace: Trace
    item_pk: int | None  # the item that it started from


@dataclass(frozen=True)
class LoopListing:
    id: str
    prompt: str
    updated_at: float


@dataclass(frozen=True)
class FailingItem:
    pk: int
    prompt: str
    errors: list[Region]  # its truth's or else its prediction's


@dataclass(frozen=True)
class Failing:
    """Items that the run fails. With no run: those whose truth fails or, lacking one, whose prediction does."""

    run: str | None = None

    def condition(self, connection: Connection) -> ColumnElement[bool]:
        failed = exists().where(predictions.c.item_pk == items.c.pk, ~predictions.c.answer).correlate(items)
        if self.run:
            return ~items.c.archived & failed.where(predictions.c.run_pk == require_run(connection, self.run).pk)
        unsettled = items.c.truth.is_(None) & failed.where(predictions.c.run_pk == items.c.shown_run_pk)
        return ~items.c.archived & or_(~items.c.truth["answer"].as_boolean(), unsettled)


def create_loop(
    workspace: Workspace, owner: str, trace: Trace, item_pk: int | None = None, batch: str | None = None
) -> StoredLoop:
    loop = StoredLoop(uuid4().hex, trace, item_pk)
    row = insert(loops).values(
        id=loop.id,
        owner=owner,
        prompt=trace.prompt or trace.question,
        batch=batch,
        item_pk=item_pk,
        trace=trace.model_dump(),
        updated_at=time.time(),
    )
    with workspace.write() as connection:
        connection.execute(row)
    return loop


def read_loop(workspace: Workspace, loop_id: str, owner: str) -> StoredLoop:
    with workspace.read() as connection:
        row = connection.execute(select(loops).where(loops.c.id == loop_id, loops.c.owner == owner)).first()
    if row is None:
        raise RedmarkError("You have no such loop.")
    return StoredLoop(row.id, Trace.model_validate(row.trace), row.item_pk)


def save_loop(workspace: Workspace, loop: StoredLoop) -> None:
    trace = loop.trace.model_dump()
    with workspace.write() as connection:
        before = connection.scalar(select(loops.c.trace).where(loops.c.id == loop.id))
        if before:
            connection.execute(update(loops).where(loops.c.id == loop.id).values(trace=trace, updated_at=time.time()))
            discard_images(connection, set(images_of(before)) - set(images_of(trace)))  # of a round that was dropped
            return
        discard_images(connection, images_of(trace))
    raise RedmarkError("This loop has been deleted, or its item has.")


def delete_loop(workspace: Workspace, loop_id: str, owner: str) -> None:
    with workspace.write() as connection:
        delete_loops(connection, loops.c.id == loop_id, loops.c.owner == owner)


def delete_loops(connection: Connection, *where: ColumnElement[bool]) -> None:
    traces = connection.scalars(delete(loops).where(*where).returning(loops.c.trace)).all()
    discard_images(connection, (name for trace in traces for name in images_of(trace)))


def recent_loops(workspace: Workspace, owner: str, limit: int = 50) -> list[LoopListing]:
    query = select(loops.c.id, loops.c.prompt, loops.c.updated_at)
    query = query.where(loops.c.owner == owner, loops.c.batch.is_(None))
    with workspace.read() as connection:
        return [LoopListing(*row) for row in connection.execute(query.order_by(loops.c.updated_at.desc()).limit(limit))]


def failing_items(workspace: Workspace, limit: int) -> list[FailingItem]:
    is_shown = (predictions.c.item_pk == items.c.pk) & (predictions.c.run_pk == items.c.shown_run_pk)
    query = select(items.c.pk, items.c.prompt, items.c.truth, predictions.c.boxes).outerjoin(predictions, is_shown)
    with workspace.read() as connection:
        found = connection.execute(query.where(Failing().condition(connection)).order_by(items.c.pk).limit(limit))
        return [
            FailingItem(pk, prompt, list(map(Region.model_validate, (truth or {}).get("boxes") or predicted or [])))
            for pk, prompt, truth, predicted in found
        ]


def batch_loops(workspace: Workspace, batch: str) -> dict[int, str]:
    """A bulk job's loops, by item."""
    with workspace.read() as connection:
        return dict(connection.execute(select(loops.c.item_pk, loops.c.id).where(loops.c.batch == batch)).all())


def loop_images(connection: Connection, since: float = 0) -> Iterator[str]:
    traces = select(loops.c.trace).where(loops.c.updated_at >= since)
    for trace in connection.scalars(traces, execution_options={"yield_per": PAGE}):
        yield from images_of(trace)


def images_of(trace: dict[str, Any]) -> Iterator[str]:
    yield from trace["references"]
    for step in trace["steps"]:
        yield from filter(None, [step["image"], *(edit["patch"] for edit in step["edits"])])


def discard_images(connection: Connection, names: Iterable[str]) -> None:
    """The next `deleting.sweep` removes those of them that nothing uses."""
    if rows := [{"image": name} for name in set(names)]:
        connection.execute(insert(discarded), rows)
