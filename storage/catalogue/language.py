"""Reading a search into terms. An item matches if it meets them all."""

import re
from dataclasses import dataclass, replace
from typing import Literal, cast

from redmark.models.errors import RedmarkError
from redmark.storage.catalogue import facts
from redmark.storage.catalogue.words import words_in

MAX_SEARCH = 2000  # characters
_MOST_TERMS = 50
Test = Literal["=", "<", "<=", ">", ">="]
TEXT = "text"  # the field of words and phrases
FIELDS = ("id", "state", "verdict", "label", "run", "import", "score")  # written as in "state:open"
CHOICES = {"state": ("open", "done", "archived"), "verdict": ("pass", "fail", "none")}

_QUOTED = r'"(?:[^"]|"")*"|“[^”]*”'
_TERM = re.compile(
    rf"""(?P<minus>[-\u2212\u2013](?=\S))?
    (?:
        (?P<tag>\#)
      | (?P<field>(?i:{"|".join(FIELDS)})):(?P<own_test><=|>=|<|>)?
      | (?P<key>{_QUOTED}|[^\s"“=<>!]+)\s*(?P<test><=|>=|!=|==?|<|>)\s*(?=\S|$)
    )?
    (?P<value>{_QUOTED}|\S*)""",
    re.VERBOSE,
)


class BadSearch(RedmarkError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The search cannot be read: {cause}.")


@dataclass(frozen=True)
class Term:
    field: str  # TEXT, one of FIELDS, "tag", or a meta key's field
    value: str
    test: Test = "="
    is_negated: bool = False
    is_quoted: bool = False

    @property
    def is_a_bare_word(self) -> bool:
        return self.field == TEXT and not (self.is_negated or self.is_quoted)


def read(search: str) -> list[Term]:
    if len(search) > MAX_SEARCH:
        raise BadSearch(f"it is longer than the limit of {MAX_SEARCH:,} characters")
    rest = search.replace("\0", " ").strip()
    if re.match(r"[-\u2212\u2013]\s", rest):
        raise BadSearch("a minus goes right before its term, as in -cat")
    terms = []
    while rest:
        found = _TERM.match(rest)
        assert found
        terms.append(_term(found))
        rest = rest[found.end() :].lstrip()
    if len(terms) > _MOST_TERMS:
        raise BadSearch(f"it has more than the limit of {_MOST_TERMS} terms")
    return terms


def _term(found: re.Match[str]) -> Term:
    written = found[0]
    is_quoted = bool(re.fullmatch(_QUOTED, found["value"]))
    if not is_quoted and found["value"].startswith(('"', "“")):
        raise BadSearch(f"the quote in {written} is not closed")
    term = Term(TEXT, _unquoted(found["value"]), is_negated=bool(found["minus"]), is_quoted=is_quoted)
    if found["tag"]:
        term = replace(term, field="tag")
    elif found["field"]:
        term = replace(term, field=found["field"].lower(), test=cast(Test, found["own_test"] or "="))
    elif found["key"]:
        test = cast(Test, "=" if "=" in found["test"][:1] or found["test"] == "!=" else found["test"])
        is_negated = term.is_negated != (found["test"] == "!=")
        term = replace(term, field=facts.meta_field(_unquoted(found["key"])), test=test, is_negated=is_negated)
    elif found["value"].startswith("="):
        raise BadSearch(f"{written} has no key before it")
    _require_sense(term, written)
    return term


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, text) else text


def _require_sense(term: Term, written: str) -> None:
    if written == "OR":
        raise BadSearch("an item must meet every term, and there is no OR")
    if term.field != TEXT and not term.value and not term.is_quoted:
        raise BadSearch(f"{written} has no value after it")
    if term.test != "=" and not term.field.startswith((facts.META, "score")):
        raise BadSearch(f"{written} compares what is not a number")
    if (term.test != "=" or term.field == "score") and facts.number_in(term.value) is None:
        raise BadSearch(f"{written} needs a number, as in {'score:<0.5' if term.field == 'score' else 'rating<3'}")
    if term.field in CHOICES and term.value not in CHOICES[term.field]:
        raise BadSearch(f"{term.field} is one of {', '.join(CHOICES[term.field])}")


def phrase_of(term: Term) -> list[str]:
    return words_in(term.value)


def written(field: str, value: str) -> str:
    """The term that finds this value."""

    def quoted(text: str) -> str:
        return text if re.fullmatch(r"\w[\w./+-]*", text) else '"{}"'.format(text.replace('"', '""'))

    if field.startswith(facts.META):
        return f"{quoted(field.removeprefix(facts.META))}={quoted(value)}"
    return f"#{quoted(value)}" if field == "tag" else f"{field}:{quoted(value)}"
