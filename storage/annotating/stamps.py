"""Every write names what it was based on, so that a stale one never has the last word.

A stamp is a version vector: for each page that has worked on an item, the number of its last edit. A page copies the
stamp that it was given and raises its own number. A write whose stamp does not cover the stored one has missed work.
"""

from collections.abc import Sequence
from typing import Annotated
from uuid import uuid4

from pydantic import Field
from sqlalchemy import Connection, bindparam, func, insert, select, update

from redmark.models.errors import RedmarkError
from redmark.storage.tables import annotations, stamps

PageId = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]  # an id that the page made up
Stamp = Annotated[dict[PageId, Annotated[int, Field(ge=0, lt=2**53)]], Field(max_length=1000)]
REVIEW = ""  # the line of work that all reviewers share. Each annotator has one under their name

_LINE = bindparam("of", type_=stamps.c.line.type)
_READ = select(stamps.c.item_pk, stamps.c.stamp).where(
    stamps.c.line == _LINE, stamps.c.item_pk.in_(bindparam("pks", expanding=True))
)
_INSERT = insert(stamps)
_UPDATE = update(stamps).where(stamps.c.line == _LINE, stamps.c.item_pk == bindparam("pk"))


class Stale(RedmarkError):
    """There is newer work than the writer has seen."""


def read(connection: Connection, line: str, pks: Sequence[int]) -> dict[int, Stamp]:
    """An item that nobody has worked on is left out."""
    return dict(connection.execute(_READ, {"of": line, "pks": pks}).all())


def for_reviewers(connection: Connection, pks: Sequence[int]) -> dict[int, Stamp]:
    """A review is also based on the annotators' revisions, whose number stands in it as one more page's."""
    revision = annotations.c
    counting = select(revision.item_pk, func.count()).where(revision.item_pk.in_(pks), revision.kind != "review")
    counts = dict(connection.execute(counting.group_by(revision.item_pk)).all())
    reviews = read(connection, REVIEW, pks)
    return {pk: reviews.get(pk, {}) | {"annotators": counts.get(pk, 0)} for pk in pks}


def covers(newer: Stamp, older: Stamp) -> bool:
    return all(newer.get(page, -1) >= edits for page, edits in older.items())


class Ledger:
    """One line of work's stamps on some items, inside a write transaction."""

    def __init__(self, connection: Connection, line: str, pks: Sequence[int]) -> None:
        self._connection = connection
        self._line = line
        self._stamps = read(connection, line, pks) if pks else {}

    def is_current(self, pk: int, stamp: Stamp | None) -> bool:
        """A write that comes from no page has no stamp, and is taken as it is."""
        return stamp is None or covers(stamp, self._stamps.get(pk, {}))

    def has_seen(self, pk: int, stamp: Stamp | None) -> bool:
        return stamp is not None and pk in self._stamps and covers(self._stamps[pk], stamp)

    def record(self, pk: int, stamp: Stamp | None) -> None:
        """Without a stamp, the write makes every open page's stale."""
        if stamp is None:
            stamp = self._stamps.get(pk, {}) | {uuid4().hex: 1}
        if pk in self._stamps:
            self._connection.execute(_UPDATE, {"of": self._line, "pk": pk, "stamp": stamp})
        else:
            self._connection.execute(_INSERT, {"line": self._line, "item_pk": pk, "stamp": stamp})
        self._stamps[pk] = stamp
