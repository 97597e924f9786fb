"""Training from the page: in a process of its own, with the studio's models out of its way."""

import math
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from redmark.assets import PACKAGE
from redmark.models.errors import RedmarkError, Stopped
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.runtime.rendering import render
from redmark.studio.workflows import training

_LOSSES = ("loss", "eval_loss")
_POINTS = 200  # a curve
_STOP_SECONDS = 120  # to finish a step and write its checkpoint


@dataclass(frozen=True)
class TrainingView:
    html: str  # the plots
    runs: tuple[str, str] | None = None  # before and after, once they have been compared


class _Curve(NamedTuple):
    name: str
    points: list[tuple[float, float]]  # a step, and the figure there


def run(host: ModelHost, workspace: Workspace, arguments: list[str], out: Path, job: Job) -> None:
    command = [
        sys.executable,
        "-P",  # leaves the current folder off the path
        "-m",
        "redmark",
        "train",
        *arguments,
        f"--out={out}",
        f"--workspace={workspace.folder}",
    ]
    job.progress.update("Unloading the studio's models")
    with (
        host.vacated("The models are unloaded while a verifier is being trained."),
        tempfile.TemporaryFile("w+") as log,
    ):
        job.progress.update("Loading the model to train")
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")])),
            "REDMARK_PARENT": str(os.getpid()),
        }
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
            try:
                _follow(process, out, job)
            finally:
                _end(process)
        if process.returncode:
            log.seek(0)
            killed = "The training process was killed, most likely for lack of memory."
            raise RedmarkError(killed if process.returncode < 0 else log.read().strip().rpartition("\n")[2])
    names = training.compare(workspace, host, out, job.progress)
    job.summary = f"Trained. Use it with --verifier {out}"
    if not names:
        job.summary += ". No item was held out, so there is nothing to compare."
    job.data = TrainingView(_plots(training.read_metrics(out)), names)


def _follow(process: subprocess.Popen[bytes], out: Path, job: Job) -> None:
    while True:
        try:
            process.wait(1)
            return
        except subprocess.TimeoutExpired:
            if job.progress.stopping:
                raise Stopped from None
            if steps := training.read_metrics(out):
                job.progress.update("Training", steps[-1]["step"], steps[-1]["steps"])
                job.data = TrainingView(_plots(steps))


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def _curve(steps: list[dict[str, float]], name: str) -> _Curve:
    """Means over stretches of steps, since a single step is mostly noise."""
    points = [(figures["step"], figures[name]) for figures in steps if name in figures]
    stride = math.ceil(len(points) / _POINTS)
    stretches = [points[start : start + stride] for start in range(0, len(points), stride)]
    return _Curve(name.replace("_", " "), [(part[-1][0], fmean(value for _, value in part)) for part in stretches])


def _plots(steps: list[dict[str, float]]) -> str:
    logged = dict.fromkeys(name for figures in steps for name in figures)
    losses = [_curve(steps, name) for name in logged if name in _LOSSES]
    rewards = [_curve(steps, name) for name in logged if name not in (*_LOSSES, "step", "steps", "seconds")]
    values = [value for curve in losses for _, value in curve.points]
    return render(
        "training.html",
        losses=losses,
        rewards=rewards,
        steps=steps[-1]["steps"] if steps else 1,
        loss_range=(min([0, *values]), max(values, default=1)),
    )
