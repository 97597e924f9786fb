"""The record: an item with its annotations and predictions, as items.jsonl has it."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, JsonValue, StringConstraints, model_validator

from redmark.models.errors import RedmarkError
from redmark.models.verdict import MAX_TEXT, Judgement, Size, Text, Verdict

MAX_REFERENCES = 16
MAX_META = 5 * MAX_TEXT  # characters of JSON
LOCAL_NAME = "local"  # whoever works in a studio that has no accounts

Name = Annotated[str, Field(min_length=1, max_length=300)]
Trimmed = Annotated[Text, StringConstraints(strip_whitespace=True)]
Author = Literal["person", "model", "script"]


class NoSuchItem(RedmarkError):
    """It was never there, or has been deleted."""


class Annotation(Judgement):
    """One revision. A `review` settles the item; `returned` withdraws this annotator's answer until they redo it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    annotator: Name = "imported"
    kind: Literal["answer", "skip", "review", "returned"] = "answer"
    source: Author = "person"
    comment: Text = ""  # the reason for a skip, or the reviewer's words
    reviewer: Name | None = None  # who returned it
    shown_run: Name | None = None  # the run whose prediction the annotator started from
    blind: bool = False
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    created_at: datetime | None = None

    @model_validator(mode="after")
    def _answers_have_a_verdict(self) -> Self:
        if self.kind in ("skip", "returned"):
            self.answer = None
            self.boxes = []
            self.claims = []
        elif self.answer is None:
            raise ValueError('an annotation needs an "answer" of true or false, or "kind": "skip"')
        if self.answer and any(claim.fails for claim in self.claims):
            raise ValueError("an answer of true cannot have a claim that fails")
        if self.source == "person" and any(claim.holds not in (0, 1, None) for claim in self.claims):
            raise ValueError("a person's claim holds or does not, so its `holds` is 1 or 0")
        if self.created_at and not self.created_at.tzinfo:
            self.created_at = self.created_at.replace(tzinfo=UTC)
        return self


class Prediction(Verdict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    run: Name = "imported"


class EarlierPrompt(BaseModel):
    """A prompt that has been corrected. Nothing that was said of it counts for the present one."""

    prompt: Trimmed = ""
    question: Trimmed = ""
    replaced_at: datetime | None = None
    annotations: list[Annotation] = Field(default_factory=list)
    predictions: list[Prediction] = Field(default_factory=list)


def identity_of(image: str, references: Sequence[str], prompt: str, question: str) -> str:
    return hashlib.sha256(pydantic_core.to_json([image, references, prompt, question])).hexdigest()[:32]


class Record(BaseModel):
    """`image` and `references` are paths in a file, and stored names in a workspace."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: Name | None = None
    image: Annotated[str, Field(min_length=1)]
    references: Annotated[list[str], Field(max_length=MAX_REFERENCES)] = Field(default_factory=list)
    prompt: Trimmed = ""
    question: Trimmed = ""
    meta: dict[str, Any] = Field(default_factory=dict)
    tags: list[Name] = Field(default_factory=list)
    gold: bool = False
    archived: bool = False
    annotations: list[Annotation] = Field(default_factory=list)
    predictions: list[Prediction] = Field(default_factory=list)
    earlier_prompts: list[EarlierPrompt] = Field(default_factory=list)  # the oldest first

    @model_validator(mode="after")
    def _says_what_to_check(self) -> Self:
        if not (self.prompt or self.question):
            raise ValueError("it has no prompt or question")
        for judgement in (*self.annotations, *self.predictions):
            judgement.require_spans_within(self.prompt)
        return self


class Digest(Record):
    """From an export that gives only an item's truth, and not who said what. Work that is stored outranks it."""


class Truth(Judgement):
    """What an item's annotations settle on, and where that came from."""

    annotator: str
    source: Author = "person"
    shown_run: str | None = None
    blind: bool = False


class StoredItem(NamedTuple):
    """An item as the workspace holds it. The fields are the columns of `tables.items`, which explains them."""

    pk: int
    id: str
    identity: str
    image: str
    width: int
    height: int
    references: list[str]
    prompt: str
    question: str
    meta: dict[str, Any]
    tags: list[str]
    shuffle: int
    gold: bool
    archived: bool
    requested_at: float
    state: str
    responses: int
    attention: int
    stored_truth: dict[str, JsonValue] | None
    shown_run_pk: int | None
    certainty: float

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def truth(self) -> Truth | None:
        """Parsed only on demand, since most readers of an item never look."""
        return Truth.model_validate(self.stored_truth) if self.stored_truth else None
