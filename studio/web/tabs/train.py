"""The Train tab."""

import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.training.settings import BoxReward, Objective
from redmark.storage.accounts import Role
from redmark.storage.workspace import CHECKPOINTS
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, on, then_watch
from redmark.studio.workflows import synthesis, training_process

_RUN_NAME = re.compile(r"\w[\w.-]{0,99}")  # it becomes a folder's name
_SYNTH_METHODS = [("Draw shapes", "shapes"), ("Falsify prompts", "prompt"), ("Edit images", "image")]


class _TrainingForm(NamedTuple):
    """The form's values. A number box that was cleared gives None."""

    method: str
    model: str
    name: str
    full: bool
    objective: str
    box_reward: str
    epochs: float | None
    steps: int | None
    val: float | None
    learning_rate: float | None

    def arguments(self, checkpoints: Path) -> list[str]:
        """For `redmark train`. The model may be the name of an earlier result in `checkpoints`."""
        model = self.model.strip()
        earlier = checkpoints / model
        arguments = [self.method, f"--model={earlier if earlier.is_dir() else model}"]
        # A 0 asks for the default, except that it is a real choice for the share held out.
        if self.epochs:
            arguments.append(f"--epochs={self.epochs}")
        if self.steps:
            arguments.append(f"--steps={self.steps}")
        arguments.append(f"--val={self.val or 0}")
        if self.learning_rate:
            arguments.append(f"--learning-rate={self.learning_rate}")
        if self.full:
            arguments.append("--full")
        if self.method == "rl":
            arguments += [f"--objective={self.objective}", f"--box-reward={self.box_reward}"]
        return arguments


def build(studio: Studio, tab: Any) -> None:
    if studio.access.demo:
        gr.Markdown(
            "Training is switched off in the demo. Export your work in the Library, and train on your own machine."
        )
        return
    with gr.Row():
        with gr.Column(scale=2):
            _training_form(studio)
            _synthesis_form(studio)
        with gr.Column(scale=3):
            Widget("tabs/training")


def _training_form(studio: Studio) -> None:
    method = gr.Radio(
        [("SFT", "sft"), ("RL", "rl")], value="sft", label="Method", info="SFT first, then RL from its result."
    )
    with gr.Row():
        model = gr.Textbox(
            label="Start from",
            placeholder="A Hub id, a folder or an earlier name",
            min_width=200,
            elem_id="train-model",
        )
        name = gr.Textbox(label="Name", placeholder="The same name resumes", min_width=140, elem_id="train-name")
    with gr.Row():
        epochs = gr.Number(1, label="Epochs", min_width=90)
        steps = gr.Number(0, label="Or steps", precision=0, min_width=90)
        val = gr.Number(0.1, label="Held out", step=0.05, min_width=90)
    with gr.Accordion("More settings", open=False):
        rate = gr.Number(0, label="Learning rate", info="0 takes the usual one.")
        full = gr.Checkbox(label="Train every weight, not a LoRA adapter")
        objective = gr.Radio(list(get_args(Objective)), value="decoupled", label="RL objective")
        box_reward = gr.Radio(list(get_args(BoxReward)), value="gate", label="Box reward")
    button = gr.Button("Start training", variant="primary")

    def start(visitor: Visitor, *values: Any) -> None:
        form = _TrainingForm(*values)
        run_name = form.name.strip()
        if not (form.model.strip() and _RUN_NAME.fullmatch(run_name)):
            raise RedmarkError("Give a model to start from, and a name of letters, digits and dashes.")
        checkpoints = visitor.workspace.folder / CHECKPOINTS
        arguments = form.arguments(checkpoints)

        def work(job: Job) -> None:
            if len(studio.jobs.running()) > 1:  # this job is one of them
                raise RedmarkError("Another job is running: wait for it, or stop it, before training.")
            training_process.run(studio.host, visitor.workspace, arguments, checkpoints / run_name, job)

        studio.start_job(visitor, visitor.team_job("train"), work)

    inputs = [method, model, name, full, objective, box_reward, epochs, steps, val, rate]  # in _TrainingForm's order
    then_watch(on(button.click, Role.ADMIN, start, inputs, in_demo=False), "train")


def _synthesis_form(studio: Studio) -> None:
    with gr.Accordion("Make synthetic data", open=False):
        inputs = [
            gr.Radio(
                _SYNTH_METHODS,
                value="shapes",
                label="Source",
                info="The last two start from items annotated as matching.",
            ),
            gr.Number(200, label="Items", precision=0, minimum=1, maximum=100_000),
            gr.Number(0, label="Seed", precision=0, minimum=0),
            gr.Checkbox(label="Send them to the queue, for a person to check"),
        ]
        button = gr.Button("Make items")
        Widget("lib/job", {"name": "synth"})

    def make(visitor: Visitor, method: synthesis.SynthMethod, count: int, seed: int | None, for_review: bool) -> None:
        def work(job: Job, host: ModelHost) -> None:
            report = synthesis.synthesise(
                visitor.workspace, host, method, count, seed or 0, job.progress, for_review=for_review
            )
            job.summary = report.summary()

        studio.start_model_job(visitor, visitor.team_job("synth"), work)

    then_watch(on(button.click, Role.ADMIN, make, inputs, in_demo=False), "synth")
