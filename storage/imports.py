"""Which import brought each item, so that one can be found, and undone, as a batch."""

import time
from datetime import datetime

from sqlalchemy import Connection, func, insert, select, update

from redmark.storage.tables import imports

_HIGHEST = select(func.coalesce(func.max(imports.c.last_item_pk), 0))


def highest_key(connection: Connection) -> int:
    """That any item has ever had. A deleted item's key is never given again, since an open page may still name it."""
    return int(connection.execute(_HIGHEST).scalar_one())


def begin(connection: Connection, name: str) -> int:
    """Returns its number."""
    number = connection.execute(select(func.coalesce(func.max(imports.c.number), 0) + 1)).scalar_one()
    connection.execute(insert(imports).values(number=number, name=name[:200], created_at=time.time(), last_item_pk=0))
    return int(number)


def take_keys(connection: Connection, number: int, count: int) -> range:
    first = highest_key(connection) + 1
    connection.execute(update(imports).where(imports.c.number == number).values(last_item_pk=first + count - 1))
    return range(first, first + count)


def names(connection: Connection) -> dict[str, str]:
    """For people to read, by number."""
    return {
        str(row.number): f"{row.name}, {datetime.fromtimestamp(row.created_at):%d %b %H:%M}"
        if row.created_at
        else row.name
        for row in connection.execute(select(imports))
    }
