"""Keeping the indexes in step with an item's prompt, meta and tags."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from redmark.storage.catalogue import changes, facts, words
from redmark.storage.records import StoredItem
from redmark.storage.rows import read_items


class Description(NamedTuple):
    pk: int
    prompt: str
    question: str
    meta: dict[str, Any]
    tags: list[str]


def add(connection: Connection, items: Sequence[Description | StoredItem]) -> None:
    words.add(connection, {item.pk: f"{item.prompt} {item.question}" for item in items})
    facts.add(connection, [fact for item in items for fact in facts.described(item.pk, item.meta, item.tags)])
    changes.note(connection, (item.pk for item in items))


def drop(connection: Connection, items: Sequence[Description | StoredItem]) -> None:
    """The items as they were indexed."""
    words.drop(connection, [item.pk for item in items])
    _drop_described(connection, items)
    changes.note(connection, (item.pk for item in items))


def _drop_described(connection: Connection, items: Sequence[Description | StoredItem]) -> None:
    fields = {facts.meta_field(key) for item in items for key in item.meta}
    facts.drop(connection, [item.pk for item in items], ["tag", *fields])


def follow_meta_and_tags(connection: Connection, before: Sequence[StoredItem], after: Sequence[StoredItem]) -> None:
    _drop_described(connection, before)
    facts.add(connection, [fact for item in after for fact in facts.described(item.pk, item.meta, item.tags)])
    changes.note(connection, (item.pk for item in after))


def index_afresh(connection: Connection, pks: Sequence[int]) -> None:
    items = read_items(connection, pks)
    drop(connection, items)
    add(connection, items)
