import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from redmark.models.errors import RedmarkError
from redmark.models.refine import regions, steering
from redmark.models.refine.ranking import compare
from redmark.models.refine.trace import Trace
from redmark.models.targets import EditTarget
from redmark.models.verdict import Box, Judgement, Verdict
from tests.support.data import box, noise
from tests.support.loops import finish, new_loop, outcomes, seeded_noise
from tests.support.scripted import PASSES, ScriptedGenerator, ScriptedVerifier, fails

IMAGE = noise((427, 640))
BOX = (100, 100, 200, 180)


@st.composite
def scenes(draw):
    size = draw(st.tuples(st.integers(8, 300), st.integers(8, 300)))
    spans = [st.lists(st.floats(0, side), min_size=2, max_size=2, unique_by=int).map(sorted) for side in size]
    return size, draw(
        st.lists(
            st.builds(lambda xs, ys: EditTarget(bbox=(xs[0], ys[0], xs[1], ys[1])), *spans), min_size=1, max_size=4
        )
    )


@given(scenes(), st.floats(0, 1))
def test_regions_cover_their_boxes_never_overlap_and_bound_every_change(scene, context):
    size, errors = scene
    merged, image = regions.merge(errors, size), noise(size)
    assert sum(len(members) for _, members in merged) == len(errors)
    assert not any(a.overlap(b) for i, (a, _) in enumerate(merged) for b, _ in merged[:i])
    result, outside = image.copy(), np.ones(size[::-1], bool)
    for region, members in merged:
        window = regions.window_around(region, context, size)
        assert Box.around([region, *(member.bbox for member in members)]) == region
        assert Box.around([region, window]) == window
        assert Box.around([window, Box.whole(size)]) == Box.whole(size)
        regions.paste(result, noise((window.width, window.height), 9), region, window, 3)
        outside[region.y1 : region.y2, region.x1 : region.x2] = False
    assert np.array_equal(np.asarray(result)[outside], np.asarray(image)[outside])


def test_five_rounds_of_inversion_stay_inside_the_recorded_regions(tmp_path):
    verdicts = [
        fails(20 + 70 * i, 100 * i, 60 + 70 * i, 100 * i + 30, p_false=0.99 - 0.08 * i, label="text") for i in range(6)
    ]
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(*verdicts), ScriptedGenerator(), rounds=5)
    changed = (np.asarray(finish(loop)) != np.asarray(IMAGE)).any(-1)
    assert (loop.trace.ending, loop.trace.best) == ("budget", 5)
    for x1, y1, x2, y2 in (edit.region for step in loop.trace.steps for edit in step.edits):
        assert changed[y1:y2, x1:x2].any()
        changed[y1:y2, x1:x2] = False
    assert not changed.any()


def test_a_patch_of_another_size_lands_on_its_box(tmp_path):
    def paint(job, progress):
        marked = job.crop.copy()
        marked.paste("white", job.errors[0].bbox.pixels)
        return marked.resize((512, 512), Image.Resampling.NEAREST)

    grey = Image.new("RGB", (427, 640), (90, 90, 90))
    for corners in ((414, 633, 427, 640), (60, 200, 270, 290)):
        result = finish(new_loop(tmp_path, grey, ScriptedVerifier(fails(*corners), PASSES), ScriptedGenerator(paint)))
        assert result.size == grey.size
        assert result.convert("L").point(lambda v: 255 * (v > 172)).getbbox() == corners


def test_a_colour_cast_leaves_no_seam(tmp_path):
    grey = Image.new("RGB", (400, 300), (120, 120, 120))
    result = finish(
        new_loop(
            tmp_path,
            grey,
            ScriptedVerifier(fails(*BOX), PASSES),
            ScriptedGenerator(lambda job, _: job.crop.point(lambda v: v + 12)),
        )
    )
    assert np.abs(np.asarray(result, int) - 120).max() <= 2


def test_a_black_patch_fails_visibly(tmp_path):
    loop = new_loop(
        tmp_path, IMAGE, ScriptedVerifier(fails(*BOX)), ScriptedGenerator(lambda job, _: Image.new("RGB", (64, 64)))
    )
    assert finish(loop).tobytes() == IMAGE.tobytes()
    assert outcomes(loop) == ["failed"] * 3
    assert loop.trace.ending == "stall"
    assert "all-black" in loop.trace.message


def test_worse_steps_are_rolled_back_and_the_best_is_returned(tmp_path):
    script = [fails(*BOX, p_false=p, label="text") for p in (0.9, 0.6, 0.99)] + [
        Verdict(status="unparsed"),
        fails(*BOX, p_false=0.62, label="text"),
    ]
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(*script), seeded_noise())
    finish(loop)
    assert outcomes(loop) == ["kept", "rolled_back", "rolled_back", "kept"]
    assert (loop.trace.best, loop.trace.ending, loop.trace.passed) == (1, "stall", False)
    assert [step.parent for step in loop.trace.steps] == [None, 0, 1, 1, 1]


def test_the_verifier_chooses_among_candidates(tmp_path):
    loop = new_loop(
        tmp_path,
        IMAGE,
        ScriptedVerifier(fails(*BOX), fails(*BOX), PASSES, fails(*BOX)),
        seeded_noise(),
        candidates=3,
        seed=7,
    )
    finish(loop)
    assert outcomes(loop) == ["outvoted", "kept", "outvoted"]
    assert [step.seed for step in loop.trace.steps[1:]] == [
        7,
        8,
        9,
    ]


def test_a_cycle_stops_it_and_no_answer_edits_nothing(tmp_path):
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(fails(*BOX)), ScriptedGenerator(lambda job, _: job.crop))
    finish(loop)
    assert (loop.trace.ending, len(loop.trace.steps)) == ("cycle", 2)
    generator = ScriptedGenerator()
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(Verdict(status="truncated", boxes=[box(*BOX)])), generator)
    finish(loop)
    assert (loop.trace.ending, loop.trace.passed, generator.jobs) == ("no_answer", False, [])


def test_overlapping_boxes_merge_and_a_whole_error_edits_the_whole(tmp_path):
    three = Verdict(
        answer=False, p_false=0.9, boxes=[box(10, 10, 60, 60), box(50, 50, 90, 90), box(300, 300, 340, 340)]
    )
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(three, fails(p_false=0.6), PASSES), seeded_noise())
    finish(loop)
    boxed, whole = (step.edits for step in loop.trace.steps[1:])
    assert [(len(edit.errors), edit.region) for edit in boxed] == [(2, (4, 4, 96, 96)), (1, (294, 294, 346, 346))]
    assert [(edit.errors, edit.region) for edit in whole] == [([], (0, 0, 427, 640))]


def test_a_stored_trace_carries_on_at_every_stage_and_can_branch(tmp_path):
    loop, stages = new_loop(tmp_path, IMAGE, ScriptedVerifier(fails(*BOX), PASSES), seeded_noise()), []
    while loop.trace.stage != "done":
        stages.append(loop.trace.stage)
        loop.advance()
        loop.trace = Trace.model_validate_json(loop.trace.model_dump_json())
    assert stages == ["verify", "crop", "regenerate", "paste", "verify"]

    steering.correct(loop.trace, 1, Judgement(answer=False, boxes=[box(5, 5, 40, 40)]))
    assert not loop.trace.passed
    finish(loop)
    assert (loop.trace.best, loop.trace.steps[2].parent, loop.trace.passed) == (2, 1, True)
    with pytest.raises(ValueError, match="no finished image"):
        loop.trace.branch(9)


def test_more_errors_are_never_better_and_a_failed_verification_is_tried_again(tmp_path):
    one, two = (Verdict(answer=False, p_false=p, boxes=[box(*BOX)] * n) for n, p in ((1, 0.99), (2, 0.9)))
    assert [compare(two, one), compare(fails(p_false=0.999), one), compare(one, fails(p_false=0.99))] == [0, -1, 1]
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(Verdict.failure("503"), fails(*BOX), PASSES), seeded_noise())
    with pytest.raises(RedmarkError, match="503"):
        finish(loop)
    assert (loop.trace.stage, loop.trace.steps[0].verdict) == ("verify", None)
    finish(loop)
    steering.correct(loop.trace, 0, Judgement(answer=False, boxes=[box(5, 5, 40, 40)]))
    finish(loop)
    assert loop.trace.passed
    assert loop.trace.best == 2


def test_other_models_that_take_a_loop_over_plan_and_rate_for_themselves(tmp_path):
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(fails(*BOX, p_false=0.6, label="text")), seeded_noise(), rounds=1)
    loop.advance(2)
    sterner, painter = ScriptedVerifier(fails(*BOX, p_false=0.8), fails(*BOX, p_false=0.99)), seeded_noise()
    sterner.settings, painter.name, painter.wording = {"verifier": "sterner"}, "other", lambda *_: "its own words"
    loop.use(sterner, painter)
    finish(loop)
    assert [job.text for job in painter.jobs] == ["its own words"]
    assert loop.trace.best == 1
    assert {step.verifier for step in loop.trace.steps} == {"sterner"}
