"""Which steps are kept, and when the loop asks first."""

import pytest

from redmark.models.refine.ranking import compare
from redmark.models.verdict import Claim, Region, Verdict
from tests.support.data import box, noise
from tests.support.loops import finish, new_loop, outcomes, seeded_noise
from tests.support.scripted import PASSES, ScriptedVerifier, fails

IMAGE = noise((400, 300))
PROMPT = "cats, dogs, birds"
SPANS = [(0, 4), (6, 10), (12, 17)]


def rated(*holds, boxes_each=1):
    """A verdict on the three claims, with boxes for each that fails."""
    claims = [Claim(span=span, kind="count", holds=chance) for span, chance in zip(SPANS, holds, strict=True)]
    boxes = [
        box(20 + 130 * column, 20 + 90 * row, 80 + 130 * column, 60 + 95 * row, label="extra", span=claim.span)
        for column, claim in enumerate(claims)
        if claim.fails
        for row in range(boxes_each)
    ]
    return Verdict(answer=not boxes, claims=claims, boxes=boxes)


def run(tmp_path, *verdicts, **settings):
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(*verdicts), seeded_noise(), PROMPT, **settings)
    finish(loop)
    return loop


@pytest.mark.parametrize(
    ("after", "gain"),
    [
        (rated(0.9, 0.1, 0.9), 1),
        (rated(0.9, 0.01, 0.6), 1),  # what fails anyway may get less likely
        (rated(0.9, 0.9, 0.2), -1),  # two are mended and one is broken
        (rated(0.9, 0.9, None), -1),  # a pass, because one can no longer be checked
        (rated(0.9, 0.9, 0.5), -1),  # or is now disputed
        (rated(None, None, 0.9), 0),
        (rated(0.5, 0.1, 0.9), 1),  # a sure failure has become a dispute
        (rated(0.4, 0.4, 0.9), 0),
    ],
)
def test_better_is_to_mend_a_claim_and_break_none(after, gain):
    assert compare(after, rated(0.1, 0.1, 0.9, boxes_each=2)) == gain


def test_erasing_what_the_prompt_wants_never_wins_by_fewer_boxes(tmp_path):
    loop = run(tmp_path, rated(0.9, 0.05, 0.9, boxes_each=2), rated(0.1, 0.9, 0.9))
    assert loop.trace.best == 0
    assert outcomes(loop) == ["rolled_back"] * 3
    assert loop.trace.steps[1].note == "It breaks what held before: cats."
    two_extra = Verdict(answer=False, boxes=[box(0, 0, 50, 50, label="extra"), box(60, 0, 99, 50, label="extra")])
    assert compare(fails(0, 0, 99, 50, label="missing", p_false=None), two_extra) == 0
    assert compare(fails(0, 0, 50, 50, p_false=None), two_extra) == 1


def test_a_step_that_gets_nearer_is_built_on_but_is_no_result(tmp_path):
    loop = run(tmp_path, rated(0.02, 0.9, 0.9), rated(0.1, 0.9, 0.9))
    assert outcomes(loop) == ["kept", "rolled_back", "rolled_back"]
    assert loop.trace.best == 0
    assert run(tmp_path, rated(0.02, 0.9, 0.9), rated(0.1, 0.9, 0.9), rated(0.9, 0.9, 0.9)).trace.best == 2


def test_a_half_way_step_that_leads_to_a_doubt_is_undone(tmp_path):
    unsure = rated(0.4, 0.9, 0.9)
    unsure.boxes = [Region(bbox=(300, 200, 350, 250), label="extra", span=SPANS[0])]
    loop = run(tmp_path, rated(0.02, 0.9, 0.9), unsure, rated(0.9, 0.9, 0.9))
    assert outcomes(loop) == ["rolled_back", "kept"]
    assert loop.trace.steps[2].parent == 0


def test_too_many_is_no_nearer_than_too_few(tmp_path):
    too_few = rated(0.01, 0.9, 0.9)
    too_few.boxes = [region.model_copy(update={"action": "add"}) for region in too_few.boxes]
    assert outcomes(run(tmp_path, too_few, rated(0.2, 0.9, 0.9))) == ["rolled_back"] * 3


def test_after_a_rollback_the_claims_are_tried_one_at_a_time(tmp_path):
    broken = rated(0.9, 0.9, 0.1)
    loop = run(tmp_path, rated(0.1, 0.1, 0.9), broken, broken, rated(0.1, 0.9, 0.9), rounds=3)
    edited = [[error.span for edit in step.edits for error in edit.errors] for step in loop.trace.steps[1:]]
    assert edited == [SPANS[:2], [SPANS[0]], [SPANS[1]]]
    assert loop.trace.best == 3


@pytest.mark.parametrize(
    ("verdict", "cause"),
    [
        (fails(10, 10, 90, 90, p_false=0.6), "only 60% sure"),
        (rated(0.3, 0.9, 0.9), "only 70% sure"),
        (fails(0, 0, 400, 300), "nearly the whole picture"),
        (Verdict(answer=False, boxes=[box(0, 0, 200, 300), box(200, 0, 400, 300)]), "nearly the whole picture"),
        (Verdict(answer=False, boxes=[box(20 * i, 9, 20 * i + 18, 60, label="text") for i in range(20)]), "20 boxes"),
        (Verdict(answer=False, boxes=[box(0, 0, 9 + 9 * i, 60, label="extra") for i in range(13)]), "13 deletions"),
    ],
)
def test_it_asks_before_acting_on_an_unsure_or_implausible_verdict(tmp_path, verdict, cause):
    trace = run(tmp_path, verdict, PASSES).trace
    assert (trace.ending, len(trace.steps)) == ("unsure", 1)
    assert cause in trace.message


def test_the_sure_errors_are_mended_before_it_asks_about_the_rest(tmp_path):
    trace = run(tmp_path, rated(0.05, 0.4, 0.9), rated(0.9, 0.4, 0.9)).trace
    assert [error.span for edit in trace.steps[1].edits for error in edit.errors] == [SPANS[0]]
    assert (trace.best, trace.ending) == (1, "unsure")
