import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from redmark.assets import ASSETS
from redmark.models.claims.detector import Detection
from redmark.models.claims.scene import Scene
from redmark.models.images import load_image
from redmark.models.metrics import iou
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Box
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query
from redmark.models.verifiers.options import VerifierOptions

VOCABULARY = Vocabulary([*common_labels(), "scissors", "toothbrush"])


def summary(prompt, vocabulary=VOCABULARY):
    """Such as "red car 1+; cup 0; cat left dog; …", where the dots stand for what is left to the VLM."""
    claims = read_claims(prompt, vocabulary)
    limit = lambda a: f"{a.least}+" if a.most is None else a.most if a.least == a.most else f"{a.least}-{a.most}"  # noqa: E731
    parts = [f"{amount.thing} {limit(amount)}" for amount in claims.amounts]
    parts += [f"{one.thing} {one.relation} {one.anchor or 'side'}" for one in claims.positions]
    return "; ".join(parts + ["…"] * claims.left_over)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("A picture with 2 giraffes in it", "giraffe 2"),
        ("There are three knives, but no forks or spoons.", "knife 3; fork 0; spoon 0"),
        ("at least three sheep and no more than two dogs", "sheep 3+; dog 0-2"),
        ("a pair of scissors and a couple of mugs", "scissors 1+; cup 2"),
        ("a fridge and not a single person", "refrigerator 1+; person 0"),
        ("the picture doesn't contain any dogs", "dog 0"),
        ("neither cats nor dogs", "cat 0; dog 0"),
        ("A bowl is present; the bottle is missing", "bowl 1+; bottle 0"),
        ("a dog, no cats, birds or horses", "dog 1+; cat 0; bird 0; horse 0"),
        ("no cats and a dog", "cat 0; dog 1+"),
        ("a red car and a blue bus, 4k, highly detailed", "red car 1+; blue bus 1+"),
        ("the car is red", "red car 1+"),
        ("an orange cat and two oranges", "orange cat 1+; orange 2"),
        ("a hot dog and a teddy bear", "hot dog 1+; teddy bear 1+"),
        ("a cat or a dog", "cat or dog 1+"),
        ("a cup with a spoon to its left", "cup 1+; spoon 1+; spoon left cup"),
        ("To the right of the dog is a cat", "dog 1+; cat 1+; cat right dog"),
        ("a cat on the left and a dog on the right", "cat 1+; dog 1+; cat left side; dog right side"),
        ("one bird above a boat", "bird 1; boat 1+; bird above boat"),
        ("the number of people is three", "person 3"),
        ("a black and white cat sleeping on a sofa", "cat 1+; couch 1+; …"),
        ("a cat and another cat", "cat 1+; cat 2+"),
        ("a cat and a dog, with the cat on the left", "cat 1+; dog 1+; cat left side"),
        ("the cat and the dog are black", "cat 1+; dog 1+; …"),
        ("a cat and a dog to the left of a car", "cat 1+; dog 1+; car 1+; dog left car; …"),
        ("a dog holding a cup to the right of a car", "dog 1+; cup 1+; car 1+; …"),
        ("two dogs with a ball each", "dog 2; sports ball 1+; …"),
        ("a two-door car and a 3 tier cake", "car 1+; cake 1+; …"),
        ("twenty-two cats, 2-3 dogs and two dozen donuts", "cat 1+; dog 1+; donut 1+; …"),
        ("a dozen donuts", "donut 12"),
        ("a table empty of cups, the cat removed", "dining table 1+; cup 0; cat 0"),
        ("a cat missing from the sofa", "…"),
        ("two women", "person 2+; …"),
        ("a black man", "man 1+; …"),
        ("a cat that is not left of a dog", "cat 1+; …"),
        ("no cat on the sofa", "…"),
        ("a cloud shaped like a dog", "…"),
        ('a sign that says "no dogs"', "…"),
        ("一只猫", "…"),
        ("a photo", "…"),
    ],
)
def test_claims(prompt, expected):
    assert summary(prompt) == expected


def test_an_open_vocabulary_takes_any_noun():
    assert summary("two turtles, without any boxes", Vocabulary(common_labels(), is_open=True)) == "turtle 2; box 0"


_WORDS = [
    "a",
    "the",
    "no",
    "not",
    "or",
    "and",
    ",",
    ".",
    "with",
    "without",
    "two",
    "0",
    "red",
    "is",
    "cat",
    "dogs",
    "left",
    "of",
    "on",
    "to",
    "its",
    "above",
    "missing",
    "@left",
    "least",
    "neither",
    "nor",
    "'s",
]


@given(st.lists(st.sampled_from(_WORDS), max_size=12), st.booleans())
def test_an_unknown_word_is_always_left_to_the_vlm(words, is_open):
    read_claims(" ".join(words), Vocabulary(common_labels(), is_open=is_open))
    assert read_claims(" ".join([*words, "zorbling"]), VOCABULARY).left_over


def findings(prompt, *seen, second_opinion=-5):
    image = Image.new("RGB", (300, 200), "white")
    for _, corners, colour in seen:
        ImageDraw.Draw(image).ellipse(corners, colour)
    scene = Scene(Picture.of(image), [Detection(label, 5, Box(*corners)) for label, corners, _ in seen])
    found = Checker(scene, read_claims(prompt, VOCABULARY), lambda _: second_opinion).findings()
    return [
        (region.label, region.action, tuple(region.bbox)) for one in found if one.holds < 0.5 for region in one.regions
    ]


LEFT, RIGHT = (10, 20, 110, 120), (180, 20, 260, 100)


def test_each_kind_of_claim_boxes_what_is_wrong():
    cars = [("car", LEFT, "red"), ("car", RIGHT, "green")]
    assert findings("a red car and a green car", *cars) == findings("two cars", *cars) == []
    assert findings("one car", *cars) == [("count", "delete", RIGHT)]
    assert findings("a red car and a blue car", *cars) == [("attribute", "modify", RIGHT)]
    assert findings("no green cars", *cars) == [("extra", "delete", RIGHT)]
    assert findings("a bus", *cars) == [("wrong_object", "modify", LEFT)]
    assert findings("a green car left of a red car", *cars) == [("position", "modify", (10, 20, 260, 120))]
    [(label, action, place)] = findings("three cars", *cars)
    assert (label, action) == ("count", "add")
    assert not Box(*place).overlap(Box(*LEFT))
    assert findings("a cat")[0][:2] == ("missing", "add")
    assert findings("a cat", second_opinion=5) == []


@pytest.fixture(scope="module")
def coffee():
    return Picture.of(load_image(ASSETS / "examples" / "coffee.jpg"))


def test_the_real_checklist(cpu_models, coffee, monkeypatch):
    verifier = cpu_models.verifier(Progress())
    prompts = ["a mug and a spoon", "a cup without spoons", "a steaming espresso", "a lighthouse in a storm"]
    verdicts = verifier.verify([Query(coffee, prompt) for prompt in prompts])
    assert [verdict.answer for verdict in verdicts] == [True, False, True, False]
    assert iou(verdicts[1].bboxes[0], Box(325, 65, 425, 328)) > 0.8
    assert "spoon" in verdicts[1].explanation
    assert "hat" not in verifier.detector.vocabulary.labels  # listed, and never learnt

    monkeypatch.setattr(verifier.vlm, "odds", lambda *_: 0.1)
    assert verifier.verify([Query(coffee, "a cup made in 1923")])[0].status == "unsure"


@pytest.mark.slow
def test_an_open_vocabulary_detector(coffee):
    verifier = load_verifier("checklist", VerifierOptions(detector="google/owlvit-base-patch32"))
    absent, present = verifier.verify([Query(coffee, "no turtles"), Query(coffee, "no saucer")])
    assert (absent.answer, present.answer) == (True, False)
    assert iou(present.bboxes[0], Box(75, 70, 480, 390)) > 0.6


def test_it_records_the_pixel_limit(cpu_models):
    for chosen, recorded in ((None, 1048576), (65536, 65536)):
        verifier = cpu_models.verifier(Progress(), options=VerifierOptions(max_pixels=chosen))
        assert verifier.settings["max_pixels"] == recorded
