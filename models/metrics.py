"""IoU, box matching and one item's score: shared by evaluation, agreement and rewards."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from redmark.models.verdict import Box, Judgement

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
