"""Which items a command, a tab or an export acts on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    case,
    func,
    select,
)

from redmark.storage.catalogue.searching import matching
from redmark.storage.tables import annotations, items


class Selection(Protocol):
    """Made anywhere, and turned into SQL only inside storage."""

    def condition(self, connection: Connection) -> ColumnElement[bool]: ...


@dataclass(frozen=True)
class Matching:
    """The items that meet all of these. With no arguments, that is every item."""

    search: str = ""
    keys: Sequence[int] | None = None
    identities: Sequence[str] | None = None
    added_after: int = 0  # an item's key
    active: bool = False  # only those that are not archived
    settled: bool = False  # only those that have a truth
    overlap: int = 1  # only those with this many answers, or a review

    def condition(self, connection: Connection) -> ColumnElement[bool]:
        conditions = [matching(connection, self.search)]
        if self.keys is not None:
            conditions.append(items.c.pk.in_(self.keys))
        if self.identities is not None:
            conditions.append(items.c.identity.in_(self.identities))
        if self.added_after:
            conditions.append(items.c.pk > self.added_after)
        if self.active:
            conditions.append(~items.c.archived)
        if self.settled:
            conditions.append(items.c.truth.is_not(None))
        if self.overlap > 1:
            conditions.append(has_all_answers(self.overlap))
        return and_(*conditions)


def has_all_answers(overlap: int) -> ColumnElement[bool]:
    """A review is enough by itself, and so is a script's answer, which is known by construction."""
    revision = annotations.c
    weight = case(((revision.kind == "review") | (revision.source == "script"), overlap), else_=1)
    in_force = (revision.item_pk == items.c.pk, revision.latest, revision.answer.is_not(None))
    return select(func.coalesce(func.sum(weight), 0)).where(*in_force).scalar_subquery() >= overlap


EVERYTHING = Matching()
