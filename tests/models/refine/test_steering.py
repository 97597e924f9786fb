"""A person's verdicts, words and choices outrank the models'."""

import pytest

from redmark.models.errors import Outage, RedmarkError
from redmark.models.refine import steering
from redmark.models.refine.trace import Trace
from redmark.models.verdict import Judgement, Verdict
from tests.support.data import box, noise
from tests.support.loops import finish, new_loop, seeded_noise
from tests.support.scripted import PASSES, ScriptedGenerator, ScriptedVerifier, fails

IMAGE = noise((400, 300))
HERE = (20, 20, 100, 100)
THERE = (250, 150, 330, 230)


def wrong(*corners, **more):
    return Judgement(answer=False, boxes=[box(*corners, **{"label": "extra", "action": "delete"} | more)])


def planned(tmp_path, *verdicts, generator=None, **settings):
    """A loop whose first plan has been given the words "mine"."""
    generator = generator or seeded_noise()
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(*verdicts), generator, **settings)
    loop.advance(2)
    steering.rewrite(loop.trace, loop.trace.plan[0].region, "mine")
    loop.trace = Trace.model_validate_json(loop.trace.model_dump_json())
    return loop, generator


def texts(generator):
    return [job.text for job in generator.jobs]


@pytest.mark.parametrize("correction", [wrong(40, 40, 120, 120), wrong(*THERE), Judgement(answer=False)])
def test_a_rewrite_follows_its_box_into_every_round(tmp_path, correction):
    loop, generator = planned(tmp_path, fails(*HERE), rounds=1 + len(correction.boxes))
    steering.correct(loop.trace, 0, correction)
    finish(loop)
    assert texts(generator) == ["mine"] * loop.trace.settings.rounds
    for step in loop.trace.steps[1:]:  # the verifier still boxes the old place
        assert [error.bbox for error in step.edits[0].errors] == correction.bboxes


def test_a_rewrite_is_not_used_for_another_error(tmp_path):
    loop, generator = planned(tmp_path, fails(*HERE, p_false=0.99), fails(*THERE, p_false=0.8), PASSES)
    finish(loop)
    assert [text == "mine" for text in texts(generator)] == [True, False]


@pytest.mark.parametrize(("error", "rounds_spent"), [(RedmarkError("refused"), 1), (Outage("down"), 0)])
def test_a_rewrite_outlives_a_failed_call_and_an_outage_spends_no_round(tmp_path, error, rounds_spent):
    def paint(job, progress):
        if len(generator.jobs) == 1:
            raise error
        return noise(job.crop.size, 3)

    loop, generator = planned(tmp_path, fails(*HERE), PASSES, generator=ScriptedGenerator(paint))
    if rounds_spent:
        loop.advance()
    else:
        with pytest.raises(Outage):
            loop.advance()
    assert loop.trace.spent == rounds_spent
    finish(loop)
    assert texts(generator) == ["mine", "mine"]


def test_a_later_fix_or_an_empty_field_ends_a_rewrite(tmp_path):
    loop, generator = planned(tmp_path, fails(*HERE, action="delete"), rounds=1)
    finish(loop)
    steering.correct(loop.trace, 0, wrong(*HERE, action="modify", fix="a plum"))
    finish(loop)
    assert "a plum" in texts(generator)[1]

    loop, generator = planned(tmp_path, fails(*HERE), PASSES)
    steering.rewrite(loop.trace, loop.trace.plan[0].region, " ")
    finish(loop)
    assert texts(generator)[0].startswith("Remove the object")
    with pytest.raises(ValueError, match="plan has changed"):
        steering.rewrite(loop.trace, HERE, "too late")


def test_a_box_that_a_person_deleted_is_not_edited_in_a_later_round(tmp_path):
    both = Verdict(answer=False, boxes=[box(*HERE, label="extra"), box(*THERE, label="extra")])
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(both, fails(*THERE, p_false=None)), seeded_noise())
    loop.advance()
    steering.correct(loop.trace, 0, wrong(*HERE))
    assert finish(loop).crop(THERE).tobytes() == IMAGE.crop(THERE).tobytes()
    assert (loop.trace.best, loop.trace.ending) == (1, "unsure")


def test_an_edit_against_the_verifiers_wishes_is_kept_and_not_undone(tmp_path):
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(fails(*THERE), PASSES), seeded_noise())
    steering.correct(loop.trace, 0, wrong(*HERE))
    finish(loop)
    assert (loop.trace.best, len(loop.trace.steps), loop.trace.ending) == (1, 2, "unsure")
    assert "Your edit is made" in loop.trace.message


def test_a_persons_edit_is_made_once_where_the_verifier_sees_another_error(tmp_path):
    generator = seeded_noise()
    loop = new_loop(tmp_path, IMAGE, ScriptedVerifier(fails(*THERE)), generator)
    steering.start_from_truth(loop.trace, wrong(*HERE, label="text", action="modify"))
    finish(loop)
    assert (len(generator.jobs), loop.trace.ending) == (1, "unsure")


def two_rounds(tmp_path):
    verifier = ScriptedVerifier(fails(*HERE, p_false=0.99), fails(*THERE, p_false=0.8), PASSES)
    loop = new_loop(tmp_path, IMAGE, verifier, seeded_noise())
    finish(loop)
    assert loop.trace.best == 2
    return loop


def test_an_accepted_image_stays_the_result_and_is_not_credited_to_the_verifier(tmp_path):
    loop = two_rounds(tmp_path)
    steering.correct(loop.trace, 1, Judgement(answer=True))
    steering.correct(loop.trace, 2, wrong(*HERE))
    finish(loop)
    assert (loop.trace.best, len(loop.trace.steps)) == (1, 4)
    assert "still the image that you chose" in loop.trace.message
    loop.trace.branch(1)
    finish(loop)
    assert loop.trace.message == "You accepted this image."


def test_a_pass_that_is_marked_wrong_is_the_result_no_more_and_any_step_can_be(tmp_path):
    loop = two_rounds(tmp_path)
    steering.correct(loop.trace, 2, wrong(*HERE))
    assert (loop.trace.best, loop.trace.passed) == (1, False)
    steering.choose(loop.trace, 0)
    assert finish(loop).tobytes() == IMAGE.tobytes()
    with pytest.raises(ValueError, match="no finished image"):
        steering.choose(loop.trace, 9)
