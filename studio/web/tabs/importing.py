"""The Library's import column."""

import json
from typing import Any

import gradio as gr
from pydantic import BaseModel

from redmark.models.errors import RedmarkError
from redmark.storage.accounts import Role
from redmark.storage.importing.reading import ReadOptions
from redmark.studio.runtime.jobs import Job
from redmark.studio.web import uploads
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, on, report_view, table, then_watch
from redmark.studio.workflows import importing

_SHOWN_LINES = 8  # of notes, and of problems
_ON_CHANGE = [("Tell me", "offer"), ("Update it (--update)", "update"), ("Keep both (--keep-both)", "keep_both")]
# The grid of prompts is assets/js/tabs/import_prompts.js.
_SHOW_HELD_BACK = (
    "(held) => { dispatchEvent(new CustomEvent('redmark:held-back', {detail: JSON.parse(held || '[]')})) }"
)
_WITH_TYPED_PROMPTS = """(files, _, ...form) => {
    const detail = {};
    dispatchEvent(new CustomEvent('redmark:take-prompts', {detail}));
    return [files, JSON.stringify(detail), ...form];
}"""


class _Typed(BaseModel):
    prompts: dict[str, str] = {}
    default_prompt: str = ""


def _listed(text: str) -> list[str]:
    return [part for part in text.split(",") if part.strip()]


def _options(
    typed: _Typed, columns: str, meanings: str, encoding: str, meta: str, tags: str, on_change: str
) -> ReadOptions:
    return importing.read_options(
        columns=importing.pairs(_listed(columns), "FIELD=COLUMN"),
        meanings=importing.pairs(_listed(meanings), "VALUE=pass"),
        encoding=encoding.strip() or None,
        meta=importing.pairs(_listed(meta), "KEY=VALUE"),
        tags=_listed(tags),
        prompt=typed.default_prompt,
        prompts=typed.prompts,
        update=on_change == "update",
        keep_both=on_change == "keep_both",
    )


def preview(visitor: Visitor, files: list[str] | None, *form: Any) -> tuple[str, str, Any]:
    """The report, the images that are held back as JSON, and the fields that can mend a problem."""
    if not files:
        return "", "[]", gr.skip()
    try:
        shown = uploads.preview(visitor, files, _options(_Typed(), *form))
    except RedmarkError as error:
        return table(problems=[str(error)]), "[]", gr.Accordion(open=True)
    rows = [vars(row) for row in shown.rows]
    report = table(rows, "How the first rows are read", shown.notes[:_SHOWN_LINES], shown.problems[:_SHOWN_LINES])
    held_back = json.dumps([vars(image) for image in shown.held_back])
    return report, held_back, gr.Accordion(open=True) if shown.problems else gr.skip()


def import_column(studio: Studio) -> Widget:
    """Returns the import job's widget, whose `change` event tells that the items may have changed."""
    gr.Markdown("### Import")
    files = gr.File(
        label="Images with their .txt files, a zip, a table, items.jsonl, Label Studio or COCO",
        file_count="multiple",
        height=190,
        elem_id="import-files",
    )
    with gr.Accordion("If the table is not read rightly", open=False) as mending, gr.Row():
        columns = gr.Textbox(label="Columns (--map)", placeholder="prompt=Description, answer=has_errors")
        meanings = gr.Textbox(label="Verdicts (--meaning)", placeholder="No=pass, Yes=fail")
        encoding = gr.Textbox(label="Encoding (--encoding)", placeholder="Unicode, or one such as cp1252")
    with gr.Accordion("Mark every item", open=False), gr.Row():
        meta = gr.Textbox(label="Meta", placeholder="generator=sdxl, steps=30")
        tags = gr.Textbox(label="Tags", placeholder="pilot, hands")
    on_change = gr.Radio(_ON_CHANGE, value="offer", label="Where a row changes the prompt or meta of an item")
    texts = [columns, meanings, encoding, meta, tags]
    form = [*texts, on_change]
    shown = report_view()
    Widget("tabs/import_prompts")
    held_back = gr.Textbox(visible="hidden")
    with gr.Row():
        button = gr.Button("Import", variant="primary")
        examples = gr.Button("Add the examples")
    watcher = Widget("lib/job", {"name": "import"})
    imported: dict[str, list[str]] = {}  # by visitor: the files of an import that has just gone well

    def start(visitor: Visitor, paths: list[str] | None, typed: str, *values: Any) -> None:
        if not paths:
            raise RedmarkError("Drop in some files first.")
        options = _options(_Typed.model_validate_json(typed), *values)

        def work(job: Job) -> None:
            report = uploads.import_files(visitor, paths, options, job.progress)
            imported[visitor.key] = [] if report.refused or report.updates_offered else paths
            job.summary = report.summary()
            job.details = [*report.problems[:200], *report.notes[:50]]

        studio.start_job(visitor, visitor.team_job("import"), work)

    def add_examples(visitor: Visitor) -> None:
        def work(job: Job) -> None:
            job.summary = importing.import_examples(visitor.workspace).summary()

        studio.start_job(visitor, visitor.team_job("import"), work)

    def clear_imported(visitor: Visitor, paths: list[str] | None) -> list[Any]:
        """Or the next upload's marks would go on these files too. Those with a refusal stay, to be mended."""
        done = imported.pop(visitor.key, [])
        if not (paths and done):
            return [gr.skip()] * 4
        added_since = [path for path in paths if path not in done]
        return [added_since, *[gr.skip()] * 3] if added_since else [None, "", "", "offer"]

    def when_edited(*arguments: Any, **options: Any) -> Any:
        triggers = [files.change, *(field.submit for field in texts), *(field.blur for field in texts)]
        return gr.on(triggers, *arguments, **options)

    outputs = [shown, held_back, mending]
    on(when_edited, Role.ADMIN, preview, [files, *form], outputs, show_progress="minimal", trigger_mode="always_last")
    held_back.change(None, [held_back], js=_SHOW_HELD_BACK)
    then_watch(on(button.click, Role.ADMIN, start, [files, held_back, *form], js=_WITH_TYPED_PROMPTS), "import")
    on(watcher.change, Role.ADMIN, clear_imported, [files], [files, meta, tags, on_change])
    then_watch(on(examples.click, Role.ADMIN, add_examples), "import")
    return watcher
