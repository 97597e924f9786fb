"""The Train tab."""

import re
from typing import Any, get_args

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.training.settings import BoxReward, Objective
from redmark.storage.accounts import Role
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, on, then_watch
from redmark.studio.workflows import synthesis, training_process

_METHODS = [("Draw shapes", "shapes"), ("Falsify prompts", "prompt"), ("Edit images", "image")]


def build(studio: Studio, tab: Any) -> None:
    if studio.access.demo:
        gr.Markdown(
            "Training is switched off in the demo. Export your work on the Data tab, and train on your own machine."
        )
        return
    with gr.Row():
        with gr.Column(scale=2):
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
                name = gr.Textbox(
                    label="Name", placeholder="The same name resumes", min_width=140, elem_id="train-name"
                )
            with gr.Row():
                epochs = gr.Number(1, label="Epochs", min_width=90)
                steps = gr.Number(0, label="Or steps", precision=0, min_width=90)
                val = gr.Number(0.1, label="Held out", step=0.05, min_width=90)
            with gr.Accordion("More settings", open=False):
                rate = gr.Number(0, label="Learning rate", info="0 takes the usual one.")
                full = gr.Checkbox(label="Train every weight, not a LoRA adapter")
                objective = gr.Radio(list(get_args(Objective)), value="decoupled", label="RL objective")
                box_reward = gr.Radio(list(get_args(BoxReward)), value="gate", label="Box reward")
            start_button = gr.Button("Start training", variant="primary")
            with gr.Accordion("Make synthetic data", open=False):
                source = gr.Radio(
                    _METHODS,
                    value="shapes",
                    label="Source",
                    info="The last two start from items annotated as matching.",
                )
                count = gr.Number(200, label="Items", precision=0, minimum=1, maximum=100_000)
                seed = gr.Number(0, label="Seed", precision=0, minimum=0)
                for_review = gr.Checkbox(label="Send them to the queue, for a person to check")
                make_button = gr.Button("Make items")
                Widget("lib/job", {"name": "synth"})
        with gr.Column(scale=3):
            Widget("tabs/training")

    def start(
        visitor: Visitor, chosen: str, spec: str, called: str, whole: bool, goal: str, reward: str, *numbers: float
    ) -> None:
        if not (spec.strip() and re.fullmatch(r"\w[\w.-]{0,99}", called.strip())):
            raise RedmarkError("Give a model to start from, and a name of letters, digits and dashes.")
        folder = visitor.workspace.folder / "checkpoints"
        earlier = folder / spec.strip()
        arguments = [chosen, f"--model={earlier if earlier.is_dir() else spec.strip()}"]
        for flag, value in zip(("epochs", "steps", "val", "learning-rate"), numbers, strict=True):
            if value or flag == "val":  # elsewhere, 0 asks for the default
                arguments.append(f"--{flag}={value or 0}")
        if whole:
            arguments.append("--full")
        if chosen == "rl":
            arguments += [f"--objective={goal}", f"--box-reward={reward}"]

        def work(job: Job) -> None:
            if len(studio.jobs.running()) > 1:
                raise RedmarkError("Another job is running: wait for it, or stop it, before training.")
            training_process.run(studio.host, visitor.workspace, arguments, folder / called.strip(), job)

        studio.start_job(visitor, visitor.team_job("train"), work)

    def make(visitor: Visitor, chosen: synthesis.SynthMethod, how_many: int, number: int, check: bool) -> None:
        def work(job: Job, host: ModelHost) -> None:
            job.summary = synthesis.synthesise(
                visitor.workspace, host, chosen, how_many, number or 0, job.progress, for_review=check
            ).summary()

        studio.start_model_job(visitor, visitor.team_job("synth"), work)

    form = [method, model, name, full, objective, box_reward, epochs, steps, val, rate]
    then_watch(on(start_button.click, Role.ADMIN, start, form, in_demo=False), "train")
    then_watch(on(make_button.click, Role.ADMIN, make, [source, count, seed, for_review], in_demo=False), "synth")
