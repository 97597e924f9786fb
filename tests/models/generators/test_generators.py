import base64
import functools
import io
from email import message_from_bytes

import numpy as np
import pytest
from PIL import Image, ImageDraw

from redmark.models.errors import Stopped
from redmark.models.generators import load_generator
from redmark.models.generators.instructions import description, instruction
from redmark.models.generators.retouch.patch_fill import fill
from redmark.models.images import png_bytes
from redmark.models.progress import Progress
from redmark.models.verdict import DEFAULT_LABELS, Judgement, Region
from tests.support import tiny_pipelines
from tests.support.data import noise
from tests.support.loops import finish, new_loop
from tests.support.scripted import PASSES, ScriptedVerifier, fails

pytestmark = pytest.mark.slow

SPOON = fails(414, 633, 427, 640, note="there should be no spoon")
INSTRUCTED = {"klein", "kontext", "qwen-edit"}


def spied(generator, monkeypatch):
    """The arguments of each call that the pipeline gets."""
    kind, calls = type(generator.pipeline), []
    original = kind.__call__

    @functools.wraps(original)
    def spy(self, **arguments):
        calls.append(arguments)
        return original(self, **arguments)

    monkeypatch.setattr(kind, "__call__", spy)
    return calls


@pytest.mark.parametrize("name", tiny_pipelines.PIPELINES)
def test_every_pipeline_repairs_a_corner_and_draws_from_a_prompt(tmp_path, monkeypatch, name):
    generator = load_generator(tiny_pipelines.save(name, tmp_path / name))
    generator.arguments["num_inference_steps"], generator.sides = 2, (128, 128)
    calls, image = spied(generator, monkeypatch), noise((427, 640))
    loop = new_loop(tmp_path, image, ScriptedVerifier(SPOON, PASSES), generator)
    result = finish(loop)
    assert loop.trace.passed, loop.trace.steps[-1].note
    changed = np.argwhere((np.asarray(result) != np.asarray(image)).any(-1))
    assert result.size == (427, 640)
    assert changed.min(0).tolist() == [627, 408]
    assert changed.max(0).tolist() == [639, 426]

    [call] = calls
    assert (
        ("Remove" in call["prompt"] and "spoon" in call["prompt"])
        if name in INSTRUCTED
        else "spoon" not in call["prompt"]
    )
    assert call["strength"] == 1
    assert call["image"].size == call["mask_image"].size == (128, 128)
    assert (call.get("negative_prompt") is not None) == (name == "qwen-edit")
    if name != "qwen-edit":  # which would spend another minute at its fixed size, on the path that "fill" covers
        assert generator.create("a cup", 0, Progress()).size == (128, 128)


def test_klein_is_seeded_takes_four_steps_and_stops_inside_a_call(tmp_path, monkeypatch):
    generator = load_generator(tiny_pipelines.save("klein", tmp_path / "klein"))
    assert [generator.working_size(size) for size in ((130, 130), (600, 450), (4000, 2000))] == [
        (512, 512),
        (608, 448),
        (1456, 720),
    ]
    generator.sides = (64, 64)
    first, again, other = (generator.create("a cup", seed, Progress()).tobytes() for seed in (1, 1, 2))
    assert first == again != other

    loop, steps = new_loop(tmp_path, noise((427, 640)), ScriptedVerifier(SPOON), generator), []
    loop.advance(2)

    def on_step(*_):
        steps.append((loop.progress.done, loop.progress.total))
        loop.progress.stopping = len(steps) == 2

    generator.pipeline.transformer.register_forward_hook(on_step)
    with pytest.raises(Stopped):
        loop.advance()
    assert steps == [(0, 0), (1, 4)]
    assert (loop.trace.stage, len(loop.trace.steps)) == ("regenerate", 1)


def test_a_safety_flag_fails_the_step(tmp_path, monkeypatch):
    generator = load_generator(tiny_pipelines.save("sd", tmp_path / "sd"))
    generator.arguments["num_inference_steps"] = 1
    monkeypatch.setattr(generator.pipeline, "run_safety_checker", lambda image, *_: (image, [True]))
    loop = new_loop(tmp_path, noise((427, 640)), ScriptedVerifier(SPOON), generator, rounds=1)
    assert finish(loop).tobytes() == noise((427, 640)).tobytes()
    assert "safety checker" in loop.trace.message


@pytest.mark.parametrize(
    ("fields", "described", "instructed"),
    [
        ({"action": "delete", "fix": "remove the spoon"}, "empty background", "Remove the object at the top left"),
        ({"label": "extra", "fix": "bare wood"}, "bare wood", "fill in bare wood"),
        ({"action": "add", "fix": "Add a red hat."}, "a red hat", "Add a red hat at the top left"),
        ({"action": "modify", "fix": "replace the cat with a dog"}, "a dog", "into a dog"),
        ({"action": "modify", "fix": "make the cup blue"}, "blue cup", "into blue cup"),
        ({"action": "modify", "fix": "make it a golden retriever"}, "a golden retriever", "into a golden retriever"),
        ({"action": "modify", "fix": "Make the sign say OPEN"}, "Make the sign say OPEN", "Make the sign say OPEN, at"),
        ({"action": "modify", "fix": "No Entry"}, "No Entry", "into No Entry"),
        ({"action": "modify"}, "the prompt", 'to match "the prompt"'),
    ],
)
def test_each_kind_of_model_gets_its_own_words(fields, described, instructed):
    errors = Judgement(boxes=[Region(bbox=(0, 0, 10, 10), **fields)]).with_actions(DEFAULT_LABELS).boxes
    assert description(errors, "the prompt").startswith(described)
    assert instructed in instruction(errors, (100, 100), "the prompt", "")


def test_an_image_edit_endpoint(tmp_path, mock_server):
    server = mock_server(
        lambda body: {"created": 0, "data": [{"b64_json": base64.b64encode(png_bytes(noise((512, 512), 5))).decode()}]}
    )
    loop = new_loop(
        tmp_path, None, ScriptedVerifier(fails(200, 200, 260, 260), PASSES), load_generator("openai:gpt-image-1")
    )
    assert finish(loop).size == (512, 512)
    assert loop.trace.best == 1
    created, edited = server.requests
    form = message_from_bytes(f"content-type: {edited['type']}\r\n\r\n".encode() + edited["raw"]).get_payload()
    parts = {part.get_param("name", header="content-disposition"): part.get_payload(decode=True) for part in form}
    alpha = Image.open(io.BytesIO(parts["mask"])).getchannel("A")
    assert created["prompt"] == "a cup, with no spoon"
    assert parts["size"] == b"1024x1024"
    assert (alpha.getpixel((512, 512)), alpha.getpixel((5, 5))) == (0, 255)


def test_the_fill_continues_a_texture_that_diffusion_would_smear():
    stripes = np.repeat(np.tile(np.repeat(np.array([40, 200], np.uint8), 8), (160, 10))[..., None], 3, -1)
    hole = np.zeros((160, 160), bool)
    hole[60:100, 55:105] = True
    filled = fill(np.where(hole[..., None], np.uint8(255), stripes), hole, seed=0)
    assert np.array_equal(filled[~hole], stripes[~hole])
    assert np.abs(filled.astype(int) - stripes)[hole].mean() < 10
    assert fill(stripes[:9, :9], np.ones((9, 9), bool), 0).shape == (9, 9, 3)  # with nothing to copy from


def test_retouch_changes_the_object_and_not_its_whole_box(tmp_path, cpu_models):
    image = Image.new("RGB", (300, 200), (225, 225, 215))
    ImageDraw.Draw(image).ellipse((100, 50, 200, 150), (200, 30, 30))
    ImageDraw.Draw(image).rectangle((98, 48, 102, 52), (0, 0, 0))  # in the box's corner, and no part of the disc
    retouch = cpu_models.generator(Progress())
    removed = finish(new_loop(tmp_path, image, ScriptedVerifier(fails(100, 50, 200, 150), PASSES), retouch))
    assert np.abs(np.subtract(removed.getpixel((150, 100)), (225, 225, 215))).max() < 8
    assert removed.getpixel((101, 51)) == (0, 0, 0)
    painted = finish(
        new_loop(
            tmp_path,
            image,
            ScriptedVerifier(fails(100, 50, 200, 150, label="attribute", fix="a blue disc"), PASSES),
            retouch,
        )
    )
    red, _, blue = painted.getpixel((150, 100))
    assert blue > 150 > 80 > red
    assert painted.getpixel((104, 146)) == (225, 225, 215)

    loop = new_loop(tmp_path, image, ScriptedVerifier(fails(10, 10, 50, 50, label="missing", fix="a dog")), retouch)
    assert finish(loop).tobytes() == image.tobytes()
    assert "cannot add a dog" in loop.trace.message
