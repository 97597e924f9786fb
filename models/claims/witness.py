"""A VLM as a witness: it is asked short, positive questions about one picture, and only perceives."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from redmark.models.claims.lexicon import NUMBER_WORDS
from redmark.models.colours import COLOUR_WORDS
from redmark.models.errors import RedmarkError
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Box, ClaimKind, Size
from redmark.models.vlm.chat import Chat
from redmark.models.vlm.text import as_plain_text

_NUMBERS = {str(n): n for n in range(10)} | {word: n for n, word in enumerate(["zero", *NUMBER_WORDS[:10]])}
_ANSWERS = ("yes", "no", *_NUMBERS, *COLOUR_WORDS)
_UNSAID = 4.0  # how far below the likeliest word an unlisted one is taken to be, in log-weight
_REMEMBERED = 4096  # answers
_Meaning = TypeVar("_Meaning")


class Lean(NamedTuple):
    """Turns a model's own log-odds of yes into honest ones."""

    even_at: float  # where a claim is as likely true as false
    trust: float  # below 1, since models are surer than they are right


class Calibration(NamedTuple):
    by_kind: Mapping[ClaimKind, Lean]
    otherwise: Lean
    sentence: Lean  # a doubt about a whole sentence adds to the doubt about each of its claims


NEUTRAL = Calibration({}, Lean(0, 0.5), Lean(0, 0))
# docs/benchmarks.md says what this was set on, and reports on other pictures.
SMALL_VLM_CALIBRATION = Calibration(
    by_kind={"object": Lean(-1.5, 0.45), "attribute": Lean(-0.4, 0.55), "relation": Lean(-1.2, 0.35)},
    otherwise=Lean(0, 0.6),
    sentence=Lean(0.3, 0.25),
)


class Testimony:
    """The answers about one picture."""

    def __init__(self, answers: Mapping[str, Mapping[str, float]], calibration: Calibration) -> None:
        self._answers = answers
        self._calibration = calibration

    def odds(self, question: str, kind: ClaimKind = "other") -> float:
        """The log-odds that the true answer is yes."""
        return self._leaning(question, self._calibration.by_kind.get(kind, self._calibration.otherwise))

    def support(self, question: str) -> float:
        """What a question about a whole sentence adds to the log-odds of its claims."""
        return self._leaning(question, self._calibration.sentence)

    def _leaning(self, question: str, lean: Lean) -> float:
        weights = self._answers[question]
        if not weights.keys() & {"yes", "no"}:
            raise RedmarkError(f'The VLM said neither yes nor no when asked "{question}"')
        floor = max(weights.values()) - _UNSAID
        return lean.trust * (weights.get("yes", floor) - weights.get("no", floor) - lean.even_at)

    def counts(self, question: str) -> dict[int, float]:
        """The probability of each number as the answer. Empty if it gave none."""
        return self._chances(question, _NUMBERS)

    def colours(self, question: str) -> dict[str, float]:
        """The probability of each key of COLOURS as the answer. Empty if it gave another, such as "beige"."""
        return self._chances(question, COLOUR_WORDS)

    def names(self, question: str) -> dict[str, float]:
        """The probability of each of the words that were listened for. One that is not a single token is left out."""
        return self._chances(question, {word: word for word in self._answers[question]})

    def _chances(self, question: str, meanings: Mapping[str, _Meaning]) -> dict[_Meaning, float]:
        weights = {word: math.exp(weight) for word, weight in self._answers[question].items() if word in meanings}
        chances = dict.fromkeys((meanings[word] for word in weights), 0.0)
        for word, weight in weights.items():
            chances[meanings[word]] += weight / sum(weights.values())
        return chances


class Hear(Protocol):
    """Puts questions about one picture or, given a box, about a close-up of that.

    It listens for yes, no, numbers and colours, unless it is given other `words`.
    """

    def __call__(self, questions: Iterable[str], box: Box | None = None, words: Sequence[str] = ()) -> Testimony: ...


class Witness:
    def __init__(self, chat: Chat, calibration: Calibration) -> None:
        self.chat = chat
        self.calibration = calibration
        self._said: OrderedDict[tuple[object, str], dict[str, float]] = OrderedDict()  # prompts share many questions

    def hear(
        self,
        pictures: Sequence[tuple[Picture, Size]],
        questions: Iterable[str],
        progress: Progress,
        words: Sequence[str] = (),
    ) -> Testimony:
        seen = (*((picture.key, size) for picture, size in pictures), *words)
        asked = list(dict.fromkeys(questions))
        answers = {question: self._said[seen, question] for question in asked if (seen, question) in self._said}
        if new := [question for question in asked if question not in answers]:
            replies = self.chat.first_words(
                pictures, [as_plain_text(question) for question in new], words or _ANSWERS, progress
            )
            answers |= dict(zip(new, replies, strict=True))
        # A reply that gave no answer is not kept, so that a retry asks again.
        self._said.update({(seen, question): weights for question, weights in answers.items() if weights})
        while len(self._said) > _REMEMBERED:
            self._said.popitem(last=False)
        return Testimony(answers, self.calibration)
