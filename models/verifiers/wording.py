"""The request that a VLM gets and the reply that it should give. Inference and training data both come from here."""

import json
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from string import Template
from typing import Self

from pydantic import BaseModel, ConfigDict, JsonValue, model_validator

from redmark.models.errors import RedmarkError, describe
from redmark.models.verdict import MARK_TEXTS, Box, Judgement, RequestKind, Size
from redmark.models.vlm import DEFAULT_MAX_PIXELS
from redmark.models.vlm.conventions import Convention
from redmark.models.vlm.text import as_plain_text

DEFAULT_TOML = Path(__file__).with_name("wording.toml").read_text(encoding="utf-8")
_FORMAT_FIELDS = {"corners", "scale", "labels"}
_REQUEST_FIELDS = _FORMAT_FIELDS | {"task", "error", "guide"}
# For each template: the placeholders that it must use, and all that it may use.
_PLACEHOLDERS: dict[str, tuple[set[str], set[str]]] = {
    "task": ({"prompt"}, {"prompt"}),
    "error": (set(), _FORMAT_FIELDS),
    "guide": (set(), _FORMAT_FIELDS),
    "judge": ({"task"}, _REQUEST_FIELDS),
    "verdict": ({"task"}, _REQUEST_FIELDS),
    "grounding": ({"task"}, _REQUEST_FIELDS),
}


class Wording(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task: str
    references: str
    thinking: str
    judge: str
    verdict: str
    grounding: str
    error: str
    guide: str

    @model_validator(mode="after")
    def _placeholders_are_known(self) -> Self:
        for name, (required, allowed) in _PLACEHOLDERS.items():
            template = Template(getattr(self, name))
            used = set(template.get_identifiers())
            if not template.is_valid() or used - allowed:
                listed = ", ".join(f"${field}" for field in sorted(allowed))
                raise ValueError(f"{name} may use only {listed}, and $$ for a dollar sign")
            if required - used:
                raise ValueError(f"{name} must use ${min(required)}")
        return self

    @classmethod
    def parse(cls, toml: str = "") -> "Wording":
        """The default wording with these entries changed."""
        try:
            return cls.model_validate(tomllib.loads(DEFAULT_TOML) | tomllib.loads(toml))
        except ValueError as error:
            raise RedmarkError(f"The wording is refused: {describe(error)}.") from error


@dataclass(frozen=True)
class Dialect:
    """How one checkpoint is spoken to."""

    convention: Convention
    wording: Wording
    labels: Sequence[str]
    thinking: bool = False
    max_pixels: int = DEFAULT_MAX_PIXELS

    def sent_size(self, size: Size) -> Size:
        return self.convention.sent_size(size, self.max_pixels)

    def request(self, task: RequestKind, prompt: str, question: str = "", references: int = 0) -> str:
        asked = self._asked(prompt, question, references)
        text = Template(getattr(self.wording, task)).substitute(self._fields, task=asked)
        return f"{text}\n{self.wording.thinking}" if self.thinking else text

    def _asked(self, prompt: str, question: str, references: int) -> str:
        """What fills $task: the item's own question, or else whether the image matches its prompt."""
        if not question:
            asked = Template(self.wording.task).substitute(prompt=as_plain_text(prompt))
            return f"{self.wording.references}\n{asked}" if references else asked
        if prompt and prompt not in question:
            return as_plain_text(f'Prompt: "{prompt}"\n{question}')
        return as_plain_text(question)

    @cached_property
    def _fields(self) -> dict[str, str]:
        fields = {
            "corners": self.convention.corners,
            "scale": self.convention.scale,
            "labels": as_plain_text(", ".join(self.labels)),
        }
        return fields | {name: Template(getattr(self.wording, name)).substitute(fields) for name in ("error", "guide")}

    def lesson(self, truth: Judgement, size: Size, prompt: str, question: str, references: int) -> tuple[str, str]:
        """A request and its right reply. With no explanation there is no thinking, since none may be invented."""
        dialect = replace(self, thinking=False) if self.thinking and not truth.explanation.strip() else self
        if truth.lacks_a_box:  # a list that leaves an error out would teach the model to overlook it
            truth = truth.model_copy(update={"boxes": []})
        task: RequestKind = "judge" if truth.answer or truth.boxes else "verdict"
        return dialect.request(task, prompt, question, references), dialect.target(truth, size)

    def encode(self, box: Box, size: Size) -> list[int]:
        return self.convention.encode(box, size, self.sent_size(size))

    def training_size(self, size: Size) -> Size:
        """Boxes on a grid fit an image of any size. Boxes in pixels fit it only at the size that it is sent at."""
        return size if self.convention.grid else self.sent_size(size)

    def target(self, truth: Judgement, size: Size) -> str:
        """The reply that gives this truth. A fail with no box omits `errors`, as an empty list would mean a pass."""
        reply: dict[str, object] = {"answer": truth.answer}
        if truth.answer or truth.boxes:
            reply["errors"] = [
                {
                    "bbox": self.encode(region.bbox, size),
                    **region.model_dump(include=set(MARK_TEXTS), exclude_defaults=True),
                }
                for region in truth.boxes
            ]
        text = as_plain_text(json.dumps(reply, ensure_ascii=False))
        return f"<thinking>{as_plain_text(truth.explanation)}</thinking>{text}" if self.thinking else text

    def recorded(self) -> dict[str, JsonValue]:
        """The form that runs, manifests and checkpoints keep."""
        return {
            "convention": self.convention.name,
            "thinking": self.thinking,
            "wording": self.wording.model_dump(),
            "labels": list(self.labels),
            "max_pixels": self.max_pixels,
        }
