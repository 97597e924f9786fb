"""Training a verifier on a workspace, and comparing it with the model that it started from."""

import json
import shutil
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.training.settings import METRICS, Example, TrainingSettings
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm.checkpoints import CARD, ENDPOINT_PREFIX, Checkpoint, read_checkpoint
from redmark.storage import library
from redmark.storage.exporting.splits import splitter_for
from redmark.storage.scoring.figures import Evaluation
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.predicting import run_verifier

PLAN = "plan.json"
_MOST_COMPARED = 2000


class Plan(BaseModel):
    """Fixed at the start, so that every process and every resumption sees the same data while people annotate."""

    settings: TrainingSettings
    dialect: dict[str, JsonValue]
    examples: list[Example]
    left_out: int = 0  # items with a truth, and fewer answers than the overlap


class TrainingResult(BaseModel):
    out: Path
    trained_on: int
    held_out: int
    left_out: int = 0
    before: Evaluation | None = Field(default=None, exclude_if=lambda value: value is None)
    after: Evaluation | None = Field(default=None, exclude_if=lambda value: value is None)


def _examples(workspace: Workspace, val_share: float) -> list[Example]:
    split_of = splitter_for(workspace, val_share)
    settings = workspace.settings()
    return [
        Example(
            item_pk=item.pk,
            images=[*item.references, item.image],
            size=item.size,
            prompt=item.prompt,
            question=item.question,
            truth=item.truth.with_actions(settings.labels),
            held_out=split_of(item.image) == "val",
        )
        for item in library.select_items(workspace, Matching(active=True, settled=True, overlap=settings.overlap))
        if item.truth
    ]


def _plan(workspace: Workspace, settings: TrainingSettings, dialect: dict[str, JsonValue], out: Path) -> Plan:
    """The plan of the run in `out`, which is written now if the run is new."""
    if (out / PLAN).is_file():
        plan = Plan.model_validate_json((out / PLAN).read_bytes())
        planned = plan.settings.model_copy(update={"micro_batch": settings.micro_batch})  # it changes no result
        if planned != settings or plan.dialect != dialect:
            raise RedmarkError(
                f"{out} holds a run with other settings: give the same ones to resume it, or choose another folder."
            )
        return plan
    if out.exists() and any(out.iterdir()):
        raise RedmarkError(f"{out} holds other files: choose a new or empty folder.")
    with_truth = len(library.select_keys(workspace, Matching(active=True, settled=True)))
    examples = _examples(workspace, settings.val)
    plan = Plan(settings=settings, dialect=dialect, examples=examples, left_out=max(with_truth - len(examples), 0))
    if all(example.held_out for example in plan.examples):
        raise RedmarkError(
            "There is nothing to train on: annotate some items as often as the overlap asks, or make some with "
            "`redmark synth`."
        )
    out.mkdir(parents=True, exist_ok=True)
    (out / PLAN).write_text(plan.model_dump_json(exclude_defaults=True), encoding="utf-8")
    return plan


def _write_card(out: Path, plan: Plan, started_from: Checkpoint, dialect: dict[str, JsonValue]) -> None:
    """How to speak to the model, and every image that it has been trained on, so that scores can leave those out."""
    seen = {name for example in plan.examples if not example.held_out for name in example.images}
    seen.update(started_from.card.get("training_images", ()))
    card = {**dialect, "training_images": sorted(seen)}
    (out / CARD).write_text(json.dumps(card, indent=1, ensure_ascii=False), encoding="utf-8")


def train(
    workspace: Workspace, settings: TrainingSettings, options: VerifierOptions, out: Path, progress: Progress
) -> TrainingResult | None:
    """Returns a result only in the one process that should report, under `accelerate launch`."""
    try:
        from accelerate import PartialState

        from redmark.models import hardware
        from redmark.models.training import trainers
    except ImportError as error:
        raise RedmarkError('Training needs its extra: pip install ".[train]".') from error

    if settings.method == "rl" and settings.batch_size % settings.rollouts:
        raise RedmarkError(f"--batch-size must be a multiple of --rollouts, which is {settings.rollouts}.")
    if settings.model.startswith(ENDPOINT_PREFIX):
        raise RedmarkError("A model behind a server cannot be trained: give its Hub id or folder.")
    checkpoint = read_checkpoint(settings.model)
    settings = settings.model_copy(update={"model": checkpoint.spec})
    dialect = options.with_labels(workspace.settings().labels).dialect_for(checkpoint)
    trainers.require_memory(checkpoint, settings)
    processes = PartialState(cpu=hardware.device() == "cpu")
    with processes.main_process_first():
        plan = _plan(workspace, settings, dialect.recorded(), out)
    is_finished = (out / CARD).exists()  # the card is written last
    if not is_finished:
        saved_here = trainers.train(
            checkpoint, dialect, settings, plan.examples, workspace.images.picture, out, progress
        )
        if saved_here:
            _write_card(out, plan, checkpoint, dialect.recorded())
            shutil.rmtree(out / "checkpoints", ignore_errors=True)
    if not processes.is_main_process:
        return None
    held_out = sum(example.held_out for example in plan.examples)
    return TrainingResult(out=out, trained_on=len(plan.examples) - held_out, held_out=held_out, left_out=plan.left_out)


def read_metrics(out: Path) -> list[dict[str, float]]:
    """One entry a step. A step that a resumed run did again counts once."""
    path = out / METRICS
    if not path.exists():
        return []
    steps: dict[int, dict[str, float]] = {}
    for line in path.read_text().splitlines():
        if line.endswith("}"):  # the trainer may be halfway through writing the last line
            figures = json.loads(line)
            steps.setdefault(figures["step"], {}).update(figures)
    return [steps[step] for step in sorted(steps)]


def compare(workspace: Workspace, host: ModelHost, out: Path, progress: Progress) -> tuple[str, str] | None:
    """Runs the model before and after on the held-out items. Returns the two runs' names, or None if there are none."""
    plan = Plan.model_validate_json((out / PLAN).read_bytes())
    held_out = [example.item_pk for example in plan.examples if example.held_out][:_MOST_COMPARED]
    if not held_out:
        return None
    options = VerifierOptions(max_tokens=plan.settings.max_tokens).over(plan.dialect)
    before = f"{out.name}-before"
    after = out.name
    for name, spec in ((before, plan.settings.model), (after, str(out.resolve()))):
        models = ModelChoice.of(workspace, host, spec, options)
        run_verifier(workspace, models, name, progress, Matching(keys=held_out))
    return before, after
