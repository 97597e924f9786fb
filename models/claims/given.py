"""Claims that an item brings with it: GenEval's `include` and `exclude`, and GenEval 2's `vqa_list`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self

from pydantic import BaseModel, field_validator

from redmark.models.claims.demands import Demand, Side, Thing, yes_or_no
from redmark.models.claims.lexicon import NUMBER_WORDS, plural, with_article
from redmark.models.colours import COLOUR_WORDS
from redmark.models.verdict import ClaimKind, Span

_SIDES: dict[str, Side] = {"left of": "left", "right of": "right", "above": "above", "below": "below"}
_KINDS: dict[str, ClaimKind] = {
    "object": "object",
    "attribute": "attribute",
    "position": "relation",
    "verb": "relation",
}


class Included(BaseModel):
    name: str
    count: int = 1
    color: str | None = None
    position: tuple[str, int] | None = None  # a side, and the entry that it is relative to


class OwnClaims(BaseModel):
    include: list[Included] = []
    exclude: list[Included] = []
    vqa_list: list[tuple[str, str]] = []
    skills: list[str] = []

    @field_validator("*", mode="before")
    @classmethod
    def _as_a_list(cls, value: object) -> object:
        listed = json.loads(value) if isinstance(value, str) else value  # a spreadsheet holds them as text
        if not isinstance(listed, list):
            return listed
        return [{"name": one.get("class"), **one} if isinstance(one, dict) else one for one in listed]

    @classmethod
    def in_meta(cls, meta: Mapping[str, object]) -> Self | None:
        """None where there are none, as when `include` is an ordinary column that means something else."""
        try:
            found = cls.model_validate({name: meta[name] for name in cls.model_fields if name in meta})
        except ValueError:
            return None
        return found if found.include or found.vqa_list else None

    def demands(self, prompt: str) -> list[Demand]:
        return [*self._listed(prompt), *self._asked()]

    def _listed(self, prompt: str) -> Iterator[Demand]:
        too_many = {one.name: one.count for one in self.exclude}
        for one in self.include:
            thing = _thing(one)
            span = _find(prompt, one.name)
            yield Demand("object", span, with_article(thing.name), Thing(thing.name))
            if one.count > 1 or one.name in too_many:
                most = too_many.pop(one.name) - 1 if one.name in too_many else None
                words = f"{one.count} {plural(str(thing)) if one.count > 1 else thing}"
                yield Demand("count", _find(prompt, one.name, before=1), words, thing, least=one.count, most=most)
            if one.color:
                question = f"Is the {thing.name} {one.color}?"
                words = with_article(f"{one.color} {thing.name}")
                yield Demand("attribute", _find(prompt, f"{one.color} {one.name}"), words, thing, question=question)
            if one.position and one.position[0] in _SIDES and 0 <= one.position[1] < len(self.include):
                side, anchor = one.position[0], _thing(self.include[one.position[1]])
                words = f"{with_article(thing.name)} {side} {with_article(anchor.name)}"
                yield Demand("position", _find(prompt, side), words, thing, anchor, side=_SIDES[side])
        for name, count in too_many.items():
            kind: ClaimKind = "absence" if count == 1 else "count"
            yield Demand(
                kind,
                None,
                f"no {name}" if count == 1 else f"under {count} {plural(name)}",
                Thing(name),
                least=0,
                most=count - 1,
            )

    def _asked(self) -> Iterator[Demand]:
        for position, (question, answer) in enumerate(self.vqa_list):
            answer = answer.strip(" .").lower()
            skill = self.skills[position] if position < len(self.skills) else ""
            demand = Demand(_KINDS.get(skill, "other"), None, f"{question} {answer}")
            if answer in ("yes", "no"):
                yield replace(demand, question=yes_or_no(question), expected=answer == "yes")
            elif answer.isdecimal() or answer in NUMBER_WORDS:
                n = int(answer) if answer.isdecimal() else NUMBER_WORDS.index(answer) + 1
                yield replace(demand, kind="count", question=f"{question} Answer with a number.", least=n, most=n)
            else:
                yield replace(demand, question=yes_or_no(f'{question} Is the answer "{answer}"?'))


def _thing(one: Included) -> Thing:
    return Thing(one.name.lower(), COLOUR_WORDS.get(one.color or ""))


def _find(prompt: str, words: str, before: int = 0) -> Span | None:
    """Where the prompt has these words, in any number, with this many words before them."""
    stem = re.escape(words[:-2]) + r"\w*" if len(words) > 4 else re.escape(words) + r"(?:e?s)?\b"
    found = re.search(rf"\b(?:\w+ ){{0,{before}}}{stem}", prompt, re.IGNORECASE)
    return found.span() if found else None
