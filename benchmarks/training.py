"""Does training work, and how fast? Everything goes through the product's own commands, and resumes where it stopped.

python -m benchmarks.training sft DIR        the real SmolVLM-256M, before and after
python -m benchmarks.training speed DIR      the feature cache against stock TRL
python -m benchmarks.training ablation DIR   a VLM from scratch: SFT, then three kinds of RL with three seeds
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path
from statistics import fmean

from benchmarks.common import report, timed
from studio.training import read_metrics
from tests.support import servers

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# A model that learns from nothing has no use for instructions, and they would be most of its tokens.
TERSE = 'task = "$prompt"\njudge = "$task"\nverdict = "$task"\ngrounding = "where $task"'


def redmark(folder, *arguments):
    command = [*servers.REDMARK, *map(str, arguments), "-w", "workspace", "--json"]
    return json.loads(
        subprocess.run(command, cwd=folder, env=servers.environment(), stdout=subprocess.PIPE, check=True).stdout
    )


def scores(result):
    return {key: result[key] for key in ("n", "accuracy", "localisation")} | {
        "parsed": 1 - result["no_answer"] / result["n"]
    }


def sft(folder, scale):
    redmark(folder, "synth", "--count", round(1200 * scale))
    result = redmark(
        folder,
        "train",
        "sft",
        "--model",
        SMOLVLM,
        "--out",
        "smol",
        "--batch-size",
        4,
        "--learning-rate",
        1e-3,
        "--val",
        0.15,
        "--max-tokens",
        80,
        "--compare",
    )
    for when in ("before", "after"):
        report(f"SmolVLM-256M {when} SFT", trained_on=result["trained_on"], **scores(result[when]))


def speed(folder, scale):
    """Timed from the first step to the last, so filling the cache counts and loading the model does not."""
    redmark(folder, "synth", "--count", round(16 * scale))
    for method, more in (
        ("sft", ["--epochs", 3, "--batch-size", 4]),
        ("rl", ["--steps", round(3 * scale), "--max-tokens", 48]),
    ):
        seconds, losses = {}, {}
        for name in ("cache-features", "no-cache-features"):
            shutil.rmtree(folder / name, ignore_errors=True)
            redmark(folder, "train", method, "--model", SMOLVLM, "--out", name, "--val", 0, f"--{name}", *more)
            steps = read_metrics(folder / name)
            seconds[name], losses[name] = steps[-1]["seconds"], [step["loss"] for step in steps]
        gap = max(abs(a - b) for a, b in zip(*losses.values(), strict=True))
        report(
            f"{method} speed",
            **seconds,
            ratio=seconds["no-cache-features"] / seconds["cache-features"],
            largest_loss_gap=gap,
        )


def from_scratch(folder):
    """Qwen3-VL's architecture at about two million parameters, with a token for each word and digit."""
    import torch
    from transformers import AutoModelForImageTextToText

    from models.synth.shapes import PAINTS, SHAPES
    from tests.support import tiny_vlms

    text = {
        "hidden_size": 128,
        "intermediate_size": 384,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "head_dim": 32,
    }
    text |= {
        "initializer_range": 0.05,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [6, 5, 5]},
    }
    vision = {
        "depth": 3,
        "hidden_size": 128,
        "intermediate_size": 384,
        "num_heads": 4,
        "out_hidden_size": 128,
        "patch_size": 8,
    }
    vision |= {"num_position_embeddings": 64, "initializer_range": 0.05}
    config, processor = tiny_vlms.qwen("qwen3_vl", text, vision)
    phrases = [
        '{"answer":',
        ', "errors": [',
        '{"bbox": [',
        '], "label": "',
        '", "action": "modify", "fix": "',
        '"}]}',
        "]}",
        ", ",
        " and ",
    ]
    processor.tokenizer.add_tokens(
        [
            *phrases,
            "attribute",
            "wrong_object",
            "user",
            "assistant",
            "where ",
            *(f"a {paint}" for paint in PAINTS),
            *(f" {shape}" for shape in SHAPES),
        ]
    )
    config.text_config.vocab_size = len(processor.tokenizer)
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config)
    model.save_pretrained(folder), processor.save_pretrained(folder)
    report("model from scratch", parameters=model.num_parameters())


def ablation(folder, scale):
    if not (folder / "scratch").exists():
        from_scratch(folder / "scratch")
        redmark(folder, "synth", "--count", round(40_000 * scale), "--size", 64)
    (folder / "terse.toml").write_text(TERSE)
    shared = ["--full", "--val", 0.015 / scale, "--max-tokens", 40, "--compare"]
    with timed() as watch:
        base = redmark(
            folder,
            "train",
            "sft",
            "--model",
            "scratch",
            "--wording",
            "terse.toml",
            "--out",
            "sft",
            "--epochs",
            4,
            "--batch-size",
            32,
            "--learning-rate",
            1.5e-3,
            *shared,
        )
    report("SFT", **scores(base["after"]), seconds=watch.seconds)
    for seed in range(3):
        for objective in ("judge-only", "joint", "decoupled"):
            out, budget = (
                f"{objective}-{seed}",
                ["--steps", round(250 * scale), "--batch-size", 64, "--learning-rate", 5e-5],
            )
            result = redmark(
                folder,
                "train",
                "rl",
                "--model",
                "sft",
                "--out",
                out,
                "--objective",
                objective,
                "--seed",
                seed,
                *budget,
                *shared,
            )
            useful = fmean(step["groups_with_advantage"] for step in read_metrics(folder / out))
            report(objective, seed=seed, **scores(result["after"]), groups_with_advantage=useful)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", choices=["sft", "speed", "ablation"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the data and the steps")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    globals()[given.which](given.folder.resolve(), given.scale)
