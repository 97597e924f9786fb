"""What every verifier takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from redmark.models.errors import ModelUnavailable, Stopped, describe, is_out_of_memory
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Region, Verdict

_TOO_LARGE = "Out of memory on this one item: lower --max-pixels or use a smaller model."


@dataclass(frozen=True)
class Query:
    picture: Picture
    prompt: str = ""
    question: str = ""
    references: tuple[Picture, ...] = ()
    meta: Mapping[str, object] = field(default_factory=dict, compare=False)  # an item's, which can hold its own claims

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return (*self.references, self.picture)


class Verifier(ABC):
    settings: dict[str, JsonValue]  # all that decides its verdicts, as a run records it
    batch_size = 1
    lanes = 0  # calls that a remote model takes at once; 0 for one that runs on this machine
    trained_on: Collection[str] = ()  # stored names of its training images

    @property
    def name(self) -> str:
        return str(self.settings["verifier"])

    @abstractmethod
    def judge(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]: ...

    @property
    def is_remote(self) -> bool:
        return self.lanes > 0

    def doubts(self, query: Query, errors: Sequence[Region], progress: Progress) -> list[str]:
        """For each error that it has found: why a picture should not be changed on its word, or "" if it may be."""
        return [""] * len(errors)

    def verify(self, queries: Sequence[Query], progress: Progress | None = None) -> list[Verdict]:
        """One verdict a query. A bad query fails alone, and running out of memory shrinks the batch for good."""
        progress = progress or Progress()
        split_at = self.batch_size
        if len(queries) <= self.batch_size:
            try:
                return self.judge(queries, progress)
            except (Stopped, ModelUnavailable):
                raise
            except Exception as error:
                if len(queries) <= 1:
                    return [Verdict.failure(_TOO_LARGE if is_out_of_memory(error) else describe(error))]
                split_at = len(queries) // 2
                if is_out_of_memory(error):
                    self.batch_size = split_at
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        return self.verify(queries[:split_at], progress) + self.verify(queries[split_at:], progress)
