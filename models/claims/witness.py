"""A VLM as a witness: it is asked short, positive questions about one picture, and only perceives."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from redmark.models.claims.tokens import NUMBER_WORDS
from redmark.models.errors import RedmarkError
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import ClaimKind, Size
from redmark.models.vlm.chat import Chat
from redmark.models.vlm.text import as_plain_text

_NUMBERS = {str(n): n for n in range(10)} | {word: n for n, word in enumerate(["zero", *NUMBER_WORDS[:10]])}
_ANSWERS = ("yes", "no", *_NUMBERS)
_UNSAID = 4.0  # how far below the likeliest word an unlisted one is taken to be, in log-weight
_REMEMBERED = 4096  # answers


class Lean(NamedTuple):
    """Turns a model's own log-odds of yes into honest ones."""

    even_at: float  # where a claim is as likely true as false
    trust: float  # below 1, since models are surer than they are right


class Calibration(NamedTuple):
    by_kind: Mapping[ClaimKind, Lean]
    otherwise: Lean
    sentence: Lean  # a doubt about a whole sentence adds to the doubt about each of its claims


NEUTRAL = Calibration({}, Lean(0, 0.5), Lean(0, 0))
# Set on every second picture of the samples in docs/benchmarks.md, which reports on the others.
SMALL_VLM_CALIBRATION = Calibration(
    by_kind={"object": Lean(-1.8, 0.6), "attribute": Lean(-0.8, 0.7), "relation": Lean(-2.0, 0.5)},
    otherwise=Lean(0, 0.6),
    sentence=Lean(1.0, 0.25),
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
        floor = max(weights.values()) - _UNSAID
        return lean.trust * (weights.get("yes", floor) - weights.get("no", floor) - lean.even_at)

    def counts(self, question: str) -> dict[int, float]:
        """The probability of each number as the answer. Empty if it gave none."""
        weights = {word: weight for word, weight in self._answers[question].items() if word in _NUMBERS}
        total = sum(map(math.exp, weights.values()))
        chances = dict.fromkeys((_NUMBERS[word] for word in weights), 0.0)
        for word, weight in weights.items():
            chances[_NUMBERS[word]] += math.exp(weight) / total
        return chances


class Witness:
    def __init__(self, chat: Chat, calibration: Calibration) -> None:
        self.chat = chat
        self.calibration = calibration
        self._said: OrderedDict[tuple[object, str], dict[str, float]] = OrderedDict()  # prompts share many questions

    def hear(self, pictures: Sequence[tuple[Picture, Size]], questions: Iterable[str], progress: Progress) -> Testimony:
        seen = tuple((picture.key, size) for picture, size in pictures)
        asked = list(dict.fromkeys(questions))
        if new := [question for question in asked if (seen, question) not in self._said]:
            replies = self.chat.first_words(pictures, [as_plain_text(question) for question in new], _ANSWERS, progress)
            for question, weights in zip(new, replies, strict=True):
                if not weights:
                    raise RedmarkError(f'The VLM gave no yes, no or number when asked "{question}"')
                self._said[seen, question] = weights
        answers = {question: self._said[seen, question] for question in asked}
        while len(self._said) > _REMEMBERED:
            self._said.popitem(last=False)
        return Testimony(answers, self.calibration)
