"""IoU, box matching and one item's score: shared by evaluation, agreement and rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from redmark.models.verdict import Box, Claim, ClaimKind, Judgement, Span

LOCATED_IOU = 0.6
AGREED_IOU = 0.5

# `right_fail` is a right verdict on an error whose truth has no box to find.
Outcome = Literal["right_pass", "located", "misplaced", "right_fail", "false_pass", "false_alarm", "no_answer"]


def iou(a: Box, b: Box) -> float:
    overlap = a.overlap(b)
    return overlap / (a.area + b.area - overlap) if overlap else 0.0


def best_iou(box: Box, others: Sequence[Box]) -> float:
    return max((iou(box, other) for other in others), default=0.0)


def match(
    left: Sequence[Box], right: Sequence[Box], threshold: float, measure: Callable[[Box, Box], float] = iou
) -> list[tuple[int, int]]:
    """The largest one-to-one pairing of boxes whose measure is at least the threshold, as index pairs."""
    overlaps = {}
    for i, a in enumerate(left):
        for j, b in enumerate(right):
            value = measure(a, b)
            if value >= threshold:
                overlaps[i, j] = value
    if len({i for i, _ in overlaps}) == len({j for _, j in overlaps}) == len(overlaps):
        return list(overlaps)  # no box has two candidates, which is the usual case

    from scipy.optimize import linear_sum_assignment

    # A further pair must outweigh any gain in IoU among the others.
    gains = [
        [len(left) + overlaps[i, j] if (i, j) in overlaps else 0 for j in range(len(right))] for i in range(len(left))
    ]
    rows, columns = linear_sum_assignment(gains, maximize=True)
    return [pair for pair in zip(rows.tolist(), columns.tolist(), strict=True) if pair in overlaps]


class Opinion(Protocol):
    """As much of a Judgement as agreement needs."""

    @property
    def answer(self) -> bool | None: ...
    @property
    def bboxes(self) -> list[Box]: ...


def agree(a: Opinion, b: Opinion) -> bool:
    """The verdicts match and the boxes pair off."""
    if a.answer != b.answer:
        return False
    left, right = a.bboxes, b.bboxes
    return left == right or len(left) == len(right) == len(match(left, right, AGREED_IOU))


class Score(NamedTuple):
    outcome: Outcome
    iou: float | None  # of the first predicted box with its best true box; None where the truth has no boxes
    tp: int  # predicted boxes that pair with a true one
    fp: int  # predicted boxes that do not
    fn: int  # true boxes left with no pair


def score(prediction: Judgement, truth: Judgement) -> Score:
    predicted, true = prediction.bboxes, truth.bboxes
    first_iou = None
    if true:
        first_iou = best_iou(predicted[0], true) if predicted else 0.0

    outcome: Outcome
    if prediction.answer is None:
        outcome = "no_answer"
    elif prediction.answer != truth.answer:
        outcome = "false_pass" if prediction.answer else "false_alarm"
    elif truth.answer:
        outcome = "right_pass"
    elif first_iou is None:
        outcome = "right_fail"
    else:
        outcome = "located" if first_iou >= LOCATED_IOU else "misplaced"

    if not (truth.answer or true):  # nobody located this error, so no box can be called right or wrong
        return Score(outcome, None, 0, 0, 0)
    hits = len(match(predicted, true, LOCATED_IOU))
    return Score(outcome, first_iou, hits, len(predicted) - hits, len(true) - hits)


@dataclass
class ClaimTally:
    n: int = 0
    false_pass: int = 0
    false_alarm: int = 0


def score_claims(prediction: Judgement, truth: Judgement) -> dict[ClaimKind, ClaimTally]:
    """A claim truly fails where the truth marks some of its words. A failure with no words marked says nothing."""
    wrong_words = truth.wrong_words
    wrong_texts = {claim.text for claim in truth.claims if claim.fails and not claim.span}
    if not (truth.answer or wrong_words or wrong_texts):
        return {}
    tallies: dict[ClaimKind, ClaimTally] = {}
    for claim in prediction.claims:
        truly_fails = _truly_fails(claim, wrong_words, wrong_texts)
        if claim.holds is None or truly_fails is None:
            continue
        tally = tallies.setdefault(claim.kind, ClaimTally())
        tally.n += 1
        tally.false_pass += truly_fails and not claim.fails
        tally.false_alarm += claim.fails and not truly_fails
    return tallies


def _truly_fails(claim: Claim, wrong_words: list[Span], wrong_texts: set[str]) -> bool | None:
    """None where the marks do not say. "Blue bicycle" marked blames its colour, and leaves "bicycle" open."""
    if claim.span is None:
        return None if wrong_words and not wrong_texts else claim.text in wrong_texts
    start, end = claim.span
    touching = [(low, high) for low, high in wrong_words if low < end and start < high]
    if not touching:
        return False
    # A claim's own words come first in it: the number, the adjective or the link, and then the noun that it shares.
    return True if any(low == start or (claim.kind == "object" and low > start) for low, _ in touching) else None
