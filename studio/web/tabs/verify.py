"""The Verify tab: runs over the workspace, and a playground for one image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Verdict
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.verifiers.wording import DEFAULT_TOML, Wording
from redmark.models.vlm.conventions import CONVENTIONS
from redmark.storage import runs
from redmark.storage.accounts import Role
from redmark.storage.image_store import ImageStore
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import Widget, notify, on, report_view, table, then_watch
from redmark.studio.workflows import verifying
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.predicting import run_verifier

_AUTOMATIC = "automatic"
_NO_RUNS = "There are no runs yet. A run is one verifier's predictions on every item, which Inspect scores."


@dataclass(frozen=True)
class PlaygroundView:
    image: str
    width: int
    height: int
    prompt: str
    verdict: Verdict | None = None  # None while the model is at work


def _choice(
    studio: Studio, visitor: Visitor, spec: str, convention: str, switches: list[str], wording: str
) -> tuple[str | None, VerifierOptions]:
    """The form as a verifier and its options. Left alone, it means the studio's own."""
    spec = spec.strip()
    changes: dict[str, object] = dict.fromkeys(switches, True)
    if convention != _AUTOMATIC:
        changes["convention"] = convention
    if (parsed := Wording.parse(wording)) != Wording.parse():
        changes["wording"] = parsed
    if spec or changes:
        visitor.require(Role.ADMIN, in_demo=False)
    unchanged = VerifierOptions() if spec else studio.host.options
    return spec or None, unchanged.model_copy(update=changes)


def list_runs(visitor: Visitor) -> tuple[str, Any]:
    counts = runs.count_predictions(visitor.workspace)
    rows = [
        {
            "run": f"{run.name} (archived)" if run.archived else run.name,
            "verifier": run.verifier or "imported",
            "predictions": f"{predicted:,}",
            "no answer": f"{unanswered:,}",
        }
        for run, predicted, unanswered in counts
    ]
    return table(rows, notes=[] if rows else [_NO_RUNS]), gr.Dropdown(choices=[count.run.name for count in counts])


def cancel(visitor: Visitor, name: str) -> None:
    runs.cancel_run(visitor.workspace, name or "")
    notify("Every worker on this run stops within a few seconds.")


def toggle_archive(visitor: Visitor, name: str) -> tuple[str, Any]:
    archived = runs.named_run(visitor.workspace, name or "").archived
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
            models = ModelChoice.of(visitor.workspace, host, *chosen)
            job.summary = run_verifier(visitor.workspace, models, run, job.progress).summary()

        studio.start_model_job(visitor, visitor.team_job("verify"), work)

    def try_one(visitor: Visitor, path: str | None, text: str, *values: Any) -> None:
        text = text.strip()  # as the verifier reads it, so that its spans fit
        if not (path and text):
            raise RedmarkError("The playground needs an image and a prompt.")
        workspace = visitor.workspace
        chosen = _choice(studio, visitor, *values)

        def work(job: Job, host: ModelHost) -> None:
            images = ImageStore(job.folder)  # a picture that is only tried out is not kept
            images.max_pixels = workspace.images.max_pixels
            stored = images.add_path(Path(path))
            job.progress.streaming = True
            job.data = PlaygroundView(*stored, text)
            models = ModelChoice.of(workspace, host, *chosen)
            verdict = verifying.verify_one(models, images.picture(stored.name), text, job.progress)
            job.data = PlaygroundView(*stored, text, verdict)

        studio.start_model_job(visitor, visitor.own_job("playground"), work)

    for trigger in (tab.select, watcher.change):
        on(trigger, Role.ADMIN, list_runs, outputs=[listing, name])
    then_watch(on(start_button.click, Role.ADMIN, start, [name, *form]), "verify")
    on(cancel_button.click, Role.ADMIN, cancel, [name])
    on(archive_button.click, Role.ADMIN, toggle_archive, [name], [listing, name], show_progress="minimal")
    for trigger in (try_button.click, prompt.submit):
        then_watch(on(trigger, Role.ADMIN, try_one, [image, prompt, *form]), "playground")
