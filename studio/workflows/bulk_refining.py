"""Refine over a workspace's failing items, and what it did to them."""

import json
import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import select

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.refine.loop import compare, query_for_step
from redmark.models.refine.trace import LoopSettings, Step, Trace
from redmark.models.verdict import Verdict
from redmark.models.verifiers.base import VerifierOptions
from redmark.storage import loops, runs
from redmark.storage.records import item_row
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.runtime.rendering import render, render_document
from redmark.studio.workflows import refining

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
) -> dict[str, Any]:
    """Every stage is stored, so the same command carries on where it was stopped."""
    with workspace.read() as connection:
        failing = loops.failing(runs.require_run(connection, run).pk if run else None)
        pks = connection.scalars(select(items.c.pk).where(failing).order_by(items.c.pk)).all()
    if not pks:
        raise RedmarkError("No item fails: verify or annotate some first, or give an image and its --prompt.")
    batch = json.dumps(
        [
            out.name,
            host.spec("verifier"),
            host.spec("generator"),
            host.options.model_dump(exclude_defaults=True),
            settings.model_dump(),
        ]
    )
    started, cases = loops.batch_loops(workspace, batch), []
    stage_progress = progress.child()
    for done, pk in enumerate(pks):
        progress.update("Refining", done, len(pks))
        with workspace.read() as connection:
            item = item_row(connection, pk)
        loop_id = started.get(pk) or loops.create_loop(
            workspace, OWNER, refining.trace_for_item(item, settings).model_dump(), pk, batch
        )
        trace = Trace.model_validate(loops.read_loop(workspace, loop_id, OWNER).trace)
        save = partial(_save, workspace, loop_id, trace)
        folder, unfinished = out / f"{pk:05}-{re.sub(r'[^A-Za-z0-9_-]+', '_', item.id)[:60]}", trace.stage != "done"
        refining.drive(trace, workspace.images, host, stage_progress, save)
        if referee and _referee(workspace, host, trace, referee, stage_progress):
            save()
            unfinished = True
        if unfinished or not (folder / "trace.json").exists():
            refining.write_files(trace, workspace.images, folder)
        cases.append(
            _case(trace, referee) | {"id": item.id, "prompt": item.prompt or item.question, "folder": folder.name}
        )

    report = _report(cases, settings.rounds) | {
        "verifier": host.spec("verifier"),
        "generator": host.spec("generator"),
        "referee": referee,
    }
    (out / "report.json").write_text(
        json.dumps(report | {"cases": cases}, indent=1, ensure_ascii=False) + "\n", encoding="utf-8"
    )
    (out / "pass_rate.svg").write_text(render("pass_rate.svg", report=report), encoding="utf-8")
    (out / "report.html").write_text(
        render_document("Refine report", "refine_report.html", report=report, cases=cases), encoding="utf-8"
    )
    return report


def _save(workspace: Workspace, loop_id: str, trace: Trace) -> None:
    loops.save_loop(workspace, loop_id, trace.model_dump())


def _milestones(trace: Trace) -> list[Step]:
    return [trace.steps[0], *(step for step in trace.steps if step.improved)]


def _referee(workspace: Workspace, host: ModelHost, trace: Trace, spec: str, progress: Progress) -> bool:
    """A second verifier's verdict on the first image and on each new best. Returns whether any was lacking."""
    lacking = [step for step in _milestones(trace) if spec not in step.referees]
    if lacking:
        referee = host.verifier(progress, spec, VerifierOptions())
        queries = [query_for_step(trace, step, workspace.images) for step in lacking]
        for step, verdict in zip(lacking, host.verify(referee, queries, progress).result(), strict=True):
            step.referees[spec] = verdict
    return bool(lacking)


def _case(trace: Trace, referee: str | None) -> dict[str, Any]:
    graded: list[tuple[int, Verdict | None]] = [
        (step.round, step.referees[referee] if referee else step.verdict) for step in _milestones(trace)
    ]
    before, after = graded[0][1], graded[-1][1]
    answers = [verdict.answer if verdict else None for verdict in (before, after)]
    if None in answers:
        outcome = "unjudged"
    else:
        outcome = "fixed" if answers == [False, True] else "harmed" if compare(after, before) < 0 else "unchanged"
    first, rounds = trace.steps[0].verdict, max(step.round for step in trace.steps)
    return {
        "outcome": outcome,
        "label": first.boxes[0].label if first and first.boxes else "none" if first and first.answer else "whole image",
        "ending": trace.ending,
        "rounds": rounds,
        "wasted": rounds - (len(graded) - 1),
        "passes": [(round_number, bool(verdict and verdict.answer)) for round_number, verdict in graded],
    }


def _report(cases: list[dict[str, Any]], rounds: int) -> dict[str, Any]:
    def totals(group: list[dict[str, Any]]) -> dict[str, int]:
        outcomes = Counter(case["outcome"] for case in group)
        counts = {outcome: outcomes[outcome] for outcome in ("fixed", "unchanged", "harmed", "unjudged")}
        return {
            "n": len(group),
            **counts,
            "rounds": sum(case["rounds"] for case in group),
            "rounds_wasted": sum(case["wasted"] for case in group),
        }

    by_label = defaultdict(list)
    for case in cases:
        by_label[case["label"]].append(case)
    passing = [
        sum([passed for at, passed in case["passes"] if at <= limit][-1] for case in cases) / len(cases)
        for limit in range(rounds + 1)
    ]
    labelled = {label: totals(group) for label, group in sorted(by_label.items())}
    return totals(cases) | {
        "pass_rate_by_round": passing,
        "endings": Counter(case["ending"] for case in cases),
        "by_label": labelled,
    }
