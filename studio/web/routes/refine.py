"""Refine."""

from dataclasses import dataclass
from typing import Literal

from redmark.models.errors import RedmarkError, describe
from redmark.models.generators import can_mend
from redmark.models.refine import steering
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.models.verdict import Box, Judgement, Text
from redmark.storage import deleting, library, loops
from redmark.storage.accounts import Role
from redmark.storage.catalogue.browsing import Shelf
from redmark.storage.loops import LoopListing
from redmark.storage.records import Name
from redmark.studio.runtime.jobs import Job, JobKey, JobView
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows import exporting, loop_items, refining
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.loop_files import write_files

routes = Routes()
_ITEMS_CONSIDERED = 300  # with more failing items than this, all are offered


@dataclass(frozen=True)
class StartingPoints:
    loops: list[LoopListing]
    shelf: Shelf  # whatever is searched for, else the failing items, else all
    beyond_the_generator: int  # failing items that are left out


@dataclass(frozen=True)
class Instruction:
    region: Box  # of the planned edit that it is for
    text: Text


@dataclass(frozen=True)
class LoopView:
    trace: Trace
    job: JobView | None


def _job_key(call: Call, loop: str) -> JobKey:
    return call.visitor.own_job(f"loop-{loop}")


def _read(call: Call, loop: str) -> loops.StoredLoop:
    return loops.read_loop(call.visitor.workspace, loop, call.visitor.name)


def _require_idle(call: Call, loop: str) -> None:
    job = call.studio.jobs.get(_job_key(call, loop))
    if job and job.running:
        raise RedmarkError("The loop is running: stop it first.")


@routes.on("GET", "/loops", Role.REVIEWER)
def starting_points(call: Call, search: str = "") -> StartingPoints:
    workspace = call.visitor.workspace
    own_loops = loops.recent_loops(workspace, call.visitor.name)
    failing = [] if search.strip() else loops.failing_items(workspace, _ITEMS_CONSIDERED)
    if not failing:
        return StartingPoints(own_loops, Shelf(search=search.strip() or "-state:archived"), 0)
    if len(failing) == _ITEMS_CONSIDERED:
        return StartingPoints(own_loops, Shelf(search="verdict:fail -state:archived"), 0)
    generator = call.studio.model_status(call.visitor).generator.name
    labels = workspace.settings().labels
    offered = [
        item.pk
        for item in failing
        if can_mend(generator, Judgement(boxes=item.errors).with_actions(labels).boxes, item.prompt)
    ]
    return StartingPoints(own_loops, Shelf(among=offered), len(failing) - len(offered))


@routes.on("POST", "/loops", Role.REVIEWER)
def start_from_item(call: Call, item: Name) -> str:
    workspace = call.visitor.workspace
    call.visitor.require_room()
    found = library.find_item(workspace, item)
    return loops.create_loop(workspace, call.visitor.name, refining.trace_for_item(found, LoopSettings()), found.pk).id


@routes.on("GET", "/loops/{loop}", Role.REVIEWER)
def view(call: Call, loop: str) -> LoopView:
    job = call.studio.jobs.get(_job_key(call, loop))
    job_view = job.view() if job else None  # read first: a job that has ended has stored its last stage
    trace = _read(call, loop).trace
    labels = call.visitor.workspace.settings().labels
    for step in trace.steps:
        step.verdict = step.verdict and step.verdict.with_actions(labels)
    return LoopView(trace, job_view)


@routes.on("POST", "/loops/{loop}", Role.REVIEWER)
def act(
    call: Call,
    loop: str,
    step: int | None = None,
    correction: Judgement | None = None,
    instructions: list[Instruction] | None = None,
    result: int | None = None,
    settings: LoopSettings | None = None,
    go: Literal["step", "run"] | None = None,
) -> LoopView:
    """Rewrite the plan's `instructions`; choose a `result`; branch from `step`, with any `correction`; then go on."""
    visitor = call.visitor
    workspace = visitor.workspace
    _require_idle(call, loop)
    visitor.require_room()
    stored = _read(call, loop)
    trace = stored.trace
    trace.settings = settings or trace.settings
    try:
        for instruction in instructions or []:
            steering.rewrite(trace, instruction.region, instruction.text)
        if result is not None:
            steering.choose(trace, result)
        if step is not None:
            trace.branch(step)
            if correction:
                loop_items.correct_step(workspace, stored, step, visitor.name, correction)
    except ValueError as error:
        raise RedmarkError(f"That is refused: {describe(error)}.") from error
    loops.save_loop(workspace, stored)
    if step is not None or result is not None:
        call.studio.jobs.discard(_job_key(call, loop))  # its error is old news

    def save() -> None:
        loops.save_loop(workspace, stored)
        visitor.require_room()

    def work(job: Job, host: ModelHost) -> None:
        models = ModelChoice.of(workspace, host)
        refining.drive(trace, workspace.images, models, job.progress, save, stages=1 if go == "step" else None)

    if go:
        call.studio.start_model_job(visitor, _job_key(call, loop), work)
    return view(call, loop)


@routes.on("POST", "/loops/{loop}/queue", Role.REVIEWER)
def to_queue(call: Call, loop: str, step: int) -> str:
    return loop_items.send_step_to_queue(call.visitor.workspace, _read(call, loop), step)


@routes.on("POST", "/loops/{loop}/download", Role.REVIEWER)
def pack(call: Call, loop: str) -> None:
    trace = _read(call, loop).trace

    def work(job: Job) -> None:
        folder = job.folder / "refine"
        job.progress.update("Writing the steps")
        write_files(trace, call.visitor.workspace.images, folder)
        job.file = exporting.zipped(folder, job.progress)
        job.summary = "The PNGs, the GIF and trace.json are ready."

    call.studio.start_job(call.visitor, call.visitor.own_job("steps"), work)


@routes.on("POST", "/loops/{loop}/delete", Role.REVIEWER)
def delete(call: Call, loop: str) -> None:
    _require_idle(call, loop)
    loops.delete_loop(call.visitor.workspace, loop, call.visitor.name)
    deleting.sweep(call.visitor.workspace)
