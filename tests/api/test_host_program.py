"""The API runs inside somebody else's program, with real models."""

import socketserver
import subprocess
import sys
import threading
from functools import partial

import pytest
from PIL import Image

import redmark
from redmark.assets import ASSETS
from redmark.models.progress import Progress
from tests.support import servers, tiny_vlms
from tests.support.data import noise

# The libraries are imported first, since what importing them does is their own affair.
WATCHFUL_HOST = """
import atexit, gc, logging, os, random, signal, sys, warnings
import cv2, huggingface_hub.constants, numpy, PIL.Image, textblob, timm, torch, torchvision, transformers
from transformers import AutoProcessor, DetrForObjectDetection, Idefics3ForConditionalGeneration
from transformers import OwlViTForObjectDetection, OwlViTProcessor, Sam2Model, Sam2Processor

def state():
    return {
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "hub": huggingface_hub.constants.HF_HUB_OFFLINE,
        "logging": (logging.root.level, list(logging.root.handlers), transformers.logging.get_verbosity()),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "process": (os.getcwd(), os.nice(0), list(sys.path), gc.get_threshold(), sys.getswitchinterval()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "pillow": PIL.Image.MAX_IMAGE_PIXELS,
    }

before = state()
import redmark
with torch.autocast("cpu", torch.float16):
    assert redmark.verify(sys.argv[1], "a cup of hot espresso, with no spoon").answer is False
    assert redmark.refine(sys.argv[1], "a cup, with no spoon", rounds=1).passed
with redmark.open(sys.argv[2], create=True) as workspace:
    workspace.add(sys.argv[1], prompt="a cup")
    assert workspace.verify("base").passed == 1
changed = [name for name, value in state().items() if value != before[name]]
assert not changed, changed
"""


class DeadHub(socketserver.StreamRequestHandler):
    """Notes what is asked for, and hangs up."""

    def handle(self):
        self.server.asked_for.append(self.rfile.readline().split()[1])


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    ran = subprocess.run(command, env=servers.environment(**environment), capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr[-3000:]
    return ran.stdout


def test_importing_loads_no_library():
    loaded = python("import sys; before = set(sys.modules); import redmark; print(*set(sys.modules) - before)").split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"redmark"}
    loaded = python("import sys, redmark; redmark.verify, redmark.open; print(*sys.modules)").split()
    assert not {"torch", "gradio", "transformers"} & set(loaded)


@pytest.mark.slow
def test_using_it_with_no_network_changes_no_global_state(cpu_models, tmp_path):
    from redmark.models.claims.detector import OPEN_DETECTOR, load_detector
    from redmark.models.vlm import SMALL_VLM

    load_detector(OPEN_DETECTOR)
    for load in (cpu_models.verifier, cpu_models.generator, partial(cpu_models.chat, SMALL_VLM)):
        load(Progress())  # into the cache
    with socketserver.TCPServer(("127.0.0.1", 0), DeadHub) as hub:
        hub.asked_for = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        photo = ASSETS / "examples" / "coffee.jpg"
        python(WATCHFUL_HOST, photo, tmp_path / "workspace", HF_ENDPOINT=f"http://127.0.0.1:{hub.server_address[1]}")
        hub.shutdown()
    assert b"/" in hub.asked_for
    assert [path for path in hub.asked_for if b"/resolve/" in path] == []  # each would be retried for half a minute


@pytest.mark.slow
def test_models_stay_loaded_and_files_of_one_name_share_no_features(tmp_path, monkeypatch):
    from redmark.models.vlm import local

    loads = []
    monkeypatch.setattr(
        local, "load_processor", lambda checkpoint, load=local.load_processor: loads.append(1) or load(checkpoint)
    )
    models = [tiny_vlms.save("qwen3_vl", tmp_path / name) for name in ("one", "two")]
    options = redmark.VerifierOptions(verdict_first=True, max_tokens=12)

    def reply(image, model=models[0]):
        return redmark.verify(image, "a cup", verifier=model, options=options).raw

    by_file = []
    images = [Image.new("RGB", (64, 64), colour) for colour in ("red", "green", "blue")]
    for image, folder in zip(images, ("a", "b", "a"), strict=True):  # the last overwrites the first
        (tmp_path / folder).mkdir(exist_ok=True)
        image.save(tmp_path / folder / "0.png")
        by_file.append(reply(tmp_path / folder / "0.png"))
        reply(noise(), models[1])
    assert len(loads) == 2
    assert len(set(by_file)) == 3
    redmark.unload()
    assert [reply(image) for image in images] == by_file
    assert len(loads) == 3
    redmark.unload()
