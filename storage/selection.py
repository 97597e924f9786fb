"""Which items a command, a tab or an export acts on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sqlalchemy import (
    ColumnElement,
    Connection,
    FunctionElement,
    Text,
    and_,
    case,
    cast,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.ext.compiler import compiles

from redmark.storage.tables import annotations, items


class _Spelled(FunctionElement[str]):
    """Takes a JSON value as text, then its document and path. SQLite alone would give true and false as 1 and 0."""

    type = Text()
    inherit_cache = True


@compiles(_Spelled)
def _as_it_is(element: _Spelled, compiler: Any, **options: Any) -> str:
    return str(compiler.process(next(iter(element.clauses)), **options))


@compiles(_Spelled, "sqlite")
def _with_words(element: _Spelled, compiler: Any, **options: Any) -> str:
    value, *place = element.clauses
    words: list[ColumnElement[str]] = [literal_column("'true'"), literal_column("'false'")]
    spelled = case({word: word for word in words}, value=func.json_type(*place), else_=value)
    return str(compiler.process(spelled, **options))


def meta_value(key: str) -> ColumnElement[Any]:
    """A `meta` value as text, and the empty string where an item lacks the key."""
    key = key.replace('"', "")
    return func.coalesce(_Spelled(cast(items.c.meta[key].as_string(), Text), items.c.meta, f'$."{key}"'), "")


def matching(search: str) -> ColumnElement[bool]:
    """Every word must be in the prompt or question, or be the id. `key=value` matches `meta`, `#word` a tag."""
    conditions = []
    for word in search.replace("\0", " ").split():
        key, _, value = word.partition("=")
        if key and value:
            conditions.append(meta_value(key) == value)
        elif word.startswith("#") and len(word) > 1:
            conditions.append(cast(items.c.tags, Text).contains(f'"{word[1:]}"', autoescape=True))
        else:
            in_text = items.c.prompt.icontains(word, autoescape=True) | items.c.question.icontains(
                word, autoescape=True
            )
            conditions.append(in_text | (items.c.id == word))
    return and_(true(), *conditions)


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
        conditions = [matching(self.search)]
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
