"""Importing ROVER's tasks and outputs, and producing outputs with the studio's models."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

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


@dataclass(frozen=True)
class ProducedOutputs:
    run: str
    produced: int
    failed: int
    summary: str


def import_path(
    workspace: Workspace, path: Path, run: str | None, progress: Progress, root: Path | None = None
) -> tuple[ImportReport, str]:
    """A folder of outputs becomes a run. Anything else is read as tasks."""
    if files.output_files(path):
        run = run or path.resolve().name
        report = files.import_outputs(workspace, path, run, progress)
        summary = f'Added {report.added:,} outputs to the run "{run}".'
    else:
        report = files.import_tasks(workspace, path, progress, root)
        summary = f"Added {report.added:,} tasks."
    if report.known:
        summary += f" {report.known:,} were already there."
    if report.refused:
        summary += f" {report.refused:,} were refused."
    return report, summary


def import_examples(workspace: Workspace, progress: Progress) -> str:
    _, about_tasks = import_path(workspace, EXAMPLES / "tasks.jsonl", "examples", progress)
    _, about_outputs = import_path(workspace, EXAMPLES, "examples", progress)
    return f"{about_tasks} {about_outputs}"


def message(workspace: Workspace, images: list[str], text: str, max_pixels: int) -> Message:
    convention = CONVENTIONS[DEFAULT_CONVENTION]
    pictures = map(workspace.images.picture, images)
    return Message([(picture, convention.sent_size(picture.size, max_pixels)) for picture in pictures], text)


def _solver(workspace: Workspace, host: ModelHost, model: str, seed: int, progress: Progress) -> Solver:
    images = workspace.images
    chat = cache(lambda: host.chat(model, progress))  # loaded on first use, since the direct mode needs none

    def ask(names: list[str], text: str) -> str:
        request = message(workspace, names, text, host.options.pixel_limit)
        sampling = Sampling(host.options.max_tokens or _REASONING_TOKENS)
        replies = host.chat_reply(chat(), [request], sampling, progress).result()
        return replies[0].text.strip()

    def edit(name: str, text: str) -> Image.Image:
        generator = host.generator(progress)
        image = images.load(name)
        if generator.whole_image_refusal:
            raise ModelUnavailable(f"{generator.name} cannot edit a whole image: use a diffusion model as --generator.")
        whole = Box.whole(image.size)
        job = PaintRequest(*regions.crop(image, whole, whole, generator.working_size(image.size)), text, [], seed)
        painted = host.run(
            lambda: generator.paint(job, progress), progress, urgent=False, is_remote=generator.is_remote
        )
        return regions.fitted(painted, image, whole, whole)

    def repair(name: str, references: list[str], prompt: str) -> str:
        settings = LoopSettings(rounds=_REPAIR_ROUNDS, seed=seed)
        trace = Trace.starting_from(
            name, images.picture(name).size, prompt=prompt, references=references, settings=settings
        )
        refining.drive(trace, images, ModelChoice.of(workspace, host), progress)
        return str(trace.steps[trace.best].image)

    return Solver(ask, edit, images.add, repair)


def _made_with(host: ModelHost, mode: Mode, model: str, seed: int) -> store.MadeWith:
    """Only the models that this mode uses, so that changing another does not stop a run from resuming."""
    specs = {}
    if mode != "direct":
        specs["model"] = model
    if mode != "text":
        specs["generator"] = host.spec("generator")
    if mode == "repair":
        specs["verifier"] = host.spec("verifier")
    return {"mode": mode, "seed": seed, **{role: spec for role, spec in specs.items() if spec}}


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
) -> ProducedOutputs:
    """Every task of the mode's kind that the run lacks. A task fails alone, and is tried again next time."""
    tasks = {pk: task for pk, task in store.read_tasks(workspace).items() if task.kind == MODES[mode]}
    if not tasks:
        raise RedmarkError(f"The workspace has no ROVER-{MODES[mode]} tasks: add some with `redmark rover import`.")
    model = model or host.vlm_spec()
    made_with = _made_with(host, mode, model, seed)
    finished = store.finished_tasks(workspace, run, made_with)
    lacking = [pk for pk in list(tasks)[:limit] if pk not in finished]
    solver = _solver(workspace, host, model, seed, progress.child())
    errors = Counter[str]()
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
    failed = errors.total()
    produced = len(lacking) - failed
    summary = f'Produced {produced:,} outputs in the run "{run}".'
    if failed:
        commonest, _ = errors.most_common(1)[0]
        summary += f" {failed:,} failed: {commonest}"
    return ProducedOutputs(run=run, produced=produced, failed=failed, summary=summary)


def write_outputs(workspace: Workspace, run: str, folder: Path) -> None:
    """As the authors' judge reads them."""
    folder.mkdir(parents=True, exist_ok=True)
    for case in store.read_cases(workspace, run):
        stem = f"gen_{case.task.id}"  # a task's id is safe as a file name
        if case.output.image:
            workspace.images.load(case.output.image).save(folder / f"{stem}.png", compress_level=1)
        if case.output.reasoning:
            (folder / f"{stem}.txt").write_text(case.output.reasoning, encoding="utf-8")
