"""Inspect."""

from typing import Annotated, Any

from pydantic import Field

from redmark.storage import runs
from redmark.storage.accounts import Role
from redmark.storage.annotating import review
from redmark.storage.annotating.desk import ItemKey
from redmark.storage.records import Name
from redmark.storage.scoring import evaluation, gallery
from redmark.storage.tables import items
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.rendering import render
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows import transfer

routes = Routes()


@routes.on("GET", "/inspect/choices", Role.REVIEWER)
def choices(call: Call) -> dict[str, Any]:
    workspace = call.visitor.workspace
    names = [run.name for run in runs.list_runs(workspace, counted=False) if not run.archived]
    return {"runs": names, "slices": [*evaluation.OWN_SLICES, *gallery.meta_keys(workspace)]}


@routes.on("POST", "/inspect/scores", Role.REVIEWER)
def scores(call: Call, chosen: gallery.Slice) -> dict[str, Any]:
    result = evaluation.evaluate(
        call.visitor.workspace, chosen.run, by=chosen.by, against=chosen.against, include_trained=chosen.include_trained
    )
    return {"html": render("scores.html", result=result), "n": result["n"]}


@routes.on("POST", "/inspect/page", Role.REVIEWER)
def page(call: Call, chosen: gallery.Slice, after: tuple[float, int] | None = None) -> dict[str, Any]:
    return gallery.page(call.visitor.workspace, chosen, after)


@routes.on("POST", "/inspect/tags", Role.REVIEWER)
def tags(call: Call, item: ItemKey, tags: Annotated[list[Name], Field(max_length=50)]) -> None:
    gallery.set_tags(call.visitor.workspace, item, tags)


@routes.on("POST", "/inspect/queue", Role.REVIEWER)
def to_queue(call: Call, chosen: gallery.Slice) -> int:
    with call.visitor.workspace.read() as connection:
        members = gallery.members(connection, chosen)
    return review.send_to_queue(call.visitor.workspace, members)


@routes.on("POST", "/inspect/export", Role.ADMIN)
def export(call: Call, chosen: gallery.Slice, name: str) -> None:
    workspace = call.visitor.workspace
    call.visitor.require_export_room(name)
    with workspace.read() as connection:
        where = [items.c.pk.in_(gallery.members(connection, chosen).correlate(None))]

    def work(job: Job) -> None:
        folder = job.folder / "slice"
        job.summary = transfer.describe_export(
            transfer.export(workspace, name, folder, job.progress, where=where, run=chosen.run)
        )
        job.file = transfer.zipped(folder, job.progress)

    call.studio.start_job(call.visitor, "my-slice", work)
