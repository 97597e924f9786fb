"""What a user can choose about a verifier, and which choice wins."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from redmark.models.errors import RedmarkError
from redmark.models.verdict import DEFAULT_LABELS, Labels
from redmark.models.verifiers.wording import Dialect, Wording
from redmark.models.vlm import DEFAULT_CONCURRENCY, DEFAULT_MAX_PIXELS, DEFAULT_TIMEOUT
from redmark.models.vlm.checkpoints import Checkpoint
from redmark.models.vlm.conventions import CONVENTIONS, convention_named, family_convention

_THINKING_MODELS = re.compile(r"omniverifier-7b|-thinking")


class UnknownConvention(RedmarkError):
    """The model's boxes could not be read."""


class VerifierOptions(BaseModel):
    """None leaves a setting to the run, the checkpoint or the model's family. Any other value wins over them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["m1", "claims"] | None = None  # one request for the whole prompt, or a check for each claim
    write_claims: bool | None = None  # the VLM reads the prompt into claims, in place of the grammar
    convention: str | None = None
    thinking: bool | None = None
    wording: Wording | None = None
    labels: list[str] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_pixels: Annotated[int, Field(ge=56 * 56)] | None = None  # larger images are shrunk before a VLM sees them
    verdict_first: bool | None = None
    detector: str | None = None
    # These change the speed, and never the result.
    batch_size: Annotated[int, Field(ge=1)] | None = None
    concurrency: Annotated[int, Field(ge=1, le=512)] = DEFAULT_CONCURRENCY
    timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT  # seconds a request

    @field_validator("wording", mode="before")
    @classmethod
    def _read_wording_file(cls, given: object) -> object:
        if isinstance(given, str | Path):
            return Wording.parse(Path(given).read_text(encoding="utf-8-sig"))
        return given

    @property
    def pixel_limit(self) -> int:
        return self.max_pixels or DEFAULT_MAX_PIXELS

    def over(self, recorded: Mapping[str, object]) -> Self:
        """These options, with whatever they leave open taken from a run's or a checkpoint's record."""
        known = {name: value for name, value in recorded.items() if name in type(self).model_fields}
        return self.model_validate(known | self.model_dump(exclude_none=True))

    def with_labels(self, labels: Labels) -> Self:
        """For a workspace with these labels. One that kept the usual labels has made no choice."""
        if self.labels is not None or list(labels) == list(DEFAULT_LABELS):
            return self
        return self.model_copy(update={"labels": list(labels)})

    def dialect_for(self, checkpoint: Checkpoint) -> Dialect:
        chosen = self.over(checkpoint.card)
        convention = chosen.convention or family_convention(checkpoint.family)
        if convention is None:
            choices = ", ".join(CONVENTIONS)
            raise UnknownConvention(
                f'How "{checkpoint.spec}" writes boxes is not known: give --convention, one of {choices}.'
            )
        thinks_by_habit = bool(_THINKING_MODELS.search(Path(checkpoint.spec).name.lower()))
        return Dialect(
            convention=convention_named(convention),
            wording=chosen.wording or Wording.parse(),
            labels=chosen.labels or list(DEFAULT_LABELS),
            thinking=thinks_by_habit if chosen.thinking is None else chosen.thinking,
            max_pixels=chosen.pixel_limit,
        )
