"""What a loop works with: somewhere to keep images, and its models."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from PIL import Image

from redmark.models.generators.base import Generator
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.refine.trace import Step, Trace
from redmark.models.verdict import Labels, Size, Verdict
from redmark.models.verifiers.base import Query, Verifier

T = TypeVar("T")


class Images(Protocol):
    """Where a trace's images are kept, by the hash of their content."""

    def add(self, image: Image.Image) -> str: ...
    def load(self, name: str) -> Image.Image: ...
    def picture(self, name: str, size: Size | None = None) -> Picture: ...


class Models(Protocol):
    """Each loads when it is first asked for, since that can take minutes."""

    @property
    def labels(self) -> Labels: ...
    def verifier(self, progress: Progress) -> Verifier: ...
    def generator(self, progress: Progress) -> Generator: ...
    def verify(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]: ...
    def in_turn(self, model: Verifier | Generator, call: Callable[[], T], progress: Progress) -> T: ...


class Tools(NamedTuple):
    images: Images
    models: Models
    progress: Progress


def query_for_step(trace: Trace, step: Step, images: Images) -> Query:
    references = tuple(images.picture(name) for name in trace.references)
    return Query(images.picture(str(step.image), trace.size), trace.prompt, trace.question, references, trace.meta)
