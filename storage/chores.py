"""Recomputing many items after a change of settings. It takes many transactions, so it is noted until it is done."""

from collections.abc import Sequence
from typing import Literal
from uuid import uuid4

from sqlalchemy import Connection, delete, insert, select

from redmark.storage import standing
from redmark.storage.catalogue import indexing
from redmark.storage.database import Database
from redmark.storage.tables import annotations, chores, items, predictions

Kind = Literal["states", "shown", "attention", "desk_work", "catalogue"]


def _catalogue(connection: Connection, pks: Sequence[int]) -> None:
    indexing.index_afresh(connection, pks)
    standing.refresh_shown(connection, pks)


# The items that each kind can change, and how to recompute them.
_WORK = {
    "states": (select(annotations.c.item_pk), standing.refresh_states),
    "shown": (select(predictions.c.item_pk), standing.refresh_shown),
    "attention": (select(items.c.pk).where(items.c.attention > 0), standing.refresh),
    "desk_work": (select(annotations.c.item_pk).where(annotations.c.save_id.is_not(None)), standing.refresh),
    "catalogue": (select(items.c.pk), _catalogue),
}


def add(connection: Connection, kind: Kind) -> None:
    """Call it in the transaction that makes the change, and `finish` afterwards."""
    connection.execute(insert(chores).values(id=uuid4().hex, kind=kind))


def finish(database: Database) -> None:
    with database.read() as connection:
        waiting = connection.execute(select(chores.c.id, chores.c.kind)).all()
    for chore_id, kind in waiting:
        standing.refresh_all(database, *_WORK[kind])
        with database.write() as connection:
            connection.execute(delete(chores).where(chores.c.id == chore_id))
