"""What a trainer tells the page, and how it is stopped."""

import json
import math
import time
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from redmark.models.progress import Progress
from redmark.models.training.settings import METRICS


class Watcher(TrainerCallback):  # type: ignore[misc]
    """Writes each step's figures for the page to plot, and turns a stop into a checkpoint."""

    def __init__(self, out: Path, progress: Progress) -> None:
        self.path = out / METRICS
        self.progress = progress

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.monotonic()
        self.progress.stops_cleanly = True

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.progress.stops_cleanly = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        stopping = torch.tensor(int(self.progress.stopping), device=args.device)
        if torch.distributed.is_initialized():  # every process must stop at the same step
            torch.distributed.all_reduce(stopping)
        if stopping:
            self.progress.stopping = True
            control.should_save = True
            control.should_training_stop = True
        else:
            self.progress.update("Training", state.global_step, state.max_steps)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        figures = _plotted_figures(logs)
        if not (figures and state.is_world_process_zero):
            return
        finite = {name: value for name, value in figures.items() if value is not None and math.isfinite(value)}
        seconds = round(time.monotonic() - self.began, 2)
        line = {"step": state.global_step, "steps": state.max_steps, "seconds": seconds, **finite}
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")


def _plotted_figures(logs: dict[str, Any]) -> dict[str, float | None]:
    """The losses and mean rewards among all that TRL logs."""
    figures = {}
    for key, value in logs.items():
        if key in ("loss", "eval_loss", "reward"):
            figures[key] = value
        elif key.startswith("rewards/") and key.endswith("/mean"):
            figures[key.removeprefix("rewards/").removesuffix("/mean")] = value
    if "frac_reward_zero_std" in logs:  # a group whose rewards are all equal teaches nothing
        figures["groups_with_advantage"] = 1 - logs["frac_reward_zero_std"]
    return figures
