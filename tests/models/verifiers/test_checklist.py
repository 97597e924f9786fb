import json
import math
from functools import partial

import pytest
from PIL import Image, ImageDraw

from redmark.assets import ASSETS
from redmark.models.claims.checks import check
from redmark.models.claims.detector import Detection
from redmark.models.claims.doubting import doubt_about
from redmark.models.claims.lexicon import COMMON_LABELS
from redmark.models.claims.locating import Pointer
from redmark.models.claims.reading import read_prompt
from redmark.models.claims.scene import Scene
from redmark.models.claims.witness import NEUTRAL
from redmark.models.claims.witness import Testimony as Answers
from redmark.models.errors import RedmarkError
from redmark.models.images import load_image
from redmark.models.metrics import iou
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Box
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query
from redmark.models.verifiers.options import VerifierOptions
from tests.support.scripted import completion

LEFT, RIGHT = (10, 20, 110, 120), (180, 20, 260, 100)


def checked(prompt, *seen, vlm_sees=None):
    """The scene and its findings, with a VLM that says yes only to questions that name `vlm_sees`."""
    image = Image.new("RGB", (300, 200), "white")
    for _, corners, colour in seen:
        ImageDraw.Draw(image).ellipse(corners, colour)
    detections = [Detection(label, 5, Box(*corners)) for label, corners, _ in seen]
    scene = Scene(Picture.of(image), COMMON_LABELS, lambda: detections, lambda _: [])

    def hear(questions, box=None):
        yes = {question: 10 if vlm_sees and vlm_sees in question else 0 for question in questions}
        return Answers({question: {"yes": weight, "no": 0} for question, weight in yes.items()}, NEUTRAL)

    return scene, check(read_prompt(prompt), scene, hear)


def errors(prompt, *seen, **more):
    scene, findings = checked(prompt, *seen, **more)
    pointer = Pointer(scene, findings)
    return [region for finding in findings if finding.fails for region in pointer.fault(finding.demand).regions]


def boxed(prompt, *seen):
    return [(region.label, region.action, tuple(region.bbox)) for region in errors(prompt, *seen)]


def test_each_kind_of_claim_boxes_what_is_wrong():
    cars = [("car", LEFT, "red"), ("car", RIGHT, "green")]
    assert boxed("a red car and a green car", *cars) == boxed("two cars", *cars) == []
    assert boxed("one car", *cars) == [("count", "delete", RIGHT)]
    assert boxed("a red car and a blue car", *cars) == [("attribute", "modify", RIGHT)]
    assert boxed("no green cars", *cars) == [("extra", "delete", RIGHT)]
    assert boxed("a bus", *cars) == [("wrong_object", "modify", LEFT)]
    assert boxed("a green car left of a red car", *cars) == [("position", "modify", (10, 20, 260, 120))]
    [third] = errors("three cars", *cars)
    assert (third.label, third.action, third.span) == ("count", "add", (0, 10))
    assert not third.bbox.overlap(Box(*LEFT))
    assert len(set(boxed("four cars", *cars))) == 2


def test_a_missing_things_place_is_only_suggested():
    [missing] = errors("a cat")
    assert (missing.label, missing.action, missing.suggested) == ("missing", "add", True)
    assert not errors("a bus", ("car", LEFT, "red"))[0].suggested
    assert errors("a cat", vlm_sees="cat") == []


def test_cats_that_the_detector_calls_dogs_are_no_sure_error():
    _, findings = checked("two cats and no dogs", ("dog", LEFT, "grey"), ("dog", RIGHT, "grey"), vlm_sees="cat")
    assert not any(finding.fails for finding in findings)
    assert any(finding.is_disputed for finding in findings)


@pytest.mark.parametrize(
    ("prompt", "vlm_sees", "doubt"),
    [
        ("a car and no dogs", "dog", ""),
        ("one dog", "dog", ""),
        ("two cats and one dog", "dog", "mixing up"),  # one of those dogs is probably a cat
        ("a cat and no dogs", None, "mixing up"),
    ],
)
def test_a_deletion_is_doubted_where_the_detector_may_have_mistaken_the_thing(prompt, vlm_sees, doubt):
    scene, findings = checked(prompt, ("dog", LEFT, "grey"), ("dog", RIGHT, "grey"), vlm_sees=vlm_sees)
    pairs = [
        (one, error) for one in findings if one.fails for error in Pointer(scene, findings).fault(one.demand).regions
    ]
    finding, error = next(pair for pair in pairs if pair[1].action == "delete")

    def hear(questions, box=None, words=(), likeliest="dog"):
        return Answers({one: {word: 5 * (word == likeliest) for word in words} for one in questions}, NEUTRAL)

    said = doubt_about(finding, error, findings, scene, hear)
    assert doubt_about(finding, error, findings, scene, partial(hear, likeliest="wolf")).endswith(("a wolf", "and cat"))
    assert doubt in said if doubt else not said
    assert "disagree" in doubt_about(finding._replace(by_vlm=2.0), error, findings, scene, hear)
    assert "not sure" in doubt_about(
        finding._replace(odds=-0.5, by_detector=-0.7, by_vlm=0.0), error, findings, scene, hear
    )


def test_a_person_is_never_said_to_be_something_else():
    scene, [finding] = checked("no people", ("person", LEFT, "grey"), vlm_sees="person")
    [error] = Pointer(scene, [finding]).fault(finding.demand).regions
    assert doubt_about(finding, error, [finding], scene, lambda *_: pytest.fail("the VLM was asked")) == ""


def seen_closely(prompt, label, answers):
    """Two things that the detector calls `label`. `answers` gives the VLM's weights for a question and a box."""
    detections = [Detection(label, 5, Box(*corners)) for corners in (LEFT, RIGHT)]
    scene = Scene(Picture.of(Image.new("RGB", (300, 200), "teal")), COMMON_LABELS, lambda: detections, lambda _: [])

    def hear(questions, box=None):
        return Answers({question: answers(question, box and tuple(box)) for question in questions}, NEUTRAL)

    findings = check(read_prompt(prompt), scene, hear)
    return [Pointer(scene, findings).fault(finding.demand) for finding in findings if finding.fails]


def test_close_ups_tell_two_people_apart():
    def answers(question, box):
        return {"yes": 5 if box is None or ("clown" in question) == (box == LEFT) else -5, "no": 0}

    assert seen_closely("a clown on the left and a woman on the right", "person", answers) == []
    [fault] = seen_closely("a clown on the right and a woman on the left", "person", answers)
    assert fault.note == "the clown is to the left of the woman"


def test_close_ups_give_each_thing_its_own_colour():
    def answers(_, box):
        return {"white": 0} if box == RIGHT else {"red": 0}

    assert seen_closely("a red car and a white car", "car", answers) == []
    [fault] = seen_closely("a red car and a yellow car", "car", answers)
    assert fault.note == "the car is white, not yellow"
    assert [tuple(region.bbox) for region in fault.regions] == [RIGHT]


def test_a_reply_that_is_neither_yes_nor_no_is_a_failure():
    with pytest.raises(RedmarkError, match="neither yes nor no"):
        seen_closely("a turtle", "car", lambda *_: {})


@pytest.fixture(scope="module")
def coffee():
    return Picture.of(load_image(ASSETS / "examples" / "coffee.jpg"))


def test_the_real_checklist(cpu_models, coffee):
    verifier = cpu_models.verifier(Progress())
    prompts = ["a mug and a spoon", "a cup without spoons", "a steaming espresso", "a lighthouse in a storm"]
    verdicts = verifier.verify([Query(coffee, prompt) for prompt in prompts])
    assert [verdict.answer for verdict in verdicts] == [True, False, True, False]
    assert iou(verdicts[1].bboxes[0], Box(325, 65, 425, 328)) > 0.8
    assert "spoon" in verdicts[1].explanation
    assert [prompts[1][slice(*span)] for span in verdicts[1].wrong_words] == ["without spoons"]
    assert verdicts[0].score > verdicts[1].score
    assert "hat" not in verifier.detectors.main.labels  # listed, and never learnt

    [styled] = verifier.verify([Query(coffee, "(a mug and a spoon:1.2), 50mm, film grain <lora:x:0.8>")])
    assert (styled.answer, styled.score) == (True, verdicts[0].score)


@pytest.mark.slow
def test_an_open_vocabulary_detector(coffee):
    verifier = load_verifier("checklist", VerifierOptions(detector="google/owlvit-base-patch32"))
    absent, present = verifier.verify([Query(coffee, "no turtles"), Query(coffee, "no saucer")])
    assert (absent.answer, present.answer) == (True, False)
    assert iou(present.bboxes[0], Box(75, 70, 480, 390)) > 0.6
    assert not any(
        found.odds > 0 for found in verifier.detectors.main.detect(Picture.of(Image.new("RGB", (64, 64))), ["saucer"])
    )


@pytest.mark.slow
def test_an_endpoint_writes_claims_once_a_prompt_and_answers_them(mock_server, coffee):
    claims = [{"quote": "红色", "kind": "attribute", "thing": "saucer", "shows": "a red saucer"}]
    rivals = [{"token": "Yes", "logprob": math.log(0.9)}, {"token": "No", "logprob": math.log(0.1)}]

    def is_writing(body):
        return "An image generator was given" in json.dumps(body["messages"])

    def respond(body):
        if is_writing(body):
            return completion(json.dumps({"claims": claims}))
        return completion("Yes", logprobs=[{"token": "Yes", "top_logprobs": rivals}])

    server = mock_server(respond)
    verifier = load_verifier("openai:qwen3-vl", VerifierOptions(method="claims", write_claims=True))
    other = Picture.of(Image.new("RGB", (64, 64), "red"))
    for picture in (coffee, other):
        [verdict] = verifier.verify([Query(picture, "一个红色的碟子")])
        [claim] = verdict.claims
        assert (verdict.answer, claim.span, claim.holds) == (True, (2, 4), pytest.approx(0.75))
    assert sum(map(is_writing, server.requests)) == 1


def test_it_records_the_pixel_limit(cpu_models):
    for chosen, recorded in ((None, 1048576), (65536, 65536)):
        verifier = cpu_models.verifier(Progress(), options=VerifierOptions(max_pixels=chosen))
        assert verifier.settings["max_pixels"] == recorded
