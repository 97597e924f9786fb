"""Does training work, and how fast? Everything goes through the product's own commands, and resumes where it stopped.

python -m benchmarks.training sft DIR        the real SmolVLM-256M, before and after
python -m benchmarks.training speed DIR      against stock TRL, from the adapter that `sft` left in DIR
python -m benchmarks.training ablation DIR   a VLM from scratch: SFT, then three kinds of RL with three seeds
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from benchmarks import scratch_vlm
from benchmarks.common import report
from redmark.studio.workflows.training import read_metrics
from tests.support import servers

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# glibc then reuses freed tensors' pages. In a virtual machine, faulting in new ones can take a third of a step.
_KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(8 * 2**30)}
_WITH_STOCK_GRPO = (
    sys.executable,
    "-c",
    "import trl, redmark.models.training.trainers as ours, redmark.studio.cli as cli;"
    "ours.SparingGrpo = trl.GRPOTrainer; cli.main()",
)


def redmark(folder, line, workspace="workspace", command=servers.REDMARK):
    arguments = [*command, *line.split(), "-w", workspace, "--json"]
    ran = subprocess.run(
        arguments, cwd=folder, env=servers.environment(**_KEEP_PAGES), stdout=subprocess.PIPE, check=True
    )
    return json.loads(ran.stdout)


def scores(result):
    kept = {key: result[key] for key in ("n", "accuracy", "n_located", "localisation")}
    return kept | {"parsed": 1 - result["no_answer"] / result["n"]}


def sft(folder):
    """With the default request and no thinking; then with a short request, and the scenes' explanations as thoughts."""
    (folder / "short.toml").write_text('judge = "$task"\ngrounding = "$task Where is the error?"')
    for out, workspace, count, budget in (
        ("smol", "workspace", 600, "--batch-size 4 --max-tokens 80"),
        ("smol-thinking", "thinking", 380, "--batch-size 2 --max-tokens 120 --thinking --wording short.toml"),
    ):
        redmark(folder, f"synth --count {count}", workspace)
        line = f"train sft --model {SMOLVLM} --out {out} --epochs 2 --learning-rate 5e-4 {budget} --val 0.17 --compare"
        result = redmark(folder, line, workspace)
        for when in ("before", "after"):
            report(f"{out} {when} SFT", trained_on=result["trained_on"], **scores(result[when]))


def speed(folder):
    """From the first step to the last, so filling the cache counts. An untaught model would earn no reward in RL."""
    redmark(folder, "synth --count 12 --seed 1", "few")
    for method, budget in (("sft", "--epochs 3 --batch-size 4"), ("rl", "--steps 5 --max-tokens 64")):
        line = f"train {method} --model smol --val 0 {budget}"
        seconds = {}
        losses = {}
        for name, switch, command in (
            ("ours", "", servers.REDMARK),
            ("stock", "--no-cache-features", _WITH_STOCK_GRPO),
        ):
            shutil.rmtree(folder / f"{method}-{name}", ignore_errors=True)
            redmark(folder, f"{line} --out {method}-{name} {switch}", "few", command)
            steps = read_metrics(folder / f"{method}-{name}")
            seconds[name] = steps[-1]["seconds"]
            losses[name] = [step["loss"] for step in steps]
        gap = max(abs(ours - stock) for ours, stock in zip(losses["ours"], losses["stock"], strict=True))
        report(f"{method} speed", **seconds, ratio=seconds["stock"] / seconds["ours"], largest_loss_gap=gap)


def ablation(folder):
    if not (folder / "scratch").exists():
        redmark(folder, "synth --count 20000 --size 64 --seed 1")
        (folder / "terse.toml").write_text(scratch_vlm.WORDING)
        report("model from scratch", parameters=scratch_vlm.save(folder / "scratch"))
    shared = "--full --val 0.05 --max-tokens 32 --compare"
    budget = "--epochs 3 --batch-size 32 --learning-rate 1.5e-3"
    dialect = "--wording terse.toml --convention pixels --thinking"
    result = redmark(folder, f"train sft --model scratch --out sft {dialect} {budget} {shared}")
    report("SFT", **scores(result["after"]), seconds=read_metrics(folder / "sft")[-1]["seconds"])
    budget = "--steps 150 --batch-size 128 --learning-rate 2e-5"
    for seed in range(3):
        for objective in ("judge-only", "joint", "decoupled"):
            out = f"{objective}-{seed}"
            chosen = f"--objective {objective} --seed {seed}"
            result = redmark(folder, f"train rl --model sft --out {out} {chosen} {budget} {shared}")
            steps = read_metrics(folder / out)
            useful = fmean(step["groups_with_advantage"] for step in steps)
            report(objective, seed=seed, **scores(result["after"]), with_advantage=useful, seconds=steps[-1]["seconds"])


BENCHMARKS = {"sft": sft, "speed": speed, "ablation": ablation}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", choices=list(BENCHMARKS))
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    BENCHMARKS[given.which](given.folder.resolve())
