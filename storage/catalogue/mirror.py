"""Query results held as arrays, so that a million items are combined, counted and sorted in milliseconds.

The database answers each query once. After that, it is asked only about the items that have changed.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pydantic_core
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, Text, cast, func, select

from redmark.storage.catalogue import changes

Keys = NDArray[np.int32]
_BUDGET = 128 * 2**20  # bytes
_BYTES_A_TEXT = 150
_CHUNK = 200_000  # item keys a query, which bounds the memory of its reply


@dataclass
class Rows:
    """A query's rows of an item's key and, if it has one, a value."""

    seen: int  # the last write that is in them
    pks: Keys
    values: NDArray[Any]  # numbers, or each text's position in `texts`
    texts: dict[str, int] = field(default_factory=dict)
    by_value: Keys | None = None  # the keys in the order of their values, once somebody has asked

    @property
    def nbytes(self) -> int:
        arrays = (self.pks, self.values, self.by_value)
        return sum(array.nbytes for array in arrays if array is not None) + _BYTES_A_TEXT * len(self.texts)


class Mirror:
    def __init__(self) -> None:
        self.lock = threading.Lock()  # take it before the snapshot is opened, so that time never runs backwards here
        self._rows: OrderedDict[Hashable, Rows] = OrderedDict()

    def __contains__(self, name: Hashable) -> bool:
        return name in self._rows

    def rows(self, connection: Connection, name: Hashable, query: Select[*tuple[Any, ...]], highest: int) -> Rows:
        """`name` stands for the query. `highest` is the highest key that an item has ever had."""
        now = changes.latest(connection)
        pk = query.selected_columns[0]
        old = self._rows.pop(name, None)
        changed = changes.since(connection, old.seen, now) if old else None
        if old and changed is not None:
            rows = old
            if changed:
                stays = ~np.isin(old.pks, changed, kind="table")
                kept = Rows(now, old.pks[stays], old.values[stays] if len(old.values) else old.values, old.texts)
                rows = _joined(now, [kept, _read(connection, query.where(pk.in_(changed)), old.texts)], old.texts)
        else:
            texts: dict[str, int] = {}
            starts = range(0, highest + 1, _CHUNK) if len(query.selected_columns) > 1 else []
            parts = [query.where(pk >= start, pk < start + _CHUNK) for start in starts] or [query]
            rows = _joined(now, [_read(connection, part, texts) for part in parts], texts)
        rows.seen = now
        self._rows[name] = rows
        while len(self._rows) > 1 and (
            len(self._rows) > 100 or sum(one.nbytes for one in self._rows.values()) > _BUDGET
        ):
            self._rows.popitem(last=False)
        return rows


def _read(connection: Connection, query: Select[*tuple[Any, ...]], texts: dict[str, int]) -> Rows:
    """Each column comes as one JSON list, which is several times faster than a Python object for each row."""
    gather = func.json_group_array if connection.dialect.name == "sqlite" else func.json_agg
    columns = query.subquery().c
    lists = connection.execute(select(*(cast(gather(column), Text) for column in columns))).one()
    pks = np.fromstring((lists[0] or "[]")[1:-1], np.int32, sep=",")
    values = pydantic_core.from_json(lists[1] or "[]") if len(lists) > 1 else []
    if not values or not isinstance(values[0], str):
        return Rows(0, pks, np.array(values, np.float64 if values else np.int32))
    for text in dict.fromkeys(values):
        texts.setdefault(text, len(texts))
    return Rows(0, pks, np.fromiter(map(texts.__getitem__, values), np.int32, len(values)))


def _joined(seen: int, parts: list[Rows], texts: dict[str, int]) -> Rows:
    pks = np.concatenate([part.pks for part in parts])
    return Rows(seen, pks, np.concatenate([part.values for part in parts]), texts)
