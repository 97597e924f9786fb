"""Training a verifier on a workspace, and comparing it with the model that it started from."""

import json
import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.training.settings import METRICS, Example, TrainingSettings
from redmark.models.verifiers.base import VerifierOptions
from redmark.models.vlm.checkpoints import CARD, ENDPOINT_PREFIX, read_checkpoint
from redmark.storage.exporting.writing import Splitter
from redmark.storage.records import item_pages
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows.verifying import run_verifier, with_labels

PLAN = "plan.json"
_MOST_COMPARED = 2000


class Plan(BaseModel):
    """Fixed at the start, so that every process and every resumption sees the same data while people annotate."""

    settings: TrainingSettings
    dialect: dict[str, Any]
    examples: list[Example]


def _examples(workspace: Workspace, val_share: float) -> list[Example]:
    with workspace.read() as connection:
        side = Splitter(connection, val_share)
        return [
            Example(
                item_pk=item.pk,
                images=[*item.references, item.image],
                size=(item.width, item.height),
                prompt=item.prompt,
                question=item.question,
                truth=item.truth,
                held_out=side(item.image) == "val",
            )
            for page in item_pages(connection, items.c.truth.is_not(None), ~items.c.archived)
            for item in page
        ]


def _plan(workspace: Workspace, settings: TrainingSettings, dialect: dict[str, Any], out: Path) -> Plan:
    if (out / PLAN).is_file():
        plan = Plan.model_validate_json((out / PLAN).read_bytes())
        if (plan.settings.model_copy(update={"micro_batch": settings.micro_batch}), plan.dialect) != (
            settings,
            dialect,
        ):
            raise RedmarkError(
                f"{out} holds a run with other settings: give the same ones to resume it, or choose another folder."
            )
        return plan
    if out.exists() and any(out.iterdir()):
        raise RedmarkError(f"{out} holds other files: choose a new or empty folder.")
    plan = Plan(settings=settings, dialect=dialect, examples=_examples(workspace, settings.val))
    if all(example.held_out for example in plan.examples):
        raise RedmarkError("There is nothing to train on: annotate some items, or make some with `redmark synth`.")
    out.mkdir(parents=True, exist_ok=True)
    (out / PLAN).write_text(plan.model_dump_json(exclude_defaults=True), encoding="utf-8")
    return plan


def train(
    workspace: Workspace, settings: TrainingSettings, options: VerifierOptions, out: Path, progress: Progress
) -> Plan | None:
    """Returns the plan in the one process that should report, under `accelerate launch`."""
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
    dialect = checkpoint.dialect(with_labels(workspace, options))
    trainers.require_memory(checkpoint, settings)
    with (processes := PartialState(cpu=hardware.device() == "cpu")).main_process_first():
        plan = _plan(workspace, settings, dialect.recorded(), out)
    if not (out / CARD).exists() and trainers.train(
        checkpoint, dialect, settings, plan.examples, workspace.images.path, out, progress
    ):
        seen = {name for example in plan.examples if not example.held_out for name in example.images}
        card = dialect.recorded() | {"training_images": sorted(seen | set(checkpoint.card.get("training_images", ())))}
        (out / CARD).write_text(json.dumps(card, indent=1, ensure_ascii=False), encoding="utf-8")
        shutil.rmtree(out / "checkpoints", ignore_errors=True)
    return plan if processes.is_main_process else None


def read_metrics(out: Path) -> list[dict[str, float]]:
    """One entry a step. A step that a resumed run did again counts once."""
    steps: dict[int, dict[str, float]] = {}
    path = out / METRICS
    for line in path.read_text().splitlines() if path.exists() else ():
        if line.endswith("}"):
            figures = json.loads(line)
            steps.setdefault(figures["step"], {}).update(figures)
    return [steps[step] for step in sorted(steps)]


def compare(workspace: Workspace, host: ModelHost, out: Path, progress: Progress) -> tuple[str, str] | None:
    """Runs the model before and after on the held-out items. Returns the two runs' names, or None if there are none."""
    plan = Plan.model_validate_json((out / PLAN).read_bytes())
    held_out = [example.item_pk for example in plan.examples if example.held_out][:_MOST_COMPARED]
    if not held_out:
        return None
    options = VerifierOptions.model_validate(plan.dialect | {"max_tokens": plan.settings.max_tokens})
    names = (f"{out.name}-before", out.name)
    for name, spec in zip(names, (plan.settings.model, str(out.resolve())), strict=True):
        run_verifier(workspace, host, name, spec, options, progress, where=[items.c.pk.in_(held_out)])
    return names
