"""Importing ROVER's tasks and outputs, and producing outputs with the studio's models."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from redmark.assets import ASSETS
from redmark.models.errors import ModelUnavailable, RedmarkError, Stopped, describe
from redmark.models.generators.base import PaintRequest
from redmark.models.progress import Progress
from redmark.models.refine import regions
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.models.rover.solving import Solver
from redmark.models.rover.tasks import MODES, Mode, Output
from redmark.models.verdict import Box
from redmark.models.vlm.chat import Message, Sampling
from redmark.models.vlm.conventions import CONVENTIONS, DEFAULT_CONVENTION
from redmark.storage.importing.report import ImportReport
from redmark.storage.rover import files, store
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows import refining
from redmark.studio.workflows.choice import ModelChoice

EXAMPLES = ASSETS / "examples" / "rover"
_REASONING_TOKENS = 400
_REPAIR_ROUNDS = 3


def import_path(
    workspace: Workspace, path: Path, run: str | None, progress: Progress, root: Path | None = None
) -> tuple[ImportReport, str]:
    """A folder of outputs becomes a run. Anything else is read as tasks."""
    if files.output_files(path):
        run = run or path.resolve().name
        report, what = files.import_outputs(workspace, path, run, progress), f'outputs to the run "{run}"'
    else:
        report, what = files.import_tasks(workspace, path, progress, root), "tasks"
    known, refused = (
        f" {report.known:,} were already there." * bool(report.known),
        f" {report.refused:,} were refused." * bool(report.refused),
    )
    return report, f"Added {report.added:,} {what}.{known}{refused}"


def import_examples(workspace: Workspace, progress: Progress) -> str:
    return " ".join(
        import_path(workspace, path, "examples", progress)[1] for path in (EXAMPLES / "tasks.jsonl", EXAMPLES)
    )


def message(workspace: Workspace, images: list[str], text: str, max_pixels: int) -> Message:
    pictures = map(workspace.images.picture, images)
    return Message(
        [(picture, CONVENTIONS[DEFAULT_CONVENTION].sent_size(picture.size, max_pixels)) for picture in pictures], text
    )


def _solver(workspace: Workspace, host: ModelHost, model: str, seed: int, progress: Progress) -> Solver:
    images, chat = workspace.images, cache(lambda: host.chat(model, progress))

    def ask(names: list[str], text: str) -> str:
        request = message(workspace, names, text, host.options.pixel_limit)
        return (
            host.chat_reply(chat(), [request], Sampling(host.options.max_tokens or _REASONING_TOKENS), progress)
            .result()[0]
            .text.strip()
        )

    def edit(name: str, text: str) -> Image.Image:
        generator, image = host.generator(progress), images.load(name)
        if refusal := generator.refusal(None):
            raise ModelUnavailable(refusal.replace("draw a box, or ", ""))
        whole = Box.whole(image.size)
        job = PaintRequest(*regions.crop(image, whole, whole, generator.working_size(image.size)), text, [], seed)
        return regions.fitted(
            host.run(lambda: generator.paint(job, progress), progress, urgent=False), image, whole, whole
        )

    def repair(name: str, references: list[str], prompt: str) -> str:
        settings = LoopSettings(rounds=_REPAIR_ROUNDS, seed=seed)
        trace = Trace.starting_from(
            name, images.picture(name).size, prompt=prompt, references=references, settings=settings
        )
        refining.drive(trace, images, ModelChoice.of(workspace, host), progress)
        return str(trace.steps[trace.best].image)

    return Solver(ask, edit, images.add, repair)


def produce(
    workspace: Workspace,
    host: ModelHost,
    run: str,
    mode: Mode,
    model: str | None,
    progress: Progress,
    *,
    seed: int = 0,
    limit: int | None = None,
) -> dict[str, Any]:
    """Every task of the mode's kind that the run lacks. A task fails alone, and is tried again next time."""
    tasks = {pk: task for pk, task in store.read_tasks(workspace).items() if task.kind == MODES[mode]}
    if not tasks:
        raise RedmarkError(f"The workspace has no ROVER-{MODES[mode]} tasks: add some with `redmark rover import`.")
    model = model or host.vlm_spec()
    used = {
        "model": mode != "direct" and model,
        "generator": mode != "text" and host.spec("generator"),
        "verifier": mode == "repair" and host.spec("verifier"),
    }
    made_with = {"mode": mode, "seed": seed} | {role: spec for role, spec in used.items() if spec}
    finished = store.finished_tasks(workspace, run, made_with)
    lacking, inner = [pk for pk in list(tasks)[:limit] if pk not in finished], progress.child()
    solver, errors = _solver(workspace, host, model, seed, inner), Counter[str]()
    for done, pk in enumerate(lacking):
        progress.update("Producing outputs", done, len(lacking))
        try:
            output = solver.solve(tasks[pk], mode)
        except (Stopped, ModelUnavailable):
            raise
        except Exception as error:
            output = Output(error=describe(error))
            errors[output.error] += 1
        store.save_output(workspace, run, pk, made_with, output)
    cause = f" {errors.total():,} failed: {errors.most_common(1)[0][0]}" if errors else ""
    return {
        "run": run,
        "produced": len(lacking) - errors.total(),
        "failed": errors.total(),
        "summary": f'Produced {len(lacking) - errors.total():,} outputs in the run "{run}".{cause}',
    }


def write_outputs(workspace: Workspace, run: str, folder: Path) -> None:
    """As the authors' judge reads them."""
    folder.mkdir(parents=True, exist_ok=True)
    for case in store.read_cases(workspace, run):
        stem = f"gen_{re.sub(r'[^A-Za-z0-9_.-]', '_', case.task.id)}"
        if case.output.image:
            workspace.images.load(case.output.image).save(folder / f"{stem}.png", compress_level=1)
        if case.output.reasoning:
            (folder / f"{stem}.txt").write_text(case.output.reasoning, encoding="utf-8")
