import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import fmean
from zlib import crc32

import pytest
import skimage.data
from PIL import Image

from redmark.models.errors import Stopped
from redmark.models.progress import Progress
from redmark.models.training.settings import TrainingSettings
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.studio.workflows import synthesis, training
from tests.support import servers, tiny_vlms
from tests.support.data import Annotator, fill, items, said

pytestmark = pytest.mark.slow
SHORT = 'task = "$prompt"\njudge = "$task"\nverdict = "$task"\ngrounding = "Where? $task"'


@pytest.fixture
def start(tmp_path):
    (tmp_path / "short.toml").write_text(SHORT)
    model = tiny_vlms.save("qwen3_vl", tmp_path / "start", text={"initializer_range": 0.05})
    return ["--model", model, "--wording", "short.toml"]


def curve(folder, name):
    return [step[name] for step in training.read_metrics(Path(folder)) if name in step]


def test_sft_teaches_the_format_and_rl_then_raises_the_reward(workspace, redmark, start, tmp_path):
    for i in range(25):  # too alike to tell apart
        picture = Image.new("RGB", (64, 64), "grey")
        picture.putpixel((i, 0), (129, 128, 128))
        picture.save(tmp_path / f"{i}.png")
    fill(
        workspace,
        [{"image": str(tmp_path / f"{i}.png"), "prompt": "x", "annotations": [said(i % 2 == 0)]} for i in range(24)],
        (64, 64),
    )
    sft = redmark(
        "train",
        "sft",
        *start,
        "--out",
        "sft",
        "--full",
        "--steps",
        100,
        "--learning-rate",
        1e-2,
        "--val",
        0.25,
        "--max-tokens",
        30,
        "--compare",
        "--json",
    ).json
    losses = curve("sft", "loss")
    assert losses[-1] < losses[0] / 10
    assert sft["before"]["no_answer"] == sft["held_out"] == sft["after"]["n"] > 0 == sft["after"]["no_answer"]
    redmark("verify", "--run", "all", "--verifier", "sft", "--max-tokens", 30)
    assert (
        redmark("evaluate", "--run", "all", "--json").json.items()
        >= {"n": sft["held_out"], "trained": sft["trained_on"]}.items()
    )

    # SFT left it tossing a coin. Now only one verdict is rewarded.
    redmark("archive", "--search", "x")
    fill(
        workspace,
        [{"id": "new", "image": str(tmp_path / "24.png"), "prompt": "x", "annotations": [said(False)]}],
        (64, 64),
    )
    redmark(
        "train",
        "rl",
        "--model",
        "sft",
        "--out",
        "rl",
        "--full",
        "--steps",
        45,
        "--learning-rate",
        6e-4,
        "--val",
        0,
        "--batch-size",
        32,
        "--max-tokens",
        30,
        "--objective",
        "judge-only",
    )
    rewards = curve("rl", "judge")
    assert fmean(rewards[-10:]) > fmean(rewards[:5]) + 0.15
    assert max(curve("rl", "groups_with_advantage")) == 1
    card = json.loads(Path("rl/redmark.json").read_text())
    assert card["wording"]["task"] == "$prompt"
    assert len(card["training_images"]) == sft["trained_on"] + 1


@pytest.mark.parametrize("method", ["sft", "rl"])
def test_the_savings_change_no_loss_and_each_picture_is_seen_once(workspace, redmark, start, monkeypatch, method):
    import torch
    import trl
    from safetensors.torch import load_file
    from transformers.models.qwen3_vl.modeling_qwen3_vl import Qwen3VLVisionModel

    monkeypatch.setattr(
        "redmark.models.hardware.fast_dtype", lambda: torch.float32
    )  # bf16's rounding would hide a fault
    # Random weights never write a reply that parses. This gives replies that repeat, and groups with no advantage.
    monkeypatch.setattr("redmark.models.training.trainers.GRPOConfig", partial(trl.GRPOConfig, top_k=2))
    monkeypatch.setattr(
        "redmark.models.training.rewards.format_reward", lambda reply, thinking: float(crc32(reply.raw.encode()) % 2)
    )
    redmark("synth", "--count", 4, "--size", 64)
    pictures, forward = [], Qwen3VLVisionModel.forward
    monkeypatch.setattr(
        Qwen3VLVisionModel,
        "forward",
        lambda self, *given, **named: pictures.append(len(named["grid_thw"])) or forward(self, *given, **named),
    )
    shared = ["train", method, *start, "--epochs", 3, "--val", 0, "--batch-size", 8, "--rollouts", 4, "--max-tokens", 2]
    redmark(*shared, "--out", "cached")
    assert sum(pictures) == 4
    monkeypatch.setattr("redmark.models.training.trainers.SparingGrpo", trl.GRPOTrainer)
    redmark(*shared, "--out", "stock", "--no-cache-features")
    assert sum(pictures) >= 4 + 12
    assert curve("cached", "loss") == pytest.approx(curve("stock", "loss"), abs=1e-4)
    assert method == "sft" or 0.5 in curve("cached", "groups_with_advantage")
    ours, stock = (load_file(f"{name}/adapter_model.safetensors") for name in ("cached", "stock"))
    torch.testing.assert_close(ours, stock, rtol=0, atol=2e-6)
    assert max(weight.abs().max() for name, weight in ours.items() if "lora_B" in name) > 2e-5  # they start at zero
    assert method == "sft" or {"format", "judge", "grounding"} <= {
        name for step in training.read_metrics(Path("cached")) for name in step
    }
    assert load_verifier("cached").trained_on
    assert not any(
        "visual" in name for name in json.loads(Path("cached/adapter_config.json").read_text())["target_modules"]
    )


def test_a_stopped_run_resumes_on_the_data_it_began_with(workspace, redmark, start):
    redmark("synth", "--count", 12, "--size", 64)
    settings, options = TrainingSettings(method="sft", model=start[1], steps=8, batch_size=2, val=0), VerifierOptions()

    class Impatient(Progress):
        def update(self, message, done=0, total=0):
            super().update(message, done, total)
            self.stopping = done == 3

    training.train(workspace, settings, options, Path("whole"), Progress())
    with pytest.raises(Stopped):
        training.train(workspace, settings, options, Path("parts"), Impatient())
    assert len(curve("parts", "loss")) == 4
    redmark("synth", "--count", 5, "--seed", 1, "--size", 64)
    assert "other settings" in redmark("train", "sft", "--model", start[1], "--out", "parts", code=1).err
    training.train(workspace, settings, options, Path("parts"), Progress())
    assert curve("parts", "loss") == pytest.approx(curve("whole", "loss"), abs=1e-4)


@pytest.mark.parametrize("method", ["sft", "rl"])
def test_two_processes_under_accelerate_launch(workspace, redmark, start, tmp_path, method):
    redmark("synth", "--count", 16, "--size", 64)
    launch = [
        Path(sys.executable).with_name("accelerate"),
        "launch",
        "--num_processes=2",
        "--multi_gpu",
        f"--main_process_port={servers.free_port()}",
    ]
    arguments = [
        "train",
        method,
        *start,
        "--out",
        "two",
        "--batch-size",
        "2",
        "--rollouts",
        "2",
        "--max-tokens",
        "4",
        "--val",
        "0",
        "--json",
    ]
    run = subprocess.run(
        [*launch, "-m", "redmark", *arguments, *["--steps", "2"] * (method == "rl")],
        env=servers.environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stderr[-3000:]
    assert run.stdout.count('"trained_on": 16') == 1
    assert len(curve("two", "loss")) == (4 if method == "sft" else 2)
    assert load_verifier("two").trained_on


def test_a_job_that_cannot_fit_or_has_no_data_is_refused(workspace, redmark, start, tmp_path):
    assert "nothing to train on" in redmark("train", "sft", *start, "--out", "o", code=1).err
    config, _ = tiny_vlms.qwen(
        "qwen3_vl", text={"hidden_size": 16384, "intermediate_size": 65536, "num_hidden_layers": 100}
    )
    config.save_pretrained(tmp_path / "huge")
    assert "needs at least" in redmark("train", "sft", "--model", "huge", "--out", "o", code=1).err
    assert not (tmp_path / "o").exists()


def test_synthesis_from_a_real_photo(workspace, cpu_models, tmp_path):
    Image.fromarray(skimage.data.stereo_motorcycle()[1]).save(tmp_path / "garage.png")
    true = {"image": str(tmp_path / "garage.png"), "prompt": "A chair stands by the wall.", "annotations": [said(True)]}
    fill(workspace, [true])
    for method in ("prompt", "image"):
        synthesis.synthesise(workspace, cpu_models, method, 5, 0, Progress(), for_review=method == "image")
    source, reworded, spoilt, harmless = items(workspace).values()
    assert reworded.image == source.image
    assert reworded.prompt.endswith(" stands by the wall.")
    assert "chair" not in reworded.prompt
    for item, label in ((reworded, "wrong_object"), (spoilt, "missing")):
        [error] = item.truth.boxes
        assert error.label == label
        assert error.bbox == pytest.approx([15, 102, 266, 310], abs=6)
    assert len({source.image, spoilt.image, harmless.image}) == 3
    assert harmless.stored_truth == {"answer": True, "annotator": "synth", "source": "script"}
    assert harmless.meta["source_image"] == source.image
    assert Annotator(workspace, "ann").card["id"] == spoilt.id
