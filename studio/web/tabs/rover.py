"""The ROVER tab."""

from typing import Any

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.rover.tasks import MODES, Mode
from redmark.storage.accounts import Role
from redmark.storage.importing.archives import MAX_UNPACKED_BYTES, unpack
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web import uploads
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, on, then_watch
from redmark.studio.workflows.rover import judging, running


def build(studio: Studio, tab: Any) -> None:
    Widget("tabs/rover")
    with gr.Accordion("Add tasks, produce outputs and judge them", open=False, elem_id="rover-setup"):
        name = gr.Textbox("examples", label="Run", elem_id="rover-run")
        with gr.Row():
            with gr.Column(visible=not studio.access.demo):
                files = gr.File(
                    label="Task files, or outputs as gen_{id}.png and .txt or a zip of them",
                    file_count="multiple",
                    height=140,
                )
                import_button = gr.Button("Import")
            with gr.Column(visible=not studio.access.demo):
                mode = gr.Radio(
                    [(f"{kind}: {mode}", mode) for mode, kind in MODES.items()], value="direct", label="Mode"
                )
                model = gr.Textbox(label="The VLM that reasons", placeholder="The studio's own")
                run_button = gr.Button("Produce outputs")
            with gr.Column():
                judge = gr.Textbox(
                    label="Judge", placeholder="The studio's own VLM, or openai:MODEL", visible=not studio.access.demo
                )
                judge_button = gr.Button("Judge this run", variant="primary")

    def add(visitor: Visitor, run: str, paths: list[str] | None) -> None:
        if not paths:
            raise RedmarkError("Drop in some files first.")

        def work(job: Job) -> None:
            with uploads.gathered(paths) as folder:
                for archive in list(folder.glob("*.zip")):
                    unpack(archive, folder, MAX_UNPACKED_BYTES)
                report, job.summary = running.import_path(
                    visitor.workspace, folder, run.strip() or "imported", job.progress, folder
                )
            job.details = report.problems[:200]

        studio.start_job(visitor, visitor.team_job("rover"), work)

    def produce(visitor: Visitor, run: str, chosen: Mode, spec: str) -> None:
        def work(job: Job, host: ModelHost) -> None:
            result = running.produce(visitor.workspace, host, run.strip(), chosen, spec.strip() or None, job.progress)
            job.summary = result.summary

        studio.start_model_job(visitor, visitor.team_job("rover"), work)

    def grade(visitor: Visitor, run: str, spec: str) -> None:
        visitor.require(Role.ADMIN, in_demo=not spec.strip())

        def work(job: Job, host: ModelHost) -> None:
            result = judging.judge_run(visitor.workspace, host, run.strip(), spec.strip() or None, job.progress)
            job.summary = result.summary

        studio.start_model_job(visitor, visitor.team_job("rover"), work)

    then_watch(on(import_button.click, Role.ADMIN, add, [name, files], in_demo=False), "rover")
    then_watch(on(run_button.click, Role.ADMIN, produce, [name, mode, model], in_demo=False), "rover")
    then_watch(on(judge_button.click, Role.ADMIN, grade, [name, judge]), "rover")
