"""Inspect."""

from dataclasses import dataclass

from redmark.storage import runs
from redmark.storage.accounts import Role
from redmark.storage.records import Name
from redmark.storage.scoring import evaluation, gallery
from redmark.storage.tiles import TilePage
from redmark.studio.runtime.rendering import render
from redmark.studio.web.routes.library import PageLength, Position
from redmark.studio.web.routes.routing import Call, Routes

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
    return Choices(names, gallery.slice_keys(workspace))


@routes.on("POST", "/inspect/scores", Role.REVIEWER)
def scores(call: Call, chosen: gallery.Slice) -> RenderedScores:
    result = evaluation.evaluate(
        call.visitor.workspace, chosen.run, by=chosen.by, against=chosen.against, include_trained=chosen.include_trained
    )
    return RenderedScores(render("scores.html", result=result), result.n)


@routes.on("POST", "/inspect/page", Role.REVIEWER)
def page(call: Call, chosen: gallery.Slice, start: Position = 0, length: PageLength = 60) -> TilePage:
    return gallery.page(call.visitor.workspace, chosen, start, length)


@routes.on("POST", "/inspect/position", Role.REVIEWER)
def position(call: Call, chosen: gallery.Slice, item: Name) -> int | None:
    return gallery.position_of(call.visitor.workspace, chosen, item)
