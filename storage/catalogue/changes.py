"""Which items have changed of late, so that what is kept in memory can catch up without reading everything."""

from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from redmark.storage.tables import changes

_KEPT = 2000  # writes; whoever is further behind starts afresh
_MOST_ITEMS = 10_000  # beyond this, too
_LATEST = select(func.coalesce(func.max(changes.c.number), 0))
_NOTE = (
    insert(changes).values(number=_LATEST.scalar_subquery() + 1, item_pks=bindparam("pks")).returning(changes.c.number)
)


def note(connection: Connection, pks: Iterable[int]) -> None:
    """Call it in the transaction that changes them."""
    number = connection.execute(_NOTE, {"pks": list(pks)}).scalar_one()
    if number % 100 == 0:
        connection.execute(delete(changes).where(changes.c.number <= number - _KEPT))


def latest(connection: Connection) -> int:
    return int(connection.execute(_LATEST).scalar_one())


def since(connection: Connection, seen: int, now: int) -> list[int] | None:
    """The items that were changed after the write `seen`. None where it is better to read everything."""
    if not 0 <= now - seen <= _KEPT:
        return None
    pks: set[int] = set()
    with connection.execute(select(changes.c.item_pks).where(changes.c.number > seen)) as writes:
        for changed in writes.scalars():
            pks.update(changed)
            if len(pks) > _MOST_ITEMS:
                return None
    return list(pks)
