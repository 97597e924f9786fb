"""Starting a Refine loop and running it."""

from collections.abc import Callable, Sequence
from itertools import islice

from redmark.models.errors import RedmarkError, describe
from redmark.models.progress import Progress
from redmark.models.refine import loop, steering
from redmark.models.refine.tools import Images, Tools
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.models.verdict import Judgement, Region
from redmark.storage.image_store import StoredImage
from redmark.storage.records import StoredItem
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.verifying import checked_prompt


def trace_for_item(item: StoredItem, settings: LoopSettings) -> Trace:
    """What people have said of the item comes before the verifier's word."""
    trace = Trace.starting_from(
        item.image,
        item.size,
        prompt=item.prompt,
        question=item.question,
        references=item.references,
        meta=item.meta,
        settings=settings.model_copy(),
    )
    truth = item.truth
    if truth and truth.source == "person":
        steering.start_from_truth(trace, Judgement.model_validate(vars(truth)))
    return trace


def trace_for_image(image: StoredImage | None, prompt: str, settings: LoopSettings) -> Trace:
    """With no image, the loop begins by drawing one."""
    if image is None:
        return Trace.starting_from(None, prompt=checked_prompt(prompt), settings=settings)
    return Trace.starting_from(image.name, image.size, prompt=checked_prompt(prompt), settings=settings)


def start_from_boxes(trace: Trace, boxes: Sequence[object]) -> None:
    """A person's boxes, as Regions or their fields, stand in for the first verdict."""
    if trace.size is None:
        raise RedmarkError("Boxes need an image.")
    try:
        regions = [Region.model_validate(box).inside(trace.size) for box in boxes]
    except ValueError as error:
        raise RedmarkError(f"That box is refused: {describe(error)}.") from error
    steering.correct(trace, 0, Judgement(answer=False, boxes=regions))


def drive(
    trace: Trace,
    images: Images,
    models: ModelChoice,
    progress: Progress,
    save: Callable[[], object] = lambda: None,
    *,
    stages: int | None = None,
) -> None:
    """Runs the loop to its end, or for this many stages, and calls `save` after each."""
    for _ in islice(loop.run(trace, Tools(images, models, progress)), stages):
        save()


def require_attempt(trace: Trace) -> None:
    """Raises where a loop ended with nothing tried, through an error and not through a verdict."""
    first, *attempts = trace.steps
    if attempts and all(step.outcome == "failed" for step in attempts):
        raise RedmarkError(attempts[0].note)
    if first.correction and trace.ending == "cannot" and not attempts:
        raise RedmarkError(trace.message)
