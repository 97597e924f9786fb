"""The stages that call a model or change pixels."""

from functools import partial

from PIL import Image

from redmark.models.errors import ModelUnavailable, Outage, Stopped, describe, is_out_of_memory
from redmark.models.generators.base import Generator, PaintRequest
from redmark.models.refine import regions, steering
from redmark.models.refine.tools import Tools, query_for_step
from redmark.models.refine.trace import SEEDS, Edit, Step, Trace
from redmark.models.verdict import Verdict


def draw_first_image(trace: Trace, tools: Tools) -> None:
    images, models, progress = tools
    generator = models.generator(progress)
    seed = trace.settings.seed
    progress.update("Drawing the first image")
    image = models.in_turn(generator, partial(generator.create, trace.prompt, seed, progress), progress).convert("RGB")
    trace.steps = [Step(image=images.add(image), seed=seed, generator=generator.name, outcome="start")]
    trace.size = image.size


def verify(trace: Trace, tools: Tools) -> None:
    """Rates the round's candidates or, before any round, the image itself."""
    name = tools.models.verifier(tools.progress).name
    steps = trace.pending
    if steps:
        # Two verifiers' ratings cannot be compared, so one that takes a loop over rates the candidates' rivals too.
        rivals = [trace.steps[index] for index in {trace.current, trace.best}]
        steps += [step for step in rivals if step.verdict and step.verifier != name]
    else:
        steps = [trace.steps[trace.current]]
    tools.progress.update("Verifying")
    verdicts = verdicts_on(trace, steps, tools)
    source = trace.steps[trace.current]
    if trace.pending and not source.verdict and any(verdict.answer is False for verdict in verdicts):
        # A person's boxes stood in for its verdict. It is needed now, to tell what their edit has changed.
        steps.append(source)
        verdicts += verdicts_on(trace, [source], tools)
    for step, verdict in zip(steps, verdicts, strict=True):
        step.verdict = verdict
        step.verifier = name


def verdicts_on(trace: Trace, steps: list[Step], tools: Tools) -> list[Verdict]:
    """Raises where a call fails, since that says nothing about an image."""
    verdicts = tools.models.verify([query_for_step(trace, step, tools.images) for step in steps], tools.progress)
    for verdict in verdicts:
        if verdict.status == "failed":
            raise Outage(verdict.explanation)
    return verdicts


def regenerate(trace: Trace, tools: Tools) -> None:
    """Adds the round's candidates, each with a patch for every edit of the plan, or with the cause of its failure.

    An outage spends no round: it raises, and the plan waits. Candidates that were finished before it go on.
    """
    settings = trace.settings
    generator = tools.models.generator(tools.progress)
    image = tools.images.load(str(trace.steps[trace.current].image))
    round_number = max(step.round for step in trace.steps) + 1
    candidates: list[Step] = []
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
        except Outage:
            if any(candidate.outcome == "pending" for candidate in candidates):
                break
            raise
        except Exception as error:
            step.outcome = "failed"
            step.note = "The generator ran out of memory." if is_out_of_memory(error) else describe(error)
        candidates.append(step)
    tools.progress.check()

    steering.note_use_of_rewrites(trace)
    trace.steps += candidates
    trace.plan = []
    trace.spent += 1
    settings.seed = (settings.seed + settings.candidates) % SEEDS


def _patch(generator: Generator, image: Image.Image, edit: Edit, seed: int, tools: Tools) -> Image.Image:
    size = generator.working_size(regions.size_of(edit.window))
    cropped, mask = regions.crop(image, edit.region, edit.window, size)
    request = PaintRequest(cropped, mask, edit.text, regions.in_crop(edit.errors, edit.window, size), seed)
    patch = tools.models.in_turn(generator, partial(generator.paint, request, tools.progress), tools.progress)
    return regions.fitted(patch, image, edit.region, edit.window)


def paste(trace: Trace, tools: Tools) -> None:
    source = tools.images.load(str(trace.steps[trace.current].image))
    for step in trace.pending:
        image = source.copy()
        for edit in step.edits:
            # The outer half of the margin fades, so the boxes themselves are wholly replaced.
            feather = min((regions.margin(error.reach) for error in edit.errors), default=2) // 2
            regions.paste(image, tools.images.load(str(edit.patch)), edit.region, edit.window, feather)
        step.image = tools.images.add(image)
