from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from redmark.models.agreement import box_f1, consensus, krippendorff_alpha
from redmark.models.metrics import iou, match, score
from redmark.models.verdict import Box, Judgement, Region, Verdict
from tests.support.data import box

boxes = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), *[st.integers(0, 12)] * 2, *[st.integers(1, 12)] * 2)


def judged(answer, *corners):
    return Judgement(answer=answer, boxes=[box(*one) for one in corners])


@pytest.mark.parametrize("corners", [(5, 5, 5, 9), (9, 1, 2, 5), (0, 0, float("nan"), 1), (0, 0, float("inf"), 1)])
def test_a_box_has_finite_ordered_corners(corners):
    with pytest.raises(ValueError, match="x1 < x2"):
        Box(*corners)


def test_a_pass_cannot_have_boxes_and_only_ok_has_an_answer():
    with pytest.raises(ValidationError):
        judged(True, (0, 0, 5, 5))
    assert Verdict(status="truncated", answer=True).answer is None
    assert Verdict(answer=None).status == "unsure"


def test_a_region_is_clamped_and_foreign_coordinates_are_refused():
    assert Region(bbox=(-5, 10, 700, 20)).inside((100, 50)).bbox == (0, 10, 100, 20)
    with pytest.raises(ValueError, match="outside"):
        Region(bbox=(200, 0, 300, 10)).inside((100, 50))
    with pytest.raises(ValueError, match="fractions"):
        Region(bbox=(0.1, 0.2, 0.5, 0.9)).inside((100, 50))


@given(boxes, boxes)
def test_iou_is_the_share_of_common_pixels(a, b):
    first, second = ({(x, y) for x in range(one.x1, one.x2) for y in range(one.y1, one.y2)} for one in (a, b))
    assert iou(a, b) == iou(b, a) == pytest.approx(len(first & second) / len(first | second))


@given(st.lists(boxes, max_size=4), st.lists(boxes, max_size=4), st.sampled_from([0.1, 0.3, 0.6]))
def test_matching_is_one_to_one_and_as_large_as_any(left, right, threshold):
    pairs = match(left, right, threshold)
    assert len({i for i, _ in pairs}) == len({j for _, j in pairs}) == len(pairs)
    assert all(iou(left[i], right[j]) >= threshold for i, j in pairs)
    fewer, more = sorted((left, right), key=len)
    assert len(pairs) == max(
        sum(iou(a, b) >= threshold for a, b in zip(fewer, order, strict=True))
        for order in permutations(more, len(fewer))
    )


A, NEAR_A, B = (0, 0, 10, 10), (0, 0, 10, 6), (50, 50, 60, 60)


@pytest.mark.parametrize(
    ("prediction", "truth", "expected"),
    [
        (judged(True), judged(True), ("right_pass", None, 0, 0, 0)),
        (judged(False, NEAR_A), judged(False, A, B), ("located", 0.6, 1, 0, 1)),
        (judged(False, B, A), judged(False, A), ("misplaced", 0, 1, 1, 0)),
        (judged(False, A), judged(False), ("right_fail", None, 0, 0, 0)),
        (judged(True), judged(False, A), ("false_pass", 0, 0, 0, 1)),
        (judged(False, A), judged(True), ("false_alarm", None, 0, 1, 0)),
        (judged(None), judged(True), ("no_answer", None, 0, 0, 0)),
    ],
)
def test_each_item_has_one_outcome(prediction, truth, expected):
    assert score(prediction, truth) == expected


def test_consensus():
    assert consensus([judged(False, A), judged(False, (0, 0, 10, 5))]) == "agreed"
    assert consensus([judged(False, A), judged(False, A, B)]) == "boxes_differ"
    assert consensus([judged(False, A), judged(True)]) == "verdicts_differ"
    assert box_f1([(judged(False, A), judged(False, A, B))]) == pytest.approx(2 / 3)


def test_alpha_on_a_case_worked_out_on_paper():
    # 20 values, 6 ones and 14 zeros, and 4 units that disagree: 1 - 19 * 8 / (2 * 6 * 14).
    assert krippendorff_alpha([[1, 1]] + [[0, 1]] * 4 + [[0, 0]] * 5 + [[1]]) == pytest.approx(1 - 152 / 168)
    assert krippendorff_alpha([[1, 1, 1], [0, 0]]) == 1
    assert krippendorff_alpha([[1, 1], [1, 1]]) is None
