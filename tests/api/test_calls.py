"""`verify`, `score` and `refine`, against a scripted server that looks at the pixels it is sent."""

import base64
import io
import json
import math
import multiprocessing
import pickle

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import redmark
from redmark.models.images import png_bytes
from tests.support.data import noise
from tests.support.scripted import completion

SERVED = "openai:qwen3-vl"
SPOON = {"bbox": [250, 250, 500, 500], "label": "extra", "note": "a <b>spoon</b>"}


def sent_image(body):
    url = body["messages"][0]["content"][-2]["image_url"]["url"]
    image = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert url.startswith(f"data:{Image.MIME[image.format]};")
    return image


def by_brightness(body):
    """p_false is one less the corner's brightness."""
    bright = min(max(sent_image(body).getpixel((0, 0))[0] / 255, 1e-6), 1 - 1e-6)
    word = "true" if bright > 0.5 else "false"
    rivals = [{"token": "true", "logprob": math.log(bright)}, {"token": "false", "logprob": math.log(1 - bright)}]
    tokens = [{"token": '{"answer":'}, {"token": word, "top_logprobs": rivals}]
    return completion(json.dumps({"answer": bright > 0.5, "errors": [] if bright > 0.5 else [SPOON]}), logprobs=tokens)


def grey(level, size=(80, 40)):
    return Image.new("RGB", size, (level,) * 3)


@pytest.fixture
def server(mock_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield mock_server(by_brightness)
    redmark.unload()  # the next test has another server


def test_a_verdict(server, tmp_path):
    verdict = redmark.verify(grey(51), " a cup <i>alone</i> ", verifier=SERVED)
    assert (verdict.answer, verdict.prompt) == (False, "a cup <i>alone</i>")
    assert (verdict.p_false, verdict.score) == pytest.approx((0.8, 0.2))
    assert [(box.bbox, box.action) for box in verdict.boxes] == [((20, 10, 40, 20), "delete")]
    assert pickle.loads(pickle.dumps(verdict)).image.tobytes() == grey(51).tobytes()
    assert json.loads(verdict.model_dump_json())["boxes"][0]["bbox"] == [20, 10, 40, 20]
    assert list(tmp_path.iterdir()) == []


def test_a_notebook_shows_the_picture_with_its_boxes(server):
    verdict = redmark.verify(grey(51, (2000, 1000)), "a cup <i>alone</i>", verifier=SERVED)
    shown = Image.open(io.BytesIO(verdict._repr_png_()))
    assert shown.size == (640, 320)
    assert shown.getpixel((240, 160)) == (220, 38, 38)  # the box's lower edge
    assert shown.getpixel((240, 130)) == (51, 51, 51)
    html = verdict._repr_html_()
    assert base64.b64encode(verdict._repr_png_()).decode() in html
    assert "&lt;i&gt;alone" in html
    assert "&lt;b&gt;spoon" in html


def turned(image, path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    image.rotate(180).save(path, exif=exif)
    return path


KINDS = {
    "path": lambda image: image.save("a.png") or "a.png",
    "a PNG named .jpg": lambda image: image.save("a.jpg", "PNG") or "a.jpg",
    "a turned file": lambda image: turned(image, "a.png"),
    "a turned PIL image": lambda image: Image.open(turned(image, "a.png")),
    "RGBA": lambda image: image.convert("RGBA"),
    "array": np.asarray,
    "float array": lambda image: np.asarray(image) / 255,
    "channels first": lambda image: np.asarray(image).transpose(2, 0, 1),
    "tensor": lambda image: torch.from_numpy(np.array(image)).permute(2, 0, 1),
    "tensor with a gradient": lambda image: (torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255).requires_grad_(),
    "half tensor, channels last": lambda image: (torch.from_numpy(np.array(image)) / 255).half(),
    "batch of one": lambda image: torch.from_numpy(np.array(image)).permute(2, 0, 1)[None],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_image_gives_the_same_pixels(server, kind):
    image = noise()
    verdict = redmark.verify(KINDS[kind](image), "a cup", verifier=SERVED)
    assert sent_image(server.requests[0]).tobytes() == image.tobytes()
    assert verdict.image.tobytes() == image.tobytes()


@pytest.mark.parametrize(
    ("image", "prompt", "cause"),
    [
        ("runs/nowhere.png", "a cup", "no image file runs/nowhere.png"),
        ("a long prompt " * 40, "cup.png", "The image comes first"),
        (Image.open(io.BytesIO(png_bytes(noise())[:2000])), "a cup", "damaged"),
        (torch.zeros(4, 8, 8), "a cup", "look like latents"),
        (__file__, "a cup", "is not an image"),
        (None, "a cup", "not a NoneType"),
        (torch.full((3, 8, 8), -1.0), "a cup", "runs from -1 to -1"),
        (np.full((8, 8, 3), 200.0), "a cup", "runs from 200"),
        (np.full((8, 8, 3), np.nan), "a cup", "runs from nan"),
        (np.zeros((8, 8, 3), np.int64), "a cup", "is int64"),
        (np.zeros((8, 8, 7), np.uint8), "a cup", r"is \(8, 8, 7\)"),
        (np.zeros((2, 8, 8, 3), np.uint8), "a cup", r"is \(2, 8, 8, 3\)"),
        (grey(0), " ", "Give the prompt"),
        (grey(0), ["a cup"], "Give the prompt"),
        (grey(0), "x" * 20_001, "limit of 20,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_model_is_asked(server, image, prompt, cause):
    with pytest.raises(redmark.RedmarkError, match=cause):
        redmark.verify(image, prompt, verifier=SERVED)
    assert server.requests == []


def test_scores_keep_the_order_of_their_images(server):
    levels = [(37 * index) % 250 + 1 for index in range(150)]
    images = (grey(level, (20 + level % 7, 20)) for level in levels)
    assert redmark.score(images, map(str, levels), verifier=SERVED) == pytest.approx([level / 255 for level in levels])
    batch = torch.tensor([0.2, 0.8]).view(2, 1, 1, 1).expand(2, 3, 16, 16)
    assert redmark.score(batch, "a cup", verifier=SERVED) == pytest.approx([0.2, 0.8])
    assert redmark.score(grey(51), ["a", "b", "c"], verifier=SERVED) == pytest.approx([0.2] * 3)
    assert redmark.score([], [], verifier="never/loaded") == []
    with pytest.raises(redmark.RedmarkError, match="2 images and 1 prompts"):
        redmark.score(batch, ["a cup"], verifier=SERVED)
    with pytest.raises(redmark.RedmarkError, match="Image 1 was not scored: There is no image file"):
        redmark.score([grey(1), "nowhere.png"], "a cup", verifier=SERVED)


def test_a_generator_may_reuse_its_file_or_its_buffer(server):
    levels = range(10, 250, 3)
    buffer = np.zeros((8, 8, 3), np.uint8)

    def reused():
        for level in levels:
            if level % 2:
                buffer[:] = level
                yield buffer
            else:
                grey(level).save("same.png")
                with Image.open("same.png") as opened:
                    yield opened if level % 4 else "same.png"

    assert redmark.score(reused(), "a cup", verifier=SERVED) == pytest.approx([level / 255 for level in levels])
    with pytest.raises(redmark.RedmarkError, match="more images than the 2 prompts"):
        redmark.score(reused(), ["a", "b"], verifier=SERVED)
    with pytest.raises(redmark.RedmarkError, match="1 images and 2 prompts"):
        redmark.score(iter([buffer]), ["a", "b"], verifier=SERVED)


def test_a_float_pil_image_keeps_its_brightness(server):
    assert redmark.score(Image.new("F", (8, 8), 0.8), "a cup", verifier=SERVED) == pytest.approx([0.8])


def test_an_outage_is_an_error_and_a_reply_with_no_verdict_is_no_score(server):
    server.respond = lambda body: completion("It is hard to say.")
    assert math.isnan(redmark.score([grey(1)], ["a cup"], verifier=SERVED)[0])
    assert redmark.verify(grey(1), "a cup", verifier=SERVED).answer is None
    cut = by_brightness(server.requests[0])
    cut["choices"][0]["finish_reason"] = "length"
    server.respond = lambda body: cut
    assert math.isnan(redmark.score([grey(1)], ["a cup"], verifier=SERVED)[0])
    server.respond = lambda body: (422, {"error": {"message": "no thanks"}})
    for call in (redmark.verify, redmark.score, redmark.refine):
        with pytest.raises(redmark.RedmarkError, match="no thanks"):
            call(grey(1), "a cup", verifier=SERVED)


def test_a_forked_process_can_score(server):
    assert redmark.score(grey(51), "a cup", verifier=SERVED) == pytest.approx([0.2])
    context = multiprocessing.get_context("fork")
    scores = context.SimpleQueue()
    child = context.Process(target=lambda: scores.put(redmark.score(grey(102), "a cup", verifier=SERVED)), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
    assert scores.get() == pytest.approx([0.4])


def test_refine(server, tmp_path):
    white = io.BytesIO()
    grey(255).save(white, "PNG")
    painted = {"created": 0, "data": [{"b64_json": base64.b64encode(white.getvalue()).decode()}]}
    verdicts = iter([{"answer": False, "errors": [SPOON]}, {"answer": True}])
    server.respond = lambda body: painted if "raw" in body else completion(json.dumps(next(verdicts)))
    image = noise((400, 400))
    result = redmark.refine(image, "a cup", rounds=3, verifier=SERVED, generator="openai:gpt-image-1")
    assert (result.passed, result.best, result.ending) == (True, 1, "passed")
    assert [(step.outcome, step.verdict.answer) for step in result.steps] == [("start", False), ("kept", True)]
    changed = (np.asarray(result.image) != np.asarray(image)).any(-1)
    assert changed.sum() == changed[94:206, 94:206].sum() > 0
    assert result._repr_html_().count("<img") == 2
    assert list(tmp_path.iterdir()) == []
    result.save("out")
    assert Image.open("out/final.png").tobytes() == result.image.tobytes()
    with pytest.raises(redmark.RedmarkError, match="rounds"):
        redmark.refine(image, "a cup", rounds=-1)


def test_every_public_name_resolves():
    assert redmark.__version__[0].isdigit()
    assert sorted(redmark._HOMES) == redmark.__all__ == dir(redmark)
    assert all(getattr(redmark, name).__name__ == name for name in redmark.__all__)
