"""The HTTP API, as gradio_client calls it. It is behind the same gate and roles as the page."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.refine.trace import LoopSettings
from redmark.storage import loops
from redmark.storage.accounts import Role
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web import uploads
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import on
from redmark.studio.workflows import refining, transfer, verifying


def build(studio: Studio) -> None:
    def finished(visitor: Visitor, name: str, work: Callable[[Job, ModelHost], Any]) -> Any:
        """As a job, so that the demo's limits hold and its files are cleared away."""
        job = studio.start_model_job(
            visitor, f"my-api-{name}", lambda job, host: setattr(job, "data", work(job, host)), shared=not visitor.demo
        )
        job.run()  # unless its own thread has it already
        job.finished.wait()
        if job.error or job.summary:
            raise RedmarkError(job.error or job.summary)
        return job.data

    def sent(visitor: Visitor, path: Path) -> str:
        if studio.access.demo:
            studio.access.demo.charge(visitor.workspace, path.stat().st_size)
        return str(path)

    def add_items(visitor: Visitor, files: list[str] | None, prompt: str) -> Any:
        form = {"default_prompt": prompt or ""}
        return finished(
            visitor,
            "add",
            lambda job, _: asdict(uploads.import_files(visitor, files or [], job.folder, form, job.progress)),
        )

    def verify(visitor: Visitor, image: str | None, prompt: str) -> Any:
        if not (image and prompt.strip()):
            raise RedmarkError("Give an image and its prompt.")
        visitor.require_room()
        stored = visitor.workspace.images.add_path(Path(image))
        return finished(
            visitor,
            "verify",
            lambda job, host: verifying.verify_one(
                visitor.workspace, host, stored, prompt, None, host.options, job.progress
            ).model_dump(),
        )

    def refine(visitor: Visitor, image: str | None, prompt: str, rounds: int) -> Any:
        visitor.require_room()
        workspace = visitor.workspace
        trace = refining.trace_for_file(
            workspace.images, Path(image) if image else None, prompt, LoopSettings(rounds=rounds)
        )
        loop = loops.create_loop(workspace, visitor.name, trace.model_dump())

        def work(job: Job, host: ModelHost) -> tuple[str, Any]:
            refining.drive(
                trace,
                workspace.images,
                host,
                job.progress,
                lambda: loops.save_loop(workspace, loop, trace.model_dump()),
            )
            written = refining.write_files(trace, workspace.images, job.folder)
            return sent(visitor, job.folder / "final.png"), written

        return finished(visitor, "refine", work)

    def export(visitor: Visitor, name: str, model: str, val: float) -> Any:
        visitor.require(Role.ADMIN, in_demo=not model)
        visitor.require_export_room(name)

        def work(job: Job, _: ModelHost) -> str:
            transfer.export(
                visitor.workspace, name, job.folder / "export", job.progress, model=model or None, val_share=val
            )
            return sent(visitor, transfer.zipped(job.folder / "export", job.progress))

        return finished(visitor, "export", work)

    with gr.Group(visible=False):
        trigger = gr.Button().click
        image, prompt = gr.File(label="image"), gr.Textbox("", label="prompt", max_length=20_000)
        calls: list[tuple[Callable[..., Any], Role, list[Any], list[Any]]] = [
            (add_items, Role.ADMIN, [gr.File(label="files", file_count="multiple"), prompt], [gr.JSON()]),
            (verify, Role.REVIEWER, [image, prompt], [gr.JSON()]),
            (
                refine,
                Role.REVIEWER,
                [image, prompt, gr.Number(10, label="rounds", precision=0)],
                [gr.File(), gr.JSON()],
            ),
            (
                export,
                Role.ADMIN,
                [gr.Textbox("jsonl", label="format"), gr.Textbox("", label="model"), gr.Number(0, label="val")],
                [gr.File()],
            ),
        ]
    for handle, role, inputs, outputs in calls:
        on(trigger, role, handle, inputs, outputs, api_visibility="public", names=[part.label for part in inputs])
