"""Acting on a selection, from the Library or from Inspect. It is counted first, and the act names that count."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from redmark.models.errors import RedmarkError
from redmark.models.refine.trace import LoopSettings
from redmark.storage import archiving, deleting, editing, library
from redmark.storage.accounts import Role
from redmark.storage.annotating import review
from redmark.storage.annotating.stamps import Stale
from redmark.storage.catalogue import browsing
from redmark.storage.records import Name
from redmark.storage.scoring.gallery import Slice
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.jobs import Job
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.runtime.rendering import render
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows import bulk_refining, exporting
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.predicting import run_verifier

routes = Routes()
_JOB = "selection"


class Picked(BaseModel):
    shelf: browsing.Shelf = browsing.Shelf()
    slice: Slice | None = None  # in place of the shelf
    fingerprint: str = ""  # of the items that the person was shown the count of

    @property
    def selection(self) -> Slice | browsing.Shelf:
        return self.slice or self.shelf

    def keys(self, workspace: Workspace) -> list[int]:
        if self.slice:
            return library.select_keys(workspace, self.slice)
        return list(np.sort(browsing.keys_on(workspace, self.shelf)).tolist())

    def confirmed_keys(self, workspace: Workspace) -> list[int]:
        keys = self.keys(workspace)
        if _fingerprint(keys) != self.fingerprint:
            raise Stale(f"The selection has changed, and now has {len(keys):,} items. Nothing was done: look again.")
        if not keys:
            raise RedmarkError("No item is selected.")
        return keys


@dataclass(frozen=True)
class Counted:
    n: int
    fingerprint: str


def _fingerprint(keys: list[int]) -> str:
    return hashlib.sha256(np.array(keys, np.int64).tobytes()).hexdigest()


def _start(call: Call, picked: Picked, verb: str, change: Callable[[list[int], Job], int]) -> None:
    keys = picked.confirmed_keys(call.visitor.workspace)

    def work(job: Job) -> None:
        job.progress.update("Working")
        count = change(keys, job)
        job.summary = f"{verb} {count:,} {'item' if count == 1 else 'items'}."

    call.studio.start_job(call.visitor, call.visitor.own_job(_JOB), work)


@routes.on("POST", "/selection/count", Role.REVIEWER)
def count(call: Call, picked: Picked) -> Counted:
    keys = picked.keys(call.visitor.workspace)
    return Counted(len(keys), _fingerprint(keys))


@routes.on("POST", "/selection/amend", Role.REVIEWER)
def amend(call: Call, picked: Picked, amendment: editing.Amendment) -> None:
    if amendment.meta:
        call.visitor.require(Role.ADMIN)
    call.visitor.require_room()
    _start(call, picked, "Changed", lambda keys, _: editing.amend(call.visitor.workspace, keys, amendment))


@routes.on("POST", "/selection/queue", Role.REVIEWER)
def to_queue(call: Call, picked: Picked) -> None:
    _start(call, picked, "Queued", lambda keys, _: review.request_answers(call.visitor.workspace, keys))


@routes.on("POST", "/selection/archive", Role.ADMIN)
def archive(call: Call, picked: Picked, archived: bool) -> None:
    verb = "Archived" if archived else "Brought back"
    _start(call, picked, verb, lambda keys, _: archiving.archive(call.visitor.workspace, keys, archived=archived))


@routes.on("POST", "/selection/delete", Role.ADMIN)
def delete(call: Call, picked: Picked) -> None:
    _start(call, picked, "Deleted", lambda keys, job: deleting.delete_items(call.visitor.workspace, keys, job.progress))


@routes.on("POST", "/selection/export", Role.ADMIN)
def export(call: Call, picked: Picked, name: str) -> None:
    workspace = call.visitor.workspace
    call.visitor.require_export_room(name)
    picked.confirmed_keys(workspace)
    run = picked.slice.run if picked.slice else None

    def work(job: Job) -> None:
        folder = job.folder / f"redmark-{name}"
        manifest = exporting.export(workspace, name, folder, job.progress, selection=picked.selection, run=run)
        job.summary = exporting.describe_export(manifest)
        job.file = exporting.zipped(folder, job.progress)

    call.studio.start_job(call.visitor, call.visitor.own_job(_JOB), work)


@routes.on("POST", "/selection/verify", Role.ADMIN)
def verify(call: Call, picked: Picked, run: Name) -> None:
    workspace = call.visitor.workspace
    call.visitor.require_room()
    picked.confirmed_keys(workspace)

    def work(job: Job, host: ModelHost) -> None:
        models = ModelChoice.of(workspace, host)
        job.summary = run_verifier(workspace, models, run.strip(), job.progress, picked.selection).summary()

    call.studio.start_model_job(call.visitor, call.visitor.own_job(_JOB), work)


@routes.on("POST", "/selection/repair", Role.ADMIN)
def repair(call: Call, picked: Picked) -> None:
    workspace = call.visitor.workspace
    call.visitor.require(Role.ADMIN, in_demo=False)
    keys = picked.confirmed_keys(workspace)

    def work(job: Job, host: ModelHost) -> None:
        out = job.folder / "repairs"
        report = bulk_refining.refine_items(workspace, host, keys, out, LoopSettings(), job.progress)
        job.file = exporting.zipped(out, job.progress)
        job.summary = "Each step and report.html are ready."
        job.error = report.failure
        job.details = render("refine_report.txt", report=report).strip().splitlines()

    call.studio.start_model_job(call.visitor, call.visitor.own_job(_JOB), work)
