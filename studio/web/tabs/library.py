"""The Library tab: the grid of assets/js/tabs/library.js, and below it the forms that move files in and out."""

from datetime import date
from typing import Any

import gradio as gr

from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm.conventions import CONVENTIONS
from redmark.storage import backups, integrity
from redmark.storage.accounts import Role
from redmark.storage.exporting.exporter import FORMATS
from redmark.storage.selection import Matching
from redmark.studio.runtime.jobs import Job
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.importing import import_column
from redmark.studio.web.tabs.parts import Widget, on, then_watch
from redmark.studio.workflows import exporting

_FROM_MODEL = "from the model"


def _export_column(studio: Studio) -> None:
    gr.Markdown("### Export")
    name = gr.Dropdown(
        [(f"{key}: {value.summary}", key) for key, value in FORMATS.items()], value="sft", label="Format"
    )
    with gr.Accordion("Model, validation split and filter", open=False):
        with gr.Row():
            model = gr.Textbox(
                label="Model to be trained", placeholder="Qwen/Qwen3-VL-8B-Instruct", visible=not studio.access.demo
            )
            convention = gr.Dropdown([_FROM_MODEL, *CONVENTIONS], value=_FROM_MODEL, label="Box convention")
        val = gr.Slider(0, 0.5, 0, step=0.01, label="Share held out for validation")
        with gr.Row():
            search = gr.Textbox(label="Only items that match", placeholder="words, key=value or #tag")
            run = gr.Textbox(label="Run, for viverbench")
    button = gr.Button("Export", variant="primary")
    Widget("lib/job", {"name": "export", "download": True})

    def start(
        visitor: Visitor, chosen: str, spec: str, convention_name: str, share: float, words: str, run_name: str
    ) -> None:
        visitor.require(Role.ADMIN, in_demo=not spec.strip())  # a demo's visitor may not name a model
        visitor.require_export_room(chosen)
        options = VerifierOptions(convention=None if convention_name == _FROM_MODEL else convention_name)

        def work(job: Job) -> None:
            folder = job.folder / f"redmark-{chosen}"
            manifest = exporting.export(
                visitor.workspace,
                chosen,
                folder,
                job.progress,
                model=spec.strip() or None,
                options=options,
                val_share=share,
                selection=Matching(words),
                run=run_name.strip() or None,
            )
            job.file = exporting.zipped(folder, job.progress)
            job.summary = exporting.describe_export(manifest)

        studio.start_job(visitor, visitor.team_job("export"), work)

    then_watch(on(button.click, Role.ADMIN, start, [name, model, convention, val, search, run]), "export")


def _backup(studio: Studio) -> None:
    with gr.Accordion("Back up", open=False, visible=not studio.access.demo):
        gr.Markdown("A zip of the whole workspace, with its accounts, which `redmark restore` takes.")
        with_models = gr.Checkbox(True, label="Include the trained models")
        button = gr.Button("Download a backup")
        Widget("lib/job", {"name": "backup", "download": True})

    def back_up(visitor: Visitor, has_models: bool) -> None:
        def work(job: Job) -> None:
            folder = job.folder / f"redmark-backup-{date.today()}"
            copied = backups.back_up(visitor.workspace, folder, job.progress, with_models=has_models)
            job.file = exporting.zipped(folder, job.progress)
            job.summary = copied.summary("Backed up")
            job.details = copied.problems[:200]

        studio.start_job(visitor, visitor.team_job("backup"), work)

    then_watch(on(button.click, Role.ADMIN, back_up, [with_models], in_demo=False), "backup")


def _check(studio: Studio) -> None:
    with gr.Accordion("Look for missing or damaged images", open=False):
        button = gr.Button("Check the images")
        Widget("lib/job", {"name": "check"})

    def check(visitor: Visitor) -> None:
        def work(job: Job) -> None:
            result = integrity.check(visitor.workspace, job.progress)
            job.summary = f"Checked {result.images:,} images, and found {len(result.problems):,} problems."
            job.details = result.problems[:200]

        studio.start_job(visitor, visitor.team_job("check"), work)

    then_watch(on(button.click, Role.ADMIN, check), "check")


def build(studio: Studio, tab: Any) -> None:
    Widget("tabs/library")
    with gr.Row(elem_id="library-files"):
        with gr.Column():
            watcher = import_column(studio)
        with gr.Column():
            _export_column(studio)
            _backup(studio)
            _check(studio)
    watcher.change(None, js="() => { dispatchEvent(new Event('redmark:items-changed')) }")
