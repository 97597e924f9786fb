"""The Verify tab: runs over the workspace, and a playground for one image."""

from pathlib import Path
from typing import Any

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.verifiers.base import VerifierOptions
from redmark.models.verifiers.wording import DEFAULT_TOML, Wording
from redmark.models.vlm.conventions import CONVENTIONS
from redmark.storage import runs
from redmark.storage.accounts import Role
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, notify, on, report_view, table, then_watch
from redmark.studio.workflows import verifying

_AUTOMATIC = "automatic"


def _choice(
    studio: Studio, visitor: Visitor, spec: str, convention: str, switches: list[str], wording: str
) -> tuple[str | None, VerifierOptions]:
    """The form as a verifier and its options. Left alone, it means the studio's own."""
    changes: dict[str, Any] = dict.fromkeys(switches, True) | (
        {} if convention == _AUTOMATIC else {"convention": convention}
    )
    if (parsed := Wording.parse(wording)) != Wording.parse():
        changes["wording"] = parsed
    if spec.strip() or changes:
        visitor.require(Role.ADMIN, in_demo=False)
    return spec.strip() or None, (VerifierOptions() if spec.strip() else studio.host.options).model_copy(update=changes)


def list_runs(visitor: Visitor) -> tuple[str, Any]:
    found = runs.list_runs(visitor.workspace)
    rows = [
        {"run": run.name + " (archived)" * run.archived, "verifier": run.settings.get("verifier", "imported")}
        | {"predictions": f"{run.predicted:,}", "no answer": f"{run.unanswered:,}"}
        for run in found
    ]
    notes = (
        []
        if found
        else ["There are no runs yet. A run is one verifier's predictions on every item, which Inspect scores."]
    )
    return table(rows, notes=notes), gr.Dropdown(choices=[run.name for run in found])


def cancel(visitor: Visitor, name: str) -> None:
    runs.cancel_run(visitor.workspace, name or "")
    notify("Every worker on this run stops within a few seconds.")


def toggle_archive(visitor: Visitor, name: str) -> tuple[str, Any]:
    with visitor.workspace.read() as connection:
        archived = runs.require_run(connection, name or "").archived
    runs.archive_run(visitor.workspace, name, not archived)
    return list_runs(visitor)


def build(studio: Studio, tab: Any) -> None:
    with gr.Accordion(
        "Verifier: the studio's own, unless you choose another here", open=False, visible=not studio.access.demo
    ):
        with gr.Row():
            spec = gr.Textbox(label="Verifier", placeholder="A Hub id, a folder, openai:MODEL or checklist", scale=2)
            convention = gr.Dropdown([_AUTOMATIC, *CONVENTIONS], value=_AUTOMATIC, label="Box convention")
            switches = gr.CheckboxGroup([("Thinking", "thinking"), ("Verdict first", "verdict_first")], label="Reply")
        wording = gr.Textbox(DEFAULT_TOML, label="Wording, which is saved with the run", lines=10, max_lines=16)
    form = [spec, convention, switches, wording]

    with gr.Row():
        with gr.Column():
            gr.Markdown("### Run it over the workspace")
            name = gr.Dropdown(
                label="Run",
                info="Type a new name, or choose a run to carry on.",
                allow_custom_value=True,
                choices=[],
                elem_id="run-name",
            )
            with gr.Row():
                start_button = gr.Button("Start or resume", variant="primary", min_width=120)
                cancel_button = gr.Button("Cancel everywhere", min_width=120)
                archive_button = gr.Button("Archive or bring back", min_width=120)
            watcher = Widget("lib/job", {"name": "verify"})
            listing = report_view()
        with gr.Column():
            gr.Markdown("### Try it on one image")
            image = gr.File(label="Image", height=130, elem_id="playground-image")
            prompt = gr.Textbox(label="Prompt", max_length=20_000, elem_id="playground-prompt")
            try_button = gr.Button("Verify this image", variant="primary")
            Widget("tabs/playground")

    def start(visitor: Visitor, run: str | None, *values: Any) -> None:
        if not (run := (run or "").strip()):
            raise RedmarkError("Give the run a name.")
        visitor.require_room()
        chosen = _choice(studio, visitor, *values)

        def work(job: Job, host: ModelHost) -> None:
            job.summary = verifying.describe_run(
                verifying.run_verifier(visitor.workspace, host, run, *chosen, job.progress)
            )

        studio.start_model_job(visitor, "verify", work)

    def try_one(visitor: Visitor, path: str | None, text: str, *values: Any) -> None:
        if not (path and text.strip()):
            raise RedmarkError("The playground needs an image and a prompt.")
        visitor.require_room()
        chosen, stored = _choice(studio, visitor, *values), visitor.workspace.images.add_path(Path(path))

        def work(job: Job, host: ModelHost) -> None:
            job.progress.streaming, job.data = (
                True,
                {"image": stored.name, "width": stored.width, "height": stored.height},
            )
            job.data |= {"verdict": verifying.verify_one(visitor.workspace, host, stored, text, *chosen, job.progress)}

        studio.start_model_job(visitor, "my-playground", work)

    for trigger in (tab.select, watcher.change):
        on(trigger, Role.ADMIN, list_runs, outputs=[listing, name])
    then_watch(on(start_button.click, Role.ADMIN, start, [name, *form]), "verify")
    on(cancel_button.click, Role.ADMIN, cancel, [name])
    on(archive_button.click, Role.ADMIN, toggle_archive, [name], [listing, name], show_progress="minimal")
    for trigger in (try_button.click, prompt.submit):
        then_watch(on(trigger, Role.ADMIN, try_one, [image, prompt, *form]), "my-playground")
