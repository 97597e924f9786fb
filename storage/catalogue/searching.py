"""A search's terms as SQL. Each becomes a query for item keys, which the database answers from an index."""

import operator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, null, select, true

from redmark.models.errors import RedmarkError
from redmark.storage.catalogue import facts, language, words
from redmark.storage.catalogue.language import TEXT, BadSearch, Term
from redmark.storage.tables import facts as fact_rows
from redmark.storage.tables import items, predictions, runs

_COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPEN_TO_ANNOTATORS = (TEXT, "id")  # everything else can hold an answer
_LONGEST_BARE_VALUE = 12  # words


def values_of(field: str) -> Select[*tuple[Any, ...]]:
    """Rows of an item's key, a value and that value's number. An item can have several, or none."""
    if field in ("id", "state"):
        return select(items.c.pk, items.c[field], null())
    if field == "run":
        return select(predictions.c.item_pk, runs.c.name, null()).join(runs)
    return select(*fact_rows.c["item_pk", "value", "number"]).where(fact_rows.c.field == field)


def keys_of(connection: Connection, term: Term) -> Select[int]:
    """The items that have what the term names, whether or not it is negated."""
    if term.field == TEXT:
        return words.having(connection, language.phrase_of(term))
    query = values_of(term.field)
    pk, value, number = query.selected_columns
    if term.test != "=" or term.field == "score":
        met = _COMPARISONS[term.test](number, float(term.value))
    else:
        met = value.in_(spellings(term))
    return query.with_only_columns(pk, maintain_column_froms=True).where(met)


def spellings(term: Term) -> list[str]:
    """A whole number is the same with or without ".0"."""
    if term.field in ("id", "run"):
        return [term.value]
    whole = term.value.removesuffix(".0")
    is_whole = term.field.startswith(facts.META) and whole.lstrip("-").isdigit()
    return [whole, f"{whole}.0"] if is_whole else [facts.indexed(term.value)]


def _finds_any(connection: Connection, query: Select[*tuple[Any, ...]]) -> bool:
    return connection.execute(query.limit(1)).first() is not None


def terms_of(connection: Connection, search: str, *, words_only: bool = False) -> list[Term]:
    """As `language.read`, with what only the workspace can settle. `words_only` is for annotators."""
    if not search.strip():
        return []
    as_id = Term("id", search.strip().replace("\0", " "))
    is_an_id = _finds_any(connection, keys_of(connection, as_id))
    try:
        terms = _checked(connection, language.read(search), words_only)
    except BadSearch:
        if is_an_id:
            return [as_id]
        raise
    if is_an_id and not _finds_any(connection, select(items.c.pk).where(_condition(connection, terms))):
        return [as_id]
    return terms


def _checked(connection: Connection, terms: list[Term], words_only: bool) -> list[Term]:
    if words_only and any(term.field not in _OPEN_TO_ANNOTATORS for term in terms):
        raise BadSearch("annotators can search only by words and by id")
    joined = []
    while terms:
        term, terms = _with_its_words(connection, terms[0], terms[1:])
        if term.field == TEXT and not language.phrase_of(term):
            continue  # a dash or a comma in pasted text
        if term.field.startswith(facts.META) and not _finds_any(connection, values_of(term.field)):
            raise BadSearch(_unknown_key(term))
        if term.field == "run" and not _finds_any(connection, select(runs).where(runs.c.name == term.value)):
            raise BadSearch(f'there is no run "{term.value}"')
        key, colon, value = term.value.partition(":")
        is_like_a_field = term.field == TEXT and colon and value and not (term.is_quoted or words_only)
        if is_like_a_field and _finds_any(connection, values_of(facts.meta_field(key))):
            raise BadSearch(f'for a value in meta, write {key}={value}, and for these words, "{term.value}"')
        joined.append(term)
    if not joined:
        raise BadSearch("it has no letter or digit")
    return joined


def _unknown_key(term: Term) -> str:
    key = term.field.removeprefix(facts.META)
    cause = f'no item has "{key}" in its meta'
    if key == "tag":
        return f"{cause}. For a tag, write #{term.value}"
    test = "" if term.test == "=" else term.test
    return f"{cause}. You may mean {key}:{test}{term.value}" if key in language.FIELDS else cause


def _with_its_words(connection: Connection, term: Term, rest: list[Term]) -> tuple[Term, list[Term]]:
    """In `generator=Stable Diffusion XL`, the words belong to the value if some item has that value."""
    following = [word.value for word in takewhile(lambda one: one.is_a_bare_word, rest[:_LONGEST_BARE_VALUE])]
    if not following or term.is_quoted or term.test != "=" or term.field in (TEXT, "score", *language.CHOICES):
        return term, rest
    longer = {" ".join([term.value, *following[:count]]): count for count in range(1, len(following) + 1)}
    query = values_of(term.field)
    value = query.selected_columns[1]
    found = connection.scalars(
        query.with_only_columns(value, maintain_column_froms=True).where(value.in_(longer)).distinct()
    )
    longest = max(found, key=len, default=None)
    return (replace(term, value=longest), rest[longer[longest] :]) if longest else (term, rest)


def _condition(
    connection: Connection, terms: list[Term], item_pk: ColumnElement[int] = items.c.pk
) -> ColumnElement[bool]:
    conditions = []
    for term in terms:
        has_it = item_pk.in_(keys_of(connection, term).correlate(None))
        conditions.append(~has_it if term.is_negated else has_it)
    return and_(true(), *conditions)


def require_exceptions(connection: Connection, search: str) -> None:
    """For a deletion: with a typo in it, `-#keep` would spare nothing."""
    for term in terms_of(connection, search):
        if (
            term.is_negated
            and term.field not in language.CHOICES
            and not _finds_any(connection, keys_of(connection, term))
        ):
            raise RedmarkError(f'The minus before "{term.value}" spares no item: check its spelling, or leave it out.')


def matching(
    connection: Connection, search: str, *, words_only: bool = False, item_pk: ColumnElement[int] = items.c.pk
) -> ColumnElement[bool]:
    return _condition(connection, terms_of(connection, search, words_only=words_only), item_pk)
