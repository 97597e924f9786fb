"""The Data tab."""

import tempfile
from datetime import date
from pathlib import Path
from typing import Any

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm.conventions import CONVENTIONS
from redmark.storage import archiving, backups, integrity
from redmark.storage.accounts import Role
from redmark.storage.exporting.exporter import FORMATS
from redmark.storage.importing.reading import ReadOptions
from redmark.storage.selection import Matching
from redmark.studio.runtime.jobs import Job
from redmark.studio.web import uploads
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, notify, on, report_view, table, then_watch
from redmark.studio.workflows import exporting, importing

_FROM_MODEL = "from the model"


def _form(columns: str, encoding: str, typed: list[list[str]], prompt: str) -> ReadOptions:
    return ReadOptions(
        columns=importing.column_mapping([pair for pair in columns.split(",") if pair.strip()]),
        encoding=encoding.strip() or None,
        prompts={str(row[0]): str(row[1] or "") for row in typed if len(row) > 1},
        default_prompt=prompt,
    )


def _file_named_in(problem: str) -> str:
    """A problem opens with its place, as in "cat.png: ..." or "photos.zip, cat.png: ..."."""
    place = problem.split(": ")[0]
    return place.rpartition(".zip, ")[2]


def preview(visitor: Visitor, files: list[str] | None, columns: str, encoding: str) -> tuple[str, Any, Any]:
    """The report, whether to ask for missing prompts, and a row to type in for each image that has none."""
    if not files:
        return "", gr.Column(visible=False), []
    with tempfile.TemporaryDirectory(prefix="redmark-") as folder:
        try:
            report, unprompted = uploads.preview(visitor, files, Path(folder), _form(columns, encoding, [], ""))
        except RedmarkError as error:
            return table(problems=[str(error)]), gr.Column(visible=False), []
    # A missing prompt is asked for below, so it is not also shown as a problem.
    problems = [problem for problem in report.problems if _file_named_in(problem) not in unprompted]
    shown = table([vars(row) for row in report.rows], "How the first rows are read", report.notes[:5], problems[:5])
    return shown, gr.Column(visible=bool(unprompted)), [[name, ""] for name in unprompted]


def summary(visitor: Visitor) -> str:
    status = visitor.workspace.status()
    counts = (
        f"{status.items:,} items, {status.annotated:,} annotated, {status.open:,} in the "
        f"queue, {status.archived:,} archived."
    )
    return table(notes=[f"This workspace has {counts}"])


def _import_column(studio: Studio) -> Widget:
    """Returns the import job's widget, whose `change` event tells that the items may have changed."""
    gr.Markdown("### Import")
    files = gr.File(
        label="Images with their .txt files, a zip, a table, items.jsonl, Label Studio or COCO",
        file_count="multiple",
        height=190,
        elem_id="import-files",
    )
    with gr.Accordion("If the table is not read rightly", open=False), gr.Row():
        columns = gr.Textbox(label="Columns", placeholder="image=Picture, prompt=Description")
        encoding = gr.Textbox(label="Encoding", placeholder="Unicode, or one such as cp1252")
    shown = report_view()
    with gr.Column(visible=False) as asking:
        prompt = gr.Textbox(
            label="These images have no prompt. Type one for all of them, or one each below.", elem_id="import-prompt"
        )
        typed = gr.Dataframe(
            headers=["Image", "Prompt"],
            datatype="str",
            type="array",
            interactive=True,
            static_columns=[0],
            max_height=260,
            elem_id="import-prompts",
        )
    with gr.Row():
        button = gr.Button("Import", variant="primary")
        examples = gr.Button("Add the examples")
    watcher = Widget("lib/job", {"name": "import"})

    def start(visitor: Visitor, paths: list[str] | None, *values: Any) -> None:
        if not paths:
            raise RedmarkError("Drop in some files first.")
        form = _form(*values)

        def work(job: Job) -> None:
            report = uploads.import_files(visitor, paths, job.folder, form, job.progress)
            job.summary = report.summary()
            job.details = [*report.problems[:200], *report.notes[:50]]

        studio.start_job(visitor, visitor.team_job("import"), work)

    def add_examples(visitor: Visitor) -> None:
        def work(job: Job) -> None:
            job.summary = importing.import_examples(visitor.workspace).summary()

        studio.start_job(visitor, visitor.team_job("import"), work)

    for trigger in (files.change, columns.submit, encoding.submit):
        on(
            trigger,
            Role.ADMIN,
            preview,
            [files, columns, encoding],
            [shown, asking, typed],
            show_progress="minimal",
            trigger_mode="always_last",
        )
    then_watch(on(button.click, Role.ADMIN, start, [files, columns, encoding, typed, prompt]), "import")
    then_watch(on(examples.click, Role.ADMIN, add_examples), "import")
    return watcher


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


def _upkeep(studio: Studio, counts: Any) -> None:
    with gr.Accordion("Archive and check", open=False):
        search = gr.Textbox(label="Items", placeholder="An id, words of the prompt, key=value or #tag")
        with gr.Row():
            archive_button = gr.Button("Archive", min_width=100)
            bring_back_button = gr.Button("Bring back", min_width=100)
            check_button = gr.Button("Check the images", min_width=100)
        Widget("lib/job", {"name": "check"})

    def archive_on_click(button: Any, *, archived: bool) -> None:
        def archive(visitor: Visitor, words: str) -> str:
            count = archiving.archive_items(visitor.workspace, [], words, archived=archived)
            notify(f"{'Archived' if archived else 'Brought back'} {count:,} items.")
            return summary(visitor)

        on(button.click, Role.ADMIN, archive, [search], [counts], show_progress="minimal")

    def check(visitor: Visitor) -> None:
        def work(job: Job) -> None:
            result = integrity.check(visitor.workspace, job.progress)
            job.summary = f"Checked {result.images:,} images, and found {len(result.problems):,} problems."
            job.details = result.problems[:200]

        studio.start_job(visitor, visitor.team_job("check"), work)

    archive_on_click(archive_button, archived=True)
    archive_on_click(bring_back_button, archived=False)
    then_watch(on(check_button.click, Role.ADMIN, check), "check")


def build(studio: Studio, tab: Any) -> None:
    counts = report_view()
    with gr.Row():
        with gr.Column():
            watcher = _import_column(studio)
        with gr.Column():
            _export_column(studio)
            _backup(studio)
            _upkeep(studio, counts)
    for trigger in (tab.select, watcher.change):
        on(trigger, Role.ADMIN, summary, outputs=[counts])
