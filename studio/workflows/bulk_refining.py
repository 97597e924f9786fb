"""Refine over a workspace's failing items."""

import json
import re
from functools import partial
from pathlib import Path

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.refine.report import RepairCase, RepairReport, case_of, milestones, report_on
from redmark.models.refine.stages import query_for_step
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.models.verifiers.options import VerifierOptions
from redmark.storage import library, loops
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.runtime.rendering import render, render_document
from redmark.studio.workflows import refining
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.loop_files import write_files

OWNER = "bulk"


def refine_workspace(
    workspace: Workspace,
    host: ModelHost,
    out: Path,
    settings: LoopSettings,
    progress: Progress,
    *,
    run: str | None = None,
    referee: str | None = None,
) -> RepairReport:
    """Every stage is stored, so the same command carries on where it was stopped."""
    pks = library.select_keys(workspace, loops.Failing(run))
    if not pks:
        raise RedmarkError("No item fails: verify or annotate some first, or give an image and its --prompt.")
    models = ModelChoice.of(workspace, host)
    batch = _batch_name(out, host, settings)
    started = loops.batch_loops(workspace, batch)
    stage_progress = progress.child()
    cases = []
    for done, pk in enumerate(pks):
        progress.update("Refining", done, len(pks))
        item = library.find_item(workspace, pk)
        if pk in started:
            loop = loops.read_loop(workspace, started[pk], OWNER)
        else:
            loop = loops.create_loop(workspace, OWNER, refining.trace_for_item(item, settings), pk, batch)
        has_changed = loop.trace.stage != "done"
        refining.drive(loop.trace, workspace.images, models, stage_progress, partial(loops.save_loop, workspace, loop))
        if referee and _add_referee(workspace, host, loop.trace, referee, stage_progress):
            loops.save_loop(workspace, loop)
            has_changed = True
        folder = out / f"{pk:05}-{re.sub(r'[^A-Za-z0-9_-]+', '_', item.id)[:60]}"
        if has_changed or not (folder / "trace.json").exists():
            write_files(loop.trace, workspace.images, folder)
        cases.append(case_of(loop.trace, referee, item.id, folder.name))

    report = report_on(
        cases, settings.rounds, verifier=host.spec("verifier"), generator=host.spec("generator"), referee=referee
    )
    _write_report(report, cases, out)
    return report


def _batch_name(out: Path, host: ModelHost, settings: LoopSettings) -> str:
    """All that must be the same for a job to carry on another's loops."""
    options = host.options.model_dump(exclude_defaults=True)
    return json.dumps([out.name, host.spec("verifier"), host.spec("generator"), options, settings.model_dump()])


def _add_referee(workspace: Workspace, host: ModelHost, trace: Trace, spec: str, progress: Progress) -> bool:
    """A second verifier's verdict on the first image and on each new best. Returns whether any was lacking."""
    lacking = [step for step in milestones(trace) if spec not in step.referees]
    if lacking:
        referee = ModelChoice.of(workspace, host, spec, VerifierOptions())
        verdicts = referee.verify([query_for_step(trace, step, workspace.images) for step in lacking], progress)
        for step, verdict in zip(lacking, verdicts, strict=True):
            step.referees[spec] = verdict
    return bool(lacking)


def _write_report(report: RepairReport, cases: list[RepairCase], out: Path) -> None:
    listed = report.model_dump() | {"cases": [case.model_dump() for case in cases]}
    files = {
        "report.json": json.dumps(listed, indent=1, ensure_ascii=False) + "\n",
        "pass_rate.svg": render("pass_rate.svg", report=report),
        "report.html": render_document("Refine report", "refine_report.html", report=report, cases=cases),
    }
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8")
