"""Inspect."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from redmark.storage import runs
from redmark.storage.accounts import Role
from redmark.storage.annotating import review
from redmark.storage.annotating.desk import ItemKey
from redmark.storage.records import Name
from redmark.storage.scoring import evaluation, gallery
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.rendering import render
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows import exporting

routes = Routes()


@dataclass(frozen=True)
class Choices:
    runs: list[str]
    slices: list[str]


@dataclass(frozen=True)
class RenderedScores:
    html: str
    n: int


@routes.on("GET", "/inspect/choices", Role.REVIEWER)
def choices(call: Call) -> Choices:
    workspace = call.visitor.workspace
    names = [run.name for run in runs.list_runs(workspace) if not run.archived]
    return Choices(names, [*evaluation.OWN_SLICES, *gallery.meta_keys(workspace)])


@routes.on("POST", "/inspect/scores", Role.REVIEWER)
def scores(call: Call, chosen: gallery.Slice) -> RenderedScores:
    result = evaluation.evaluate(
        call.visitor.workspace, chosen.run, by=chosen.by, against=chosen.against, include_trained=chosen.include_trained
    )
    return RenderedScores(render("scores.html", result=result), result.n)


@routes.on("POST", "/inspect/page", Role.REVIEWER)
def page(call: Call, chosen: gallery.Slice, after: tuple[float, int] | None = None) -> gallery.TilePage:
    return gallery.page(call.visitor.workspace, chosen, after)


@routes.on("POST", "/inspect/tags", Role.REVIEWER)
def tags(call: Call, item: ItemKey, tags: Annotated[list[Name], Field(max_length=50)]) -> None:
    gallery.set_tags(call.visitor.workspace, item, tags)


@routes.on("POST", "/inspect/queue", Role.REVIEWER)
def to_queue(call: Call, chosen: gallery.Slice) -> int:
    return review.send_to_queue(call.visitor.workspace, chosen)


@routes.on("POST", "/inspect/export", Role.ADMIN)
def export(call: Call, chosen: gallery.Slice, name: str) -> None:
    workspace = call.visitor.workspace
    call.visitor.require_export_room(name)

    def work(job: Job) -> None:
        folder = job.folder / "slice"
        job.summary = exporting.describe_export(
            exporting.export(workspace, name, folder, job.progress, selection=chosen, run=chosen.run)
        )
        job.file = exporting.zipped(folder, job.progress)

    call.studio.start_job(call.visitor, call.visitor.own_job("slice"), work)
