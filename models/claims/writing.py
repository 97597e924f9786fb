"""A capable VLM writes a prompt's claims, in any language. It sees no picture, so each prompt is read once."""

from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, ValidationError

from redmark.models.claims.demands import Demand, Side, Thing
from redmark.models.claims.lexicon import plural, with_article
from redmark.models.claims.reading import MOST_CHECKED, read_prompt
from redmark.models.progress import Progress
from redmark.models.verifiers.loose_json import json_values
from redmark.models.vlm.chat import Chat, Message, Sampling
from redmark.models.vlm.text import as_plain_text, split_thinking

_MAX_TOKENS = 2048
_REQUEST = """An image generator was given this prompt:
{prompt}

List each thing that the picture must show for the prompt to be met.
Leave out style, camera terms, praise, weights and politeness.
Reply in JSON as {{"claims": [...]}}, where each claim has:
"quote": the few words of the prompt that ask for it, copied exactly
"kind": object, absence, count, attribute, position, relation or text
"thing": the object that it is about, as an English singular noun
"other": the second object of a position or a relation, or ""
"number": for a count, else 0
"side": for a position, left, right, above or below, else ""
"shows": for an attribute, a relation or text, a short English description with no negation, as in "a red car"
"""


class _Written(BaseModel):
    quote: str = ""
    kind: Literal["object", "absence", "count", "attribute", "position", "relation", "text"]
    thing: str = ""
    other: str = ""
    number: int = 0
    side: Side | Literal[""] = ""
    shows: str = ""

    def demand(self, prompt: str) -> Demand:
        start = prompt.find(self.quote) if self.quote else -1
        span = (start, start + len(self.quote)) if start >= 0 else None
        thing = Thing(self.thing.strip().lower()) if self.thing.strip() else None
        other = Thing(self.other.strip().lower()) if self.other.strip() else None
        if thing and self.kind == "object":
            return Demand("object", span, with_article(thing.name), thing)
        if thing and self.kind == "absence":
            return Demand("absence", span, f"no {thing}", thing, least=0, most=0)
        if thing and self.kind == "count" and self.number > 0:
            return Demand(
                "count", span, f"{self.number} {plural(thing.name)}", thing, least=self.number, most=self.number
            )
        if thing and self.kind == "position" and self.side:
            return Demand(
                "position", span, f"the {thing} {self.side} the {other or 'middle'}", thing, other, side=self.side
            )
        words = self.shows or self.quote
        is_whole = self.kind in ("attribute", "relation", "text") and bool(words)
        return Demand(self.kind if is_whole else "other", span, words or self.kind, thing, other, is_checked=is_whole)


class _WrittenList(BaseModel):
    claims: list[_Written]


class ClaimWriter:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._progress = Progress()
        self._written = lru_cache(maxsize=4096)(self._write)

    def read(self, prompt: str, progress: Progress) -> tuple[Demand, ...]:
        self._progress = progress  # apart from the arguments, which are the cache's key
        return self._written(prompt)

    def _write(self, prompt: str) -> tuple[Demand, ...]:
        """A reply that cannot be read leaves the prompt to the grammar."""
        request = Message([], _REQUEST.format(prompt=as_plain_text(prompt)))
        [reply] = self._chat.complete([request], Sampling(_MAX_TOKENS), self._progress)
        body = split_thinking(reply.text)[1] or ""
        whole = next((found.value for found in json_values(body) if found.closed), None)
        try:
            written = _WrittenList.model_validate(whole).claims
        except ValidationError:
            return read_prompt(prompt)
        return tuple(one.demand(prompt) for one in written[:MOST_CHECKED]) or read_prompt(prompt)
