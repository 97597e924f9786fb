import random
import re
from collections import Counter

import numpy as np
import pytest

from redmark.models.colours import COLOURS
from redmark.models.synth.shapes import draw_scene
from redmark.models.training.rewards import format_reward, grounding_reward, joint_reward, judge_reward
from redmark.models.training.rows import rl_mix
from redmark.models.training.settings import Example
from redmark.models.verdict import Judgement, Verdict
from tests.support.data import box

A, JUST, SHORT, B = (0, 0, 100, 100), (0, 0, 100, 60), (0, 0, 100, 59), (200, 200, 300, 300)


def reply(answer, *corners, **more):
    return Verdict(answer=answer, boxes=[box(*one) for one in corners], **more)


def test_one_box_gives_the_papers_value_and_spraying_does_not_pay():
    truth = reply(False, A)
    assert [grounding_reward(reply(False, one), truth) for one in (A, JUST, SHORT, B)] == [1, 1, 0, 0]
    assert grounding_reward(reply(False, A, JUST, SHORT, B), truth) == 1 / 4
    assert [grounding_reward(reply(False, *found), reply(False, A, B)) for found in ([A], [B, A], [])] == [0.5, 1, 0]
    assert grounding_reward(reply(None, A, status="truncated"), truth) == 0
    assert grounding_reward(reply(False, SHORT), truth, "iou") == pytest.approx(0.59)
    assert [grounding_reward(reply(False, one), truth, "point") for one in ((49, 49, 51, 51), B)] == [1, 0]


def test_judge_joint_and_format():
    assert [judge_reward(reply(answer), reply(False, A)) for answer in (False, True, None)] == [1, 0, 0]
    assert [joint_reward(one, reply(False, A)) for one in (reply(False, A), reply(False, B), reply(True))] == [1, 0, 0]
    assert joint_reward(reply(True), reply(True)) == joint_reward(reply(False, B), reply(False)) == 1
    raws = [
        "<thinking>why</thinking>{}",
        "<thinking> </thinking>{}",
        "{}",
        "so <thinking>a</thinking>{}",
        "<thinking>a</thinking><thinking>b</thinking>{}",
    ]
    assert [format_reward(reply(True, raw=raw), thinking=True) for raw in raws] == [1, 0, 0, 0, 0]
    assert [format_reward(one, thinking=False) for one in (reply(True), reply(None, status="unparsed"))] == [1, 0]


def test_decoupled_rows_are_balanced_and_one_and_a_half_times_as_many():
    truths = [Judgement(answer=True)] * 6 + [Judgement(answer=False, boxes=[box(*A)])] * 2
    examples = [
        Example(item_pk=1, images=["x"], size=(9, 9), prompt="", question="", truth=truth, held_out=False)
        for truth in truths
    ]
    counts = {
        name: Counter((task, one.truth.answer) for task, one in rl_mix(examples, name))
        for name in ("decoupled", "joint", "judge-only")
    }
    assert counts["decoupled"] == {("judge", True): 6, ("judge", False): 6, ("grounding", False): 6}
    assert counts["joint"] == {("joint", True): 6, ("joint", False): 6}
    assert counts["judge-only"].total() == 12


def test_drawn_scenes_have_exact_truth_and_no_tell_in_the_prompt():
    scenes = [draw_scene(random.Random(seed), 96) for seed in range(400)]
    for image, prompt, error, explanation in scenes:
        assert explanation.count(":") == prompt.count("a ")
        assert explanation.count("not asked") == bool(error)
        shown = {name for name, colour in COLOURS.items() if (np.asarray(image) == colour.rgb).all(-1).any()} - {
            "white"
        }
        assert (shown == set(prompt.split()) & set(COLOURS)) == (error is None or error.label == "wrong_object")
        if error:
            inside = np.asarray(image.crop(error.bbox)) != image.getpixel((0, 0))
            assert inside.any((0, 2)).all()
            assert inside.any((1, 2)).mean() > 0.95
            assert error.fix in prompt
            place = f"{'Top' if error.bbox.y1 < 48 else 'Bottom'} {'left' if error.bbox.x1 < 48 else 'right'}"
            assert re.search(rf"{place}: a \w+ \w+, not asked", explanation)
    for words in (3, 7, 10):
        assert 0.35 < np.mean([error is None for _, prompt, error, _ in scenes if len(prompt.split()) == words]) < 0.65
