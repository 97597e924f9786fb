"""A loop's steps as items of the workspace, so that what people correct there becomes data."""

from pathlib import Path

from redmark.models.errors import RedmarkError
from redmark.models.refine import steering
from redmark.models.refine.trace import Step
from redmark.models.verdict import Judgement
from redmark.storage import library
from redmark.storage.annotating import annotations, review
from redmark.storage.exporting.splits import SOURCE_IMAGE
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry, import_entries
from redmark.storage.loops import StoredLoop
from redmark.storage.records import Annotation, Prediction, Record, StoredItem, identity_of
from redmark.storage.runs import MAX_NAME
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace


def _item_for_step(workspace: Workspace, loop: StoredLoop, index: int) -> StoredItem:
    """The workspace's item for a step's image, added with the step's verdict if it is not there yet."""
    trace = loop.trace
    size = trace.size
    step = trace.steps[index] if 0 <= index < len(trace.steps) else None
    if not (step and step.image and size):
        raise RedmarkError("That step has no image.")
    image = step.image
    first = trace.steps[0].image
    source = library.find_item(workspace, loop.item_pk).meta.get(SOURCE_IMAGE, first) if loop.item_pk else first

    def record(files: ImageFiles) -> Record:
        return Record(
            id=f"refined-{image[:12]}",
            image=files.adopt(image, size),
            references=[str(workspace.images.path(name)) for name in trace.references],
            prompt=trace.prompt,
            question=trace.question,
            meta={SOURCE_IMAGE: source, "generator": step.generator, "round": step.round} if image != first else {},
            predictions=[Prediction(run=_run_name(step), **vars(step.verdict))] if step.verdict else [],
        )

    report = import_entries(workspace, [Entry("The step", record)], "Refine")
    if report.problems:
        raise RedmarkError(report.problems[0])
    identity = identity_of(image, trace.references, trace.prompt, trace.question)
    return next(library.select_items(workspace, Matching(identities=[identity])))


def _run_name(step: Step) -> str:
    return f"refine:{Path(step.verifier).name}"[:MAX_NAME]


def correct_step(workspace: Workspace, loop: StoredLoop, index: int, annotator: str, correction: Judgement) -> None:
    """Saves a person's verdict on a step as an annotation of that image, and has the loop go on from it."""
    item = _item_for_step(workspace, loop, index)
    correction = correction.with_actions(workspace.settings().labels)
    revision = Annotation(annotator=annotator, shown_run=_run_name(loop.trace.steps[index]), **vars(correction))
    annotations.annotate(workspace, item.pk, revision)
    boxes = [region.inside(item.size) for region in correction.boxes]
    steering.correct(loop.trace, index, correction.model_copy(update={"boxes": boxes}))


def send_step_to_queue(workspace: Workspace, loop: StoredLoop, index: int) -> str:
    """Returns its item's id."""
    item = _item_for_step(workspace, loop, index)
    review.send_to_queue(workspace, Matching(keys=[item.pk]))
    return item.id
