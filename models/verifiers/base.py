"""What every verifier takes and gives."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from PIL import Image
from pydantic import BaseModel, Field

from redmark.models.errors import ModelUnavailable, Stopped, describe, is_out_of_memory
from redmark.models.images import load_image
from redmark.models.progress import Progress
from redmark.models.verdict import DEFAULT_LABELS, Size, Verdict
from redmark.models.verifiers.wording import Wording


@dataclass(frozen=True)
class Picture:
    """An image that is decoded only where it is needed. Equal keys mean equal pixels."""

    key: str
    size: Size
    source: Path | Image.Image = field(compare=False)

    @classmethod
    def of(cls, image: Image.Image) -> "Picture":
        return cls(f"{hashlib.sha256(image.tobytes()).hexdigest()}-{image.width}", image.size, image)

    @classmethod
    def stored(cls, path: Path, size: Size | None = None) -> "Picture":
        """A plain file that is named by its hash. If it is missing, that shows on loading, where it fails alone."""
        if size is None:
            with suppress(OSError), Image.open(path) as image:
                size = image.size
        return cls(path.name, size or (1, 1), path)

    def load(self, size: Size | None = None) -> Image.Image:
        image = load_image(self.source) if isinstance(self.source, Path) else self.source
        return image if size in (None, image.size) else image.resize(size or image.size, Image.Resampling.BICUBIC)


@dataclass(frozen=True)
class Query:
    picture: Picture
    prompt: str = ""
    question: str = ""
    references: tuple[Picture, ...] = ()

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return (*self.references, self.picture)


class VerifierOptions(BaseModel):
    """None leaves a setting to the checkpoint or the model family."""

    convention: str | None = None
    thinking: bool | None = None
    wording: Wording | None = None
    labels: list[str] = list(DEFAULT_LABELS)
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_pixels: Annotated[int, Field(ge=56 * 56)] = 1024 * 1024  # larger images are shrunk before a VLM sees them
    verdict_first: bool = False
    detector: str | None = None
    # These change the speed, and never the result.
    batch_size: Annotated[int, Field(ge=1)] | None = None
    concurrency: Annotated[int, Field(ge=1, le=512)] = 16
    timeout: Annotated[float, Field(gt=0)] = 120  # seconds a request


class Verifier(ABC):
    settings: dict[str, Any]  # all that decides its verdicts, as a run records it
    batch_size = 1
    lanes = 0  # calls that a remote model takes at once; 0 for one that runs on this machine
    trained_on: Collection[str] = ()  # stored names of its training images

    @abstractmethod
    def judge(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]: ...

    def verify(self, queries: Sequence[Query], progress: Progress | None = None) -> list[Verdict]:
        """One verdict a query. A bad query fails alone, and running out of memory shrinks the batch for good."""
        progress = progress or Progress()
        half = self.batch_size
        if len(queries) <= self.batch_size:
            try:
                return self.judge(queries, progress)
            except (Stopped, ModelUnavailable):
                raise
            except Exception as error:
                exhausted, half = is_out_of_memory(error), len(queries) // 2
                if not half:
                    advice = "Out of memory on this one item: lower --max-pixels or use a smaller model."
                    return [Verdict.failure(advice if exhausted else describe(error))]
                if exhausted:
                    self.batch_size = half
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        return self.verify(queries[:half], progress) + self.verify(queries[half:], progress)
