"""A vision-language model as a function from pictures and text to text, wherever it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Size
from redmark.models.vlm.text import Token

ReplyEnding = Literal["finished", "cut"]


class Message(NamedTuple):
    pictures: Sequence[tuple[Picture, Size]]  # each with the size to send it at
    text: str

    @property
    def last_size(self) -> Size:
        return self.pictures[-1][1] if self.pictures else (0, 0)


@dataclass(frozen=True)
class Sampling:
    """Decoding is greedy. A back end uses the aids that it can."""

    max_tokens: int
    thinking: bool = False
    opening: str = ""  # words put in the model's mouth, which the reply then starts with
    ending: Callable[[str], ReplyEnding | None] | None = None  # sees the reply so far, and may end it early
    schema: dict[str, Any] | None = None


@dataclass
class Reply:
    text: str
    cut: bool
    seen: Size  # of the last picture, after any resizing by the model's own processor
    tokens: list[Token] = field(default_factory=list)
    reasoning: str = ""  # where a server returns it apart from the text


class Chat(Protocol):
    batch_size: int
    lanes: int

    def complete(self, messages: Sequence[Message], sampling: Sampling, progress: Progress) -> list[Reply]: ...

    def first_words(
        self,
        pictures: Sequence[tuple[Picture, Size]],
        questions: Sequence[str],
        words: Sequence[str],
        progress: Progress,
    ) -> list[dict[str, float]]:
        """For each question about these pictures: the log-weight of each of `words` as the start of the reply.

        A back end leaves out the words that it knows nothing of.
        """
        ...
