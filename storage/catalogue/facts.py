"""What items are filtered, counted and sorted by, as rows of field, item and value."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pydantic_core
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select

from redmark.storage.rows import insert_tuples
from redmark.storage.tables import facts

META = "meta."  # a field's name is this and the key
JUDGED = ("verdict", "label", "score")  # the fields that follow from annotations and predictions
_LONGEST = 200  # characters; PostgreSQL cannot index long text
_MOST_KEYS = 1000  # that are listed
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DROP = delete(facts).where(
    facts.c.field.in_(bindparam("fields", expanding=True)), facts.c.item_pk.in_(bindparam("pks", expanding=True))
)


class Fact(NamedTuple):
    field: str
    item_pk: int
    value: str
    number: float | None = None


def indexed(text: str) -> str:
    """As it stands in the table. Long text ends in its hash, so that it still equals only itself."""
    text = text.replace("\0", "\ufffd")
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 13]}…{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def meta_field(key: str) -> str:
    return indexed(META + key)


def number_in(text: str) -> float | None:
    """A table's cells are text, so "3" is a number too."""
    return number if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else None


def described(pk: int, meta: Mapping[str, Any], tags: Sequence[str]) -> Iterator[Fact]:
    for key, value in meta.items():
        text = value if isinstance(value, str) else pydantic_core.to_json(value, inf_nan_mode="null").decode()
        if isinstance(value, str) or text != "null":
            yield Fact(meta_field(key), pk, indexed(text), number_in(text))
    for tag in dict.fromkeys(tags):
        yield Fact("tag", pk, indexed(tag))


def judged(pk: int, answer: bool | None, labels: Sequence[str], score: float | None) -> list[Fact]:
    found = [Fact("verdict", pk, {True: "pass", False: "fail", None: "none"}[answer])]
    found += [Fact("label", pk, label) for label in dict.fromkeys(map(indexed, labels)) if label]
    return found if score is None else [*found, Fact("score", pk, "", score)]


def add(connection: Connection, rows: Sequence[Fact]) -> None:
    insert_tuples(connection, facts, rows)


def drop(connection: Connection, pks: Sequence[int], fields: Sequence[str]) -> None:
    connection.execute(_DROP, {"fields": list(fields), "pks": list(pks)})


def meta_keys(connection: Connection) -> list[str]:
    """Of all items. It hops along the index from each field to the next."""
    following = select(func.min(facts.c.field)).where(facts.c.field > bindparam("last"))
    keys: list[str] = []
    field = ""
    while len(keys) < _MOST_KEYS and (field := connection.scalar(following, {"last": field})):
        if field.startswith(META):
            keys.append(field.removeprefix(META))
    return sorted(keys)


def meta_value(key: str, item_pk: ColumnElement[int]) -> ColumnElement[str]:
    """As text, and the empty string where the item lacks the key."""
    value = select(facts.c.value).where(facts.c.field == meta_field(key), facts.c.item_pk == item_pk)
    return func.coalesce(value.correlate_except(facts).scalar_subquery(), "")
