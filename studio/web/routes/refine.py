"""Refine."""

from typing import Any, Literal

from redmark.models.errors import RedmarkError, describe
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.models.verdict import Judgement, Text
from redmark.storage import loops
from redmark.storage.accounts import Role
from redmark.storage.records import Name, item_row
from redmark.studio.runtime.jobs import Job
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows import refining, transfer

routes = Routes()


def _job(call: Call, loop: str) -> Job | None:
    return call.studio.jobs.get(call.visitor.workspace, call.visitor.job_name(f"my-loop-{loop}"))


def _require_idle(call: Call, loop: str) -> None:
    if (job := _job(call, loop)) and job.running:
        raise RedmarkError("The loop is running: stop it first.")


@routes.on("GET", "/loops", Role.REVIEWER)
def starting_points(call: Call, search: str = "") -> dict[str, Any]:
    workspace = call.visitor.workspace
    return {"loops": loops.recent_loops(workspace, call.visitor.name), "items": loops.candidates(workspace, search)}


@routes.on("POST", "/loops", Role.REVIEWER)
def start_from_item(call: Call, item: Name) -> str:
    call.visitor.require_room()
    with call.visitor.workspace.read() as connection:
        row = item_row(connection, item)
    return loops.create_loop(
        call.visitor.workspace, call.visitor.name, refining.trace_for_item(row, LoopSettings()).model_dump(), row.pk
    )


@routes.on("GET", "/loops/{loop}", Role.REVIEWER)
def view(call: Call, loop: str) -> dict[str, Any]:
    job = _job(call, loop)
    job_view = job and job.view()  # read first: a job that has ended has stored its last stage
    return {"trace": loops.read_loop(call.visitor.workspace, loop, call.visitor.name).trace, "job": job_view}


@routes.on("POST", "/loops/{loop}", Role.REVIEWER)
def act(
    call: Call,
    loop: str,
    step: int | None = None,
    correction: Judgement | None = None,
    texts: list[Text] | None = None,
    settings: LoopSettings | None = None,
    go: Literal["step", "run"] | None = None,
) -> dict[str, Any]:
    """Branch from `step`, with any `correction` of its verdict; rewrite the plan's `texts`; then go on."""
    visitor, workspace = call.visitor, call.visitor.workspace
    _require_idle(call, loop)
    visitor.require_room()
    row = loops.read_loop(workspace, loop, visitor.name)
    trace = Trace.model_validate(row.trace)
    trace.settings = settings or trace.settings
    try:
        if step is not None:
            trace.branch(step)
            if correction:
                trace.correct(
                    step, refining.record_correction(workspace, trace, step, row.item_pk, visitor.name, correction)
                )
    except ValueError as error:
        raise RedmarkError(f"That is refused: {describe(error)}.") from error
    for edit, text in zip(trace.plan, texts or [], strict=False):
        edit.text = text

    def save() -> None:
        loops.save_loop(workspace, loop, trace.model_dump())

    def save_within_room() -> None:
        save()
        visitor.require_room()

    save()
    if go:
        call.studio.start_model_job(
            visitor,
            f"my-loop-{loop}",
            lambda job, host: refining.drive(
                trace, workspace.images, host, job.progress, save_within_room, one_stage=go == "step"
            ),
        )
    return view(call, loop)


@routes.on("POST", "/loops/{loop}/queue", Role.REVIEWER)
def to_queue(call: Call, loop: str, step: int) -> str:
    row = loops.read_loop(call.visitor.workspace, loop, call.visitor.name)
    return refining.send_step_to_queue(call.visitor.workspace, Trace.model_validate(row.trace), step, row.item_pk)


@routes.on("POST", "/loops/{loop}/download", Role.REVIEWER)
def pack(call: Call, loop: str) -> None:
    trace = Trace.model_validate(loops.read_loop(call.visitor.workspace, loop, call.visitor.name).trace)

    def work(job: Job) -> None:
        job.progress.update("Writing the steps")
        refining.write_files(trace, call.visitor.workspace.images, job.folder / "refine")
        job.file, job.summary = (
            transfer.zipped(job.folder / "refine", job.progress),
            "The PNGs, the GIF and trace.json are ready.",
        )

    call.studio.start_job(call.visitor, "my-steps", work)


@routes.on("POST", "/loops/{loop}/delete", Role.REVIEWER)
def delete(call: Call, loop: str) -> None:
    _require_idle(call, loop)
    loops.delete_loop(call.visitor.workspace, loop, call.visitor.name)
