"""The Refine tab."""

from pathlib import Path
from typing import Any

import gradio as gr

from redmark.models.generators import can_draw
from redmark.models.generators.base import cannot_draw
from redmark.models.refine.trace import LoopSettings
from redmark.storage import loops
from redmark.storage.accounts import Role
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.runtime.rendering import render
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, on, then_watch
from redmark.studio.workflows import bulk_refining, exporting, refining


def build(studio: Studio, tab: Any) -> None:
    draws = can_draw(studio.zero_gpu.pair.generator if studio.zero_gpu else studio.host.spec("generator"))
    Widget("tabs/refine")
    with gr.Column(elem_id="refine-upload"):
        gr.Markdown(f"### Or start from your own image{', or from a prompt alone' if draws else ''}")
        with gr.Row(equal_height=True):
            # gr.Image would re-encode it.
            image = gr.File(label="Image (leave empty to generate one)" if draws else "Image", height=150)
            with gr.Column():
                prompt = gr.Textbox(label="Prompt", placeholder="a cup on a table, with no spoon", max_length=20_000)
                button = gr.Button("Start", variant="primary")
    loop = gr.Textbox(visible="hidden")

    def start(visitor: Visitor, image: str | None, prompt: str) -> str:
        visitor.require_room()
        generator = studio.model_status(visitor).generator.name
        if not image and not can_draw(generator):
            raise cannot_draw(generator)
        stored = visitor.workspace.images.add_path(Path(image)) if image else None
        return loops.create_loop(
            visitor.workspace, visitor.name, refining.trace_for_image(stored, prompt, LoopSettings())
        ).id

    for trigger in (button.click, prompt.submit):
        on(trigger, Role.REVIEWER, start, [image, prompt], [loop]).success(
            None, [loop], js="loop => { location.hash = `refine?loop=${loop}` }"
        )
    if not studio.access.demo:
        _build_bulk(studio)


def _build_bulk(studio: Studio) -> None:
    with gr.Accordion("Refine every failing item", open=False, elem_id="refine-bulk"):
        with gr.Row():
            run = gr.Textbox(label="Items that this run fails", placeholder="Empty: all that fail", max_length=300)
            referee = gr.Textbox(label="Referee", placeholder="A second verifier, which can tell harm")
            rounds = gr.Number(LoopSettings().rounds, label="Rounds", precision=0, minimum=0, maximum=50)
        button = gr.Button("Start or resume", variant="primary")
        Widget("lib/job", {"name": "refine-all"})

    def refine_all(visitor: Visitor, name: str, spec: str, budget: int) -> None:
        settings = LoopSettings(rounds=budget)

        def work(job: Job, host: ModelHost) -> None:
            out = job.folder / "repairs"
            report = bulk_refining.refine_workspace(
                visitor.workspace,
                host,
                out,
                settings,
                job.progress,
                run=name.strip() or None,
                referee=spec.strip() or None,
            )
            job.file = exporting.zipped(out, job.progress)
            job.summary = "Each step and report.html are ready."
            job.error = report.failure
            job.details = render("refine_report.txt", report=report).strip().splitlines()

        studio.start_model_job(visitor, visitor.team_job("refine-all"), work)

    then_watch(on(button.click, Role.ADMIN, refine_all, [run, referee, rounds], in_demo=False), "refine-all")
