"""The HTTP API, as gradio_client calls it. It is behind the same gate and roles as the page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from redmark.models.errors import RedmarkError
from redmark.models.pictures import Picture
from redmark.models.refine.trace import LoopSettings
from redmark.models.verdict import MAX_TEXT
from redmark.storage import loops
from redmark.storage.accounts import Role
from redmark.storage.importing.reading import ReadOptions
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web import uploads
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import on
from redmark.studio.workflows import exporting, refining, verifying
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.loop_files import write_files


class _Calls:
    def __init__(self, studio: Studio) -> None:
        self.studio = studio

    def _finished(self, visitor: Visitor, name: str, work: Callable[[Job, ModelHost], object]) -> JsonValue:
        """Runs it as a job, so that the demo's limits hold and its files are cleared away."""

        def keep_result(job: Job, host: ModelHost) -> None:
            job.data = work(job, host)

        key = visitor.own_job(f"api-{name}")
        job = self.studio.start_model_job(visitor, key, keep_result, side_by_side=not visitor.demo)
        job.run()  # unless its own thread has it already
        job.finished.wait()
        if job.error or job.summary:
            raise RedmarkError(job.error or job.summary)
        result: JsonValue = to_jsonable_python(job.data)
        return result

    def _sent(self, visitor: Visitor, path: Path) -> str:
        if demo := self.studio.access.demo:
            demo.charge(visitor.workspace, path.stat().st_size)
        return str(path)

    def add_items(self, visitor: Visitor, files: list[str] | None, prompt: str) -> JsonValue:
        def work(job: Job, _: ModelHost) -> object:
            return uploads.import_files(visitor, files or [], ReadOptions(default_prompt=prompt), job.progress)

        return self._finished(visitor, "add", work)

    def verify(self, visitor: Visitor, image: str | None, prompt: str) -> JsonValue:
        if not (image and prompt.strip()):
            raise RedmarkError("Give an image and its prompt.")
        workspace = visitor.workspace
        picture = Picture.from_file(Path(image), workspace.images.max_pixels)

        def work(job: Job, host: ModelHost) -> object:
            return verifying.verify_one(ModelChoice.of(workspace, host), picture, prompt, job.progress)

        return self._finished(visitor, "verify", work)

    def refine(self, visitor: Visitor, image: str | None, prompt: str, rounds: int) -> JsonValue:
        visitor.require_room()
        workspace = visitor.workspace
        stored = workspace.images.add_path(Path(image)) if image else None
        trace = refining.trace_for_image(stored, prompt, LoopSettings(rounds=rounds))
        save = partial(loops.save_loop, workspace, loops.create_loop(workspace, visitor.name, trace))

        def work(job: Job, host: ModelHost) -> object:
            refining.drive(trace, workspace.images, ModelChoice.of(workspace, host), job.progress, save)
            written = write_files(trace, workspace.images, job.folder)
            return self._sent(visitor, job.folder / "final.png"), written

        return self._finished(visitor, "refine", work)

    def export(self, visitor: Visitor, name: str, model: str, val: float) -> JsonValue:
        visitor.require(Role.ADMIN, in_demo=not model)
        visitor.require_export_room(name)

        def work(job: Job, _: ModelHost) -> object:
            folder = job.folder / "export"
            exporting.export(visitor.workspace, name, folder, job.progress, model=model or None, val_share=val)
            return self._sent(visitor, exporting.zipped(folder, job.progress))

        return self._finished(visitor, "export", work)


def build(studio: Studio) -> None:
    """Gradio describes an API by hidden components, whose labels become the arguments' names."""
    calls = _Calls(studio)
    with gr.Group(visible=False):
        trigger = gr.Button().click

        def publish(handle: Callable[..., JsonValue], role: Role, inputs: list[Any], outputs: list[Any]) -> None:
            on(trigger, role, handle, inputs, outputs, api_visibility="public", names=[part.label for part in inputs])

        image = gr.File(label="image")
        prompt = gr.Textbox("", label="prompt", max_length=MAX_TEXT)
        rounds = gr.Number(LoopSettings().rounds, label="rounds", precision=0)
        export_form = [gr.Textbox("jsonl", label="format"), gr.Textbox("", label="model"), gr.Number(0, label="val")]
        publish(calls.add_items, Role.ADMIN, [gr.File(label="files", file_count="multiple"), prompt], [gr.JSON()])
        publish(calls.verify, Role.REVIEWER, [image, prompt], [gr.JSON()])
        publish(calls.refine, Role.REVIEWER, [image, prompt, rounds], [gr.File(), gr.JSON()])
        publish(calls.export, Role.ADMIN, export_form, [gr.File()])
