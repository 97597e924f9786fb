"""Training from the page: in a process of its own, with the studio's models out of its way."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from redmark.assets import PACKAGE
from redmark.models.errors import RedmarkError, Stopped
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.rendering import render
from redmark.studio.web.state import Studio
from redmark.studio.workflows import training

_POINTS = 200  # a curve
_STOP_SECONDS = 120  # to finish a step and write its checkpoint


def run(studio: Studio, workspace: Workspace, arguments: list[str], out: Path, job: Job) -> None:
    if len(studio.jobs.running()) > 1:
        raise RedmarkError("Another job is running: wait for it, or stop it, before training.")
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
        studio.host.vacated("The models are unloaded while a verifier is being trained."),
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
    names = training.compare(workspace, studio.host, out, job.progress)
    job.summary = f"Trained. Use it with --verifier {out}" + (
        "" if names else ". No item was held out, so there is nothing to compare."
    )
    job.data = _view(training.read_metrics(out)) | {"runs": names}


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
                job.data = _view(steps)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def _view(steps: list[dict[str, float]]) -> dict[str, Any]:
    def curve(name: str) -> dict[str, Any]:
        """Means over stretches of steps, since a single step is mostly noise."""
        points = [(figures["step"], figures[name]) for figures in steps if name in figures]
        stride = -(-len(points) // _POINTS)
        stretches = [points[start : start + stride] for start in range(0, len(points), stride)]
        return {
            "name": name.replace("_", " "),
            "points": [(part[-1][0], sum(value for _, value in part) / len(part)) for part in stretches],
        }

    curves = [
        curve(name)
        for name in dict.fromkeys(name for figures in steps for name in figures)
        if name not in ("step", "steps", "seconds")
    ]
    losses, others = ([one for one in curves if one["name"].endswith("loss") is side] for side in (True, False))
    values = [value for one in losses for _, value in one["points"]]
    total = steps[-1]["steps"] if steps else 1
    return {
        "html": render(
            "training.html",
            losses=losses,
            rewards=others,
            steps=total,
            loss_range=(min([0, *values]), max(values, default=1)),
        )
    }
