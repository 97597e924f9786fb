import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from redmark.assets import ASSETS
from redmark.models.claims.detector import Detection
from redmark.models.claims.lexicon import COMMON_LABELS
from redmark.models.claims.reading import read_prompt
from redmark.models.claims.scene import Scene
from redmark.models.generators import can_mend
from redmark.models.generators.retouch.aiming import Aimer
from redmark.models.generators.retouch.patch_fill import fill
from redmark.models.generators.retouch.wishes import Refusal, read_instruction, wish_of
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import DEFAULT_LABELS, Box, Judgement, Region
from tests.support.data import noise
from tests.support.loops import finish, new_loop
from tests.support.scripted import PASSES, ScriptedVerifier, fails

PROMPT = "a cat to the left of a red dog"
SIZE = (400, 300)


def error(corners=(0, 0, 10, 10), **fields):
    return Judgement(boxes=[Region(bbox=corners, **fields)]).with_actions(DEFAULT_LABELS).boxes[0]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"label": "extra"}, "remove"),
        ({"label": "artifact"}, "remove"),  # as a newly drawn box is labelled
        ({"label": "artifact", "fix": "blue"}, "recolour blue"),
        ({"label": "attribute", "span": (23, 30)}, "recolour red"),
        ({"label": "count", "action": "add", "fix": "another cat"}, "copy"),
        ({"label": "position"}, "move left"),
        ({"label": "position", "fix": "a red dog above a cat"}, "move above"),
        ({"fix": "Move it to the right."}, "move right"),
        ({"label": "wrong_object", "fix": "a red dog"}, "cannot turn this into a red dog"),
        ({"label": "anatomy"}, "set its action to delete"),
    ],
)
def test_what_an_error_asks_for(fields, expected):
    try:
        wish = wish_of(error(**fields), PROMPT)
    except Refusal as refusal:
        said = str(refusal)
    else:
        said = f"{wish.operation} {wish.colour or (wish.demand and wish.demand.side)}"
    assert expected in said


@pytest.mark.parametrize("line", ["Don't remove it", "add a red hat", "make it sparkle", ""])
def test_an_instruction_that_it_cannot_follow_is_refused(line):
    with pytest.raises(Refusal, match="cannot follow"):
        read_instruction(line)


def aimer(prompt, attempt=0, **boxes):
    detections = [Detection(label, 4.0, box) for label, box in boxes.items()]
    scene = Scene(Picture.of(Image.new("RGB", SIZE, "grey")), COMMON_LABELS, lambda: detections, lambda _: [])
    return Aimer(scene, read_prompt(prompt), attempt)


def boxes_between(low, high):
    return st.builds(
        lambda x, y, width, height: Box(x, y, x + width, y + height),
        st.integers(low, high - 60),
        st.integers(0, 200),
        st.integers(5, 60),
        st.integers(5, 100),
    )


@given(boxes_between(200, 400), boxes_between(0, 200), st.integers(0, 2))
def test_a_move_ends_on_the_wanted_side_and_inside_the_picture(cat, dog, attempt):
    prompt = "a cat to the left of a dog"
    wrong = error(Box.around([cat, dog]), label="position")
    targets = aimer(prompt, attempt, cat=cat, dog=dog).targets(wrong, wish_of(wrong, prompt))
    places = {cat: cat, dog: dog} | {target.source: target.bbox for target in targets}
    assert places[cat].centre[0] < places[dog].centre[0]
    assert Box.around([*places.values(), Box.whole(SIZE)]) == Box.whole(SIZE)


def test_copies_get_places_of_their_own_unless_a_person_gave_one():
    cat, dog = Box(150, 150, 210, 250), Box(220, 150, 300, 250)
    placer = aimer("three cats", cat=cat, dog=dog)
    guess = error(action="add", fix="a cat", label="count", suggested=True)
    [first], [second] = (placer.targets(guess, wish_of(guess, "")) for _ in range(2))
    assert first.source == second.source == cat
    assert not any(first.bbox.overlap(other) for other in (cat, dog, second.bbox))
    placed = error((10, 10, 70, 60), action="add", fix="a cat")
    assert placer.targets(placed, wish_of(placed, ""))[0].bbox == (25, 10, 55, 60)
    horse = error(action="add", fix="a horse")
    with pytest.raises(Refusal, match="none to copy"):
        placer.targets(horse, wish_of(horse, ""))


def test_the_fill_copies_nothing_from_a_neighbour():
    pixels = np.asarray(noise((120, 120))) // 4
    neighbour, hole = np.zeros((2, 120, 120), bool)
    neighbour[40:80, 10:45] = True
    hole[40:80, 50:80] = True
    pixels = np.where(neighbour[..., None], np.uint8(255), pixels)
    assert fill(pixels, hole, 0, unusable=neighbour)[hole].max() < 110


@pytest.mark.slow
def test_a_move_takes_the_object_and_leaves_background(tmp_path, cpu_models):
    image = Image.new("RGB", SIZE, (225, 225, 215))
    ImageDraw.Draw(image).ellipse((270, 110, 350, 190), (200, 30, 30))
    verifier = ScriptedVerifier(fails(270, 110, 350, 190, label="position", fix="move it left"), PASSES)
    result = np.asarray(finish(new_loop(tmp_path, image, verifier, cpu_models.generator(Progress()))))
    rows, columns = np.nonzero(result[..., 1] < 100)
    assert columns.max() < 200
    assert len(rows) == pytest.approx(np.pi * 40**2, rel=0.1)


@pytest.mark.slow
def test_every_example_that_is_offered_is_repaired_and_none_that_matches_is_altered(tmp_path, cpu_models):
    models = cpu_models.verifier(Progress()), cpu_models.generator(Progress())
    repaired = []
    for row in map(json.loads, (ASSETS / "examples/items.jsonl").read_text().splitlines()):
        prediction = Judgement.model_validate(row["predictions"][0])
        if prediction.answer or can_mend("retouch", prediction.boxes, row["prompt"]):
            loop = new_loop(tmp_path, Image.open(ASSETS / "examples" / row["image"]), *models, row["prompt"])
            finish(loop)
            assert loop.trace.passed, row["id"]
            assert (loop.trace.best == 0) == prediction.answer
            repaired += [row["id"]] * (not prediction.answer)
    assert repaired == ["no-spoon", "blue-cup", "two-people", "spoon-left"]
