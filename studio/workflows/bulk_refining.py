"""Refine over a workspace's failing items."""

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from redmark.models.errors import ModelUnavailable, Outage, RedmarkError
from redmark.models.progress import Progress
from redmark.models.refine.report import RepairCase, RepairReport, case_of, milestones, report_on
from redmark.models.refine.stages import verdicts_on
from redmark.models.refine.tools import Tools
from redmark.models.refine.trace import LoopSettings, Step, Trace
from redmark.models.verifiers.options import UnknownConvention, VerifierOptions
from redmark.models.vlm.conventions import DEFAULT_CONVENTION
from redmark.storage import library, loops
from redmark.storage.loops import StoredLoop
from redmark.storage.records import NoSuchItem, StoredItem
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.runtime.rendering import render, render_document
from redmark.studio.workflows import refining
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.loop_files import write_files

OWNER = "bulk"
_GIVE_UP_AFTER = 5  # items in a row that a server failed


def refine_workspace(
    workspace: Workspace,
    host: ModelHost,
    out: Path,
    settings: LoopSettings,
    progress: Progress,
    *,
    run: str | None = None,
    search: str = "",
    referee: str | None = None,
) -> RepairReport:
    pks = library.select_keys(workspace, loops.Failing(run))
    if search:
        pks = sorted(set(pks).intersection(library.select_keys(workspace, Matching(search))))
    if not pks:
        raise RedmarkError("No item fails: verify or annotate some first, or give an image and its --prompt.")
    return refine_items(workspace, host, pks, out, settings, progress, referee=referee)


def refine_items(
    workspace: Workspace,
    host: ModelHost,
    pks: list[int],
    out: Path,
    settings: LoopSettings,
    progress: Progress,
    *,
    referee: str | None = None,
) -> RepairReport:
    """Every stage is stored, so the same command carries on where it was stopped, or met an error."""
    job = _Bulk(workspace, host, out, settings, referee, progress.child())
    by_item = {}
    # Fresh items go first, so that a few which always fail cannot keep the rest waiting.
    for done, pk in enumerate(sorted(pks, key=lambda pk: pk in job.started)):
        progress.update("Refining", done, len(pks))
        with suppress(NoSuchItem):  # it has been deleted meanwhile
            by_item[pk] = job.refine(pk)
    cases = [by_item[pk] for pk in pks if pk in by_item]

    report = report_on(
        cases, settings.rounds, verifier=host.spec("verifier"), generator=host.spec("generator"), referee=referee
    )
    _write_report(report, cases, out)
    return report


class _Bulk:
    def __init__(
        self,
        workspace: Workspace,
        host: ModelHost,
        out: Path,
        settings: LoopSettings,
        referee: str | None,
        progress: Progress,
    ) -> None:
        self._workspace = workspace
        self._out = out
        self._settings = settings
        self._progress = progress
        self._models = ModelChoice.of(workspace, host)
        self._referee = referee
        self._referee_models = _load_referee(workspace, host, referee, progress) if referee else None
        self._batch = _batch_name(out, host, settings)
        self.started = loops.batch_loops(workspace, self._batch)
        self._outages: list[str] = []  # the causes, since the last item that had none

    @property
    def _has_given_up(self) -> bool:
        return len(self._outages) >= _GIVE_UP_AFTER

    def refine(self, pk: int) -> RepairCase:
        item = library.find_item(self._workspace, pk)
        if self._has_given_up and pk not in self.started:
            untouched = refining.trace_for_item(item, self._settings)
            return case_of(untouched, self._referee, item.id, "", self._outages[-1])
        loop = self._loop_for(item)
        trace = loop.trace
        folder = self._out / f"{pk:05}-{re.sub(r'[^A-Za-z0-9_-]+', '_', item.id)[:60]}"
        as_stored = trace.model_copy(deep=True)
        problem = self._carry_on(loop)
        if trace != as_stored or not (folder / "trace.json").exists():
            try:
                write_files(trace, self._workspace.images, folder)
            except RedmarkError as error:  # its image is missing
                problem = problem or str(error)
        return case_of(trace, self._referee, item.id, folder.name, problem)

    def _loop_for(self, item: StoredItem) -> StoredLoop:
        """An earlier job's, unless people have said something else of the item since."""
        fresh = refining.trace_for_item(item, self._settings)
        if item.pk in self.started:
            loop = loops.read_loop(self._workspace, self.started[item.pk], OWNER)
            if loop.trace.steps[0].correction == fresh.steps[0].correction:
                return loop
            loops.delete_loop(self._workspace, loop.id, OWNER)
        return loops.create_loop(self._workspace, OWNER, fresh, item.pk, self._batch)

    def _carry_on(self, loop: StoredLoop) -> str:
        """Returns what keeps the item from having a result, if anything does."""
        trace = loop.trace
        is_finished = trace.stage == "done" and not trace.failure
        if is_finished and not self._ungraded(trace):
            return ""
        if self._has_given_up:
            return self._outages[-1]
        if trace.failure:
            while trace.steps[-1].outcome == "failed":  # calls that failed were no rounds
                trace.steps.pop()
            trace.branch(trace.current)
        save = partial(loops.save_loop, self._workspace, loop)
        try:
            self._grade(loop)  # first, so that no repair is paid for while the referee is out of reach
            refining.drive(trace, self._workspace.images, self._models, self._progress, save)
            self._grade(loop)
        except ModelUnavailable:
            raise
        except RedmarkError as error:
            if isinstance(error, Outage):
                self._outages.append(str(error))
            return str(error)
        self._outages = []
        return trace.failure

    def _ungraded(self, trace: Trace) -> list[Step]:
        """Of the first image and each new best, those on which the referee has yet to answer."""
        if not self._referee:
            return []
        graded = [(step, step.referees.get(self._referee)) for step in milestones(trace)]
        return [step for step, grade in graded if not grade or grade.status not in ("ok", "unsure")]

    def _grade(self, loop: StoredLoop) -> None:
        if not (steps := self._ungraded(loop.trace)):
            return
        assert self._referee_models
        tools = Tools(self._workspace.images, self._referee_models, self._progress)
        try:
            verdicts = verdicts_on(loop.trace, steps, tools)
        except Outage as error:
            raise Outage(f"The referee failed. {error}") from error
        for step, verdict in zip(steps, verdicts, strict=True):
            step.referees[str(self._referee)] = verdict
        loops.save_loop(self._workspace, loop)
        if any(verdict.status not in ("ok", "unsure") for verdict in verdicts):
            raise RedmarkError("The referee's reply was cut short or held no verdict.")


def _load_referee(workspace: Workspace, host: ModelHost, spec: str, progress: Progress) -> ModelChoice:
    models = ModelChoice.of(workspace, host, spec, VerifierOptions())
    try:
        models.verifier(progress)
    except UnknownConvention:  # nothing is edited by a referee's boxes, so any will do
        return ModelChoice.of(workspace, host, spec, VerifierOptions(convention=DEFAULT_CONVENTION))
    return models


def _batch_name(out: Path, host: ModelHost, settings: LoopSettings) -> str:
    """All that must be the same for a job to carry on another's loops."""
    options = host.options.model_dump(exclude_defaults=True)
    return json.dumps([out.name, host.spec("verifier"), host.spec("generator"), options, settings.model_dump()])


def _write_report(report: RepairReport, cases: list[RepairCase], out: Path) -> None:
    listed = report.model_dump() | {"cases": [case.model_dump() for case in cases]}
    files = {
        "report.json": json.dumps(listed, indent=1, ensure_ascii=False) + "\n",
        "pass_rate.svg": render("pass_rate.svg", report=report),
        "report.html": render_document("Refine report", "refine_report.html", report=report, cases=cases),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8")
