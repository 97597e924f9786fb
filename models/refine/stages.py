"""The work of each of the loop's stages."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from PIL import Image

from redmark.models.errors import ModelUnavailable, Stopped, describe, is_out_of_memory
from redmark.models.generators.base import Generator, PaintRequest
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.refine import regions
from redmark.models.refine.trace import SEEDS, Edit, Step, Trace
from redmark.models.verdict import Box, Labels, Region, Size, Verdict
from redmark.models.verifiers.base import Query, Verifier

T = TypeVar("T")
_LONGEST_INSTRUCTION = 2000  # characters


class Images(Protocol):
    """Where a trace's images are kept, by the hash of their content."""

    def add(self, image: Image.Image) -> str: ...
    def load(self, name: str) -> Image.Image: ...
    def picture(self, name: str, size: Size | None = None) -> Picture: ...


class Models(Protocol):
    """Each loads when it is first asked for, since that can take minutes."""

    @property
    def labels(self) -> Labels: ...
    def verifier(self, progress: Progress) -> Verifier: ...
    def generator(self, progress: Progress) -> Generator: ...
    def verify(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]: ...
    def in_turn(self, call: Callable[[], T], progress: Progress) -> T: ...


class Tools(NamedTuple):
    images: Images
    models: Models
    progress: Progress


def query_for_step(trace: Trace, step: Step, images: Images) -> Query:
    references = tuple(images.picture(name) for name in trace.references)
    return Query(images.picture(str(step.image), trace.size), trace.prompt, trace.question, references, trace.meta)


def draw_first_image(trace: Trace, tools: Tools) -> None:
    images, models, progress = tools
    generator = models.generator(progress)
    seed = trace.settings.seed
    progress.update("Drawing the first image")
    image = models.in_turn(partial(generator.create, trace.prompt, seed, progress), progress).convert("RGB")
    trace.steps = [Step(image=images.add(image), seed=seed, generator=generator.name, outcome="start")]
    trace.size = image.size


def verify(trace: Trace, tools: Tools) -> None:
    """Rates the round's candidates or, before any round, the image itself."""
    images, models, progress = tools
    name = models.verifier(progress).name
    steps = trace.pending
    if steps:
        # Two verifiers' ratings cannot be compared, so one that takes a loop over rates the candidates' rivals too.
        rivals = [trace.steps[index] for index in {trace.current, trace.best}]
        steps += [step for step in rivals if step.verdict and step.verifier != name]
    else:
        steps = [trace.steps[trace.current]]
    progress.update("Verifying")
    verdicts = models.verify([query_for_step(trace, step, images) for step in steps], progress)
    for step, verdict in zip(steps, verdicts, strict=True):
        step.verdict = verdict
        step.verifier = name


def crop(trace: Trace, tools: Tools) -> bool:
    """Plans the round's edits. False, with the loop ended, if the generator can do none of them."""
    judgement = trace.steps[trace.current].judgement
    assert judgement
    assert trace.size
    generator = tools.models.generator(tools.progress)
    errors = judgement.with_actions(tools.models.labels).boxes
    refusals = [generator.refusal(error) for error in errors] or [generator.refusal(None)]
    trace.message = " ".join(dict.fromkeys(filter(None, refusals)))
    if all(refusals):
        trace.end("cannot", trace.message)
        return False

    possible = [error for error in errors if not generator.refusal(error)]
    plan = []
    for region, members in regions.merge(possible, trace.size) or [(Box.whole(trace.size), [])]:
        window = regions.window_around(region, generator.context, trace.size)
        size = _size_of(window)
        goal = trace.prompt or trace.question
        text = generator.wording(_in_crop(members, window, size), size, goal, judgement.explanation)
        plan.append(Edit(errors=members, region=region, window=window, text=text[:_LONGEST_INSTRUCTION]))
    trace.plan = plan
    trace.planned_for = generator.name
    return True


def is_planned_for_another_generator(trace: Trace, tools: Tools) -> bool:
    return trace.planned_for not in ("", tools.models.generator(tools.progress).name)


def regenerate(trace: Trace, tools: Tools) -> None:
    """Adds the round's candidates, each with a patch for every edit of the plan, or with the cause of its failure."""
    settings = trace.settings
    generator = tools.models.generator(tools.progress)
    image = tools.images.load(str(trace.steps[trace.current].image))
    round_number = max(step.round for step in trace.steps) + 1
    candidates = []
    for index in range(settings.candidates):
        which = f" candidate {index + 1} of {settings.candidates}" if settings.candidates > 1 else ""
        seed = (settings.seed + index) % SEEDS
        edits = [edit.model_copy() for edit in trace.plan]
        step = Step(parent=trace.current, round=round_number, seed=seed, generator=generator.name, edits=edits)
        try:
            for edit in step.edits:
                tools.progress.update(f"Regenerating{which}")
                edit.patch = tools.images.add(_patch(generator, image, edit, seed, tools))
        except (Stopped, ModelUnavailable):
            raise
        except Exception as error:
            step.outcome = "failed"
            step.note = "The generator ran out of memory." if is_out_of_memory(error) else describe(error)
        candidates.append(step)
    tools.progress.check()

    trace.steps += candidates
    trace.plan = []
    trace.spent += 1
    settings.seed = (settings.seed + settings.candidates) % SEEDS


def _patch(generator: Generator, image: Image.Image, edit: Edit, seed: int, tools: Tools) -> Image.Image:
    size = generator.working_size(_size_of(edit.window))
    cropped, mask = regions.crop(image, edit.region, edit.window, size)
    request = PaintRequest(cropped, mask, edit.text, _in_crop(edit.errors, edit.window, size), seed)
    patch = tools.models.in_turn(partial(generator.paint, request, tools.progress), tools.progress)
    return regions.fitted(patch, image, edit.region, edit.window)


def paste(trace: Trace, tools: Tools) -> None:
    source = tools.images.load(str(trace.steps[trace.current].image))
    for step in trace.pending:
        image = source.copy()
        for edit in step.edits:
            # The outer half of the margin fades, so the boxes themselves are wholly replaced.
            feather = min((regions.margin(error.bbox) for error in edit.errors), default=2) // 2
            regions.paste(image, tools.images.load(str(edit.patch)), edit.region, edit.window, feather)
        step.image = tools.images.add(image)


def _size_of(window: Box) -> Size:
    return int(window.width), int(window.height)


def _in_crop(errors: list[Region], window: Box, size: Size) -> list[Region]:
    return [error.model_copy(update={"bbox": regions.in_window(error.bbox, window, size)}) for error in errors]
