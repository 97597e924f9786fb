"""The Library's questions: which items match, in what order, and how many have each value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, func, select

from redmark.models.errors import RedmarkError
from redmark.storage import imports
from redmark.storage.catalogue import facts, language, searching
from redmark.storage.catalogue.language import Term
from redmark.storage.catalogue.mirror import Keys, Mirror, Rows
from redmark.storage.selection import Matching
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace

MOST_PICKED = 10_000
_OWN_FACETS = ("state", "verdict", "label", "run", "tag", "import")
_MOST_META_FACETS = 12
_MOST_VALUES = 30  # that a facet lists
_SAMPLE = 1000  # items; a key that nearly all of these differ in, such as a seed, makes no facet
_mirrors: WeakKeyDictionary[Workspace, Mirror] = WeakKeyDictionary()


class Shelf(BaseModel):
    """Some of a workspace's items, in an order."""

    search: Annotated[str, Field(max_length=language.MAX_SEARCH)] = ""
    sort: Annotated[str, Field(max_length=400)] = "import"  # or "score", or "meta.KEY". A leading "-" reverses it
    among: Annotated[list[int], Field(max_length=MOST_PICKED)] | None = None  # only these, in this order

    def condition(self, connection: Connection) -> ColumnElement[bool]:
        return Matching(self.search, keys=self.among).condition(connection)


@dataclass(frozen=True)
class FacetValue:
    name: str
    count: int
    term: str  # that narrows a search to it


@dataclass(frozen=True)
class Facet:
    name: str
    values: list[FacetValue]
    more: int  # values that are not listed


class _Browser:
    def __init__(self, connection: Connection, mirror: Mirror) -> None:
        self.connection = connection
        self._mirror = mirror
        self._highest = imports.highest_key(connection)

    def _column(self, field: str, *, as_number: bool = False) -> Rows:
        query = searching.values_of(field)
        pk, text, number = query.selected_columns
        if as_number:
            query = query.where(number.is_not(None))
        query = query.with_only_columns(pk, number if as_number else text, maintain_column_froms=True)
        return self._mirror.rows(self.connection, (field, as_number), query, self._highest)

    def _mask(self, pks: Keys) -> NDArray[np.bool_]:
        mask = np.zeros(self._highest + 1, bool)
        mask[pks] = True
        return mask

    def _having(self, term: Term) -> NDArray[np.bool_]:
        if term.test == "=" and (term.field, False) in self._mirror:  # as after a click on a facet
            column = self._column(term.field)
            codes = [column.texts[text] for text in searching.spellings(term) if text in column.texts]
            return self._mask(column.pks[np.isin(column.values, codes)])
        name = (term.field, term.test, term.value)
        query = searching.keys_of(self.connection, term)
        return self._mask(self._mirror.rows(self.connection, name, query, self._highest).pks)

    def matches(self, shelf: Shelf) -> NDArray[np.bool_]:
        """By item key."""
        mask = self._mask(self._mirror.rows(self.connection, "all", select(items.c.pk), self._highest).pks)
        for term in searching.terms_of(self.connection, shelf.search):
            mask &= self._having(term) != term.is_negated
        if shelf.among is not None:
            mask &= self._mask(self._known(shelf.among))
        return mask

    def _known(self, pks: Sequence[int]) -> Keys:
        return np.array([pk for pk in dict.fromkeys(pks) if 0 < pk <= self._highest], np.int32)

    def keys(self, shelf: Shelf) -> Keys:
        """Numbers come before text, and the items that lack a value come last either way."""
        mask = self.matches(shelf)
        field = shelf.sort.removeprefix("-")
        step = -1 if shelf.sort.startswith("-") else 1
        if shelf.among is not None:
            parts = [self._known(shelf.among)]
        elif field == "import":
            return np.flatnonzero(mask).astype(np.int32)[::step]
        elif field == "score":
            parts = [_by_value(self._column(field, as_number=True))[::step]]
        elif field.startswith(facts.META):
            parts = [pks[::step] for pks in self._by_meta(facts.indexed(field))]
        else:
            raise RedmarkError(f'Items are sorted by import, score or meta.KEY, and not by "{field}".')
        ordered = []
        for pks in parts:
            ordered.append(pks[mask[pks]])
            mask[pks] = False
        return np.concatenate([*ordered, np.flatnonzero(mask).astype(np.int32)])

    def _by_meta(self, field: str) -> list[Keys]:
        query = searching.values_of(field)
        pk, text, number = query.selected_columns
        texts = query.with_only_columns(pk, text).where(number.is_(None))
        by_text = self._mirror.rows(self.connection, (field, "only text"), texts, self._highest)
        return [_by_value(self._column(field, as_number=True)), _by_value(by_text)]

    def facets(self, shelf: Shelf) -> list[Facet]:
        mask = self.matches(shelf)
        keys = (facts.META + key for key in facts.meta_keys(self.connection))
        fields = [*_OWN_FACETS, *list(filter(self._has_few_values, keys))[:_MOST_META_FACETS]]
        return [facet for field in fields if (facet := self._facet(field, mask)).values]

    def _has_few_values(self, field: str) -> bool:
        sample = searching.values_of(field).limit(_SAMPLE).subquery()
        distinct, total = self.connection.execute(select(func.count(sample.c.value.distinct()), func.count())).one()
        return bool(distinct <= max(_MOST_VALUES, total / 5))

    def _facet(self, field: str, mask: NDArray[np.bool_]) -> Facet:
        column = self._column(field)
        counts = np.bincount(column.values[mask[column.pks]], minlength=len(column.texts))
        texts = list(column.texts)
        present = np.flatnonzero(counts)
        if field == "import":
            names = imports.names(self.connection)
            listed = sorted(present, key=lambda at: -int(texts[at]))[:_MOST_VALUES]
        else:
            names = {}
            commonest = present[np.argsort(-counts[present], kind="stable")[:_MOST_VALUES]]
            listed = sorted(commonest, key=lambda at: (-counts[at], texts[at]))
        values = [
            FacetValue(names.get(texts[at], texts[at]), int(counts[at]), language.written(field, texts[at]))
            for at in listed
        ]
        return Facet(field, values, len(present) - len(values))


def _by_value(rows: Rows) -> Keys:
    if rows.by_value is None:
        values = rows.values
        if rows.texts:
            texts = list(rows.texts)
            order = sorted(range(len(texts)), key=lambda at: (texts[at].casefold(), texts[at]))
            values = np.argsort(order)[values]
        by_key = np.argsort(rows.pks, kind="stable")
        rows.by_value = rows.pks[by_key][np.argsort(values[by_key], kind="stable")]
    return rows.by_value


@contextmanager
def _browsing(workspace: Workspace) -> Iterator[_Browser]:
    mirror = _mirrors.setdefault(workspace, Mirror())
    with mirror.lock, workspace.read() as connection:
        yield _Browser(connection, mirror)


def keys_on(workspace: Workspace, shelf: Shelf) -> Keys:
    with _browsing(workspace) as browser:
        return browser.keys(shelf)


def facets_of(workspace: Workspace, shelf: Shelf) -> list[Facet]:
    with _browsing(workspace) as browser:
        return browser.facets(shelf)


def warm_up(workspace: Workspace) -> None:
    """Reads what every visit needs, which for a million items takes seconds."""
    with suppress(RedmarkError):  # it fails again, with its message, for whoever opens the Library
        facets_of(workspace, Shelf())
        keys_on(workspace, Shelf(sort="score"))


def meta_keys(workspace: Workspace) -> list[str]:
    with workspace.read() as connection:
        return facts.meta_keys(connection)
