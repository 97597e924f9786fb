"""The Library's grid, and one item in full."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from redmark.models.verdict import Text
from redmark.storage import editing, library, tiles
from redmark.storage.accounts import Role
from redmark.storage.annotating.desk import ItemKey
from redmark.storage.catalogue import browsing
from redmark.storage.catalogue.browsing import MOST_PICKED, Facet, Shelf
from redmark.storage.records import Name
from redmark.studio.runtime.jobs import Job
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows import likeness

routes = Routes()
Position = Annotated[int, Field(ge=0, lt=2**31)]
PageLength = Annotated[int, Field(ge=1, le=tiles.LONGEST_PAGE)]


@dataclass(frozen=True)
class Facets:
    facets: list[Facet]
    meta_keys: list[str]


@routes.on("POST", "/library/page", Role.REVIEWER)
def page(call: Call, shelf: Shelf, start: Position = 0, length: PageLength = 60) -> tiles.TilePage:
    keys = browsing.keys_on(call.visitor.workspace, shelf)
    return tiles.TilePage(len(keys), tiles.read_tiles(call.visitor.workspace, keys[start : start + length].tolist()))


@routes.on("POST", "/library/position", Role.REVIEWER)
def position(call: Call, shelf: Shelf, item: Name) -> int | None:
    workspace = call.visitor.workspace
    found = np.flatnonzero(browsing.keys_on(workspace, shelf) == library.find_item(workspace, item).pk)
    return int(found[0]) if len(found) else None


@routes.on("POST", "/library/facets", Role.REVIEWER)
def facets(call: Call, shelf: Shelf) -> Facets:
    return Facets(browsing.facets_of(call.visitor.workspace, shelf), browsing.meta_keys(call.visitor.workspace))


@routes.on("GET", "/library/item", Role.REVIEWER)
def item(call: Call, item: Name) -> tiles.ItemInFull:
    return tiles.in_full(call.visitor.workspace, item)


@routes.on("POST", "/library/edit", Role.REVIEWER)
def edit(
    call: Call, item: ItemKey, amendment: editing.Amendment, prompt: Text | None = None, based_on: Text | None = None
) -> tiles.ItemInFull:
    if prompt is not None or amendment.meta:
        call.visitor.require(Role.ADMIN)
    call.visitor.require_room()
    editing.edit(call.visitor.workspace, item, prompt, amendment, based_on=based_on)
    return tiles.in_full(call.visitor.workspace, item)


@routes.on("POST", "/library/alike", Role.REVIEWER)
def alike(call: Call, shelf: Shelf, item: Name | None = None) -> None:
    """The job's data are groups of item keys: one of those like `item` or, with none, each of near-duplicates."""
    workspace = call.visitor.workspace
    key = call.visitor.own_job("alike")
    if earlier := call.studio.jobs.get(key):
        earlier.progress.stopping = True

    def work(job: Job) -> None:
        if item is None:
            groups = likeness.near_duplicates(workspace, call.studio.host, shelf, job.progress)
        else:
            groups = [likeness.Lookalikes([], likeness.similar(workspace, call.studio.host, item, shelf, job.progress))]
        room = np.cumsum([len(group.keys) for group in groups]) <= MOST_PICKED
        job.data = groups[: room.sum()]

    call.studio.start_job(call.visitor, key, work, side_by_side=True)
