"""A claim before it is checked: what it asks of the picture, in terms that code or a model can settle."""

from dataclasses import dataclass
from typing import Literal

from redmark.models.verdict import Claim, ClaimKind, Span

Side = Literal["left", "right", "above", "below"]
OPPOSITE: dict[Side, Side] = {"left": "right", "right": "left", "above": "below", "below": "above"}
WORDING: dict[Side, str] = {"left": "to the left of", "right": "to the right of", "above": "above", "below": "below"}


def yes_or_no(question: str) -> str:
    return f"{question} Answer yes or no."


@dataclass(frozen=True)
class Thing:
    name: str  # singular, as in "tennis racket". A choice is written "cat or dog"
    colour: str | None = None  # a key of COLOURS

    @property
    def choices(self) -> list[str]:
        return self.name.split(" or ")

    def __str__(self) -> str:
        return f"{self.colour} {self.name}" if self.colour else self.name


@dataclass(frozen=True)
class Demand:
    kind: ClaimKind
    span: Span | None
    words: str  # what is asked for, as a description: "a blue bicycle"
    thing: Thing | None = None  # what it is about
    other: Thing | None = None  # what that is related to. A position with none is a side of the picture
    least: int = 1
    most: int | None = None
    side: Side | None = None
    question: str = ""  # short and positive, for a demand whose kind does not give it one
    expected: bool = True  # the right answer to that question
    context: str = ""  # its sentence, without style, denials or sides
    is_checked: bool = True  # False for words that may be a thing and may be a style

    def claim(self, holds: float | None) -> Claim:
        return Claim(span=self.span, text="" if self.span else self.words, kind=self.kind, holds=holds)
