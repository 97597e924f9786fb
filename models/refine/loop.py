"""The loop, one stage at a time. It returns the best image that it has seen, not the last."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Protocol

from PIL import Image

from redmark.models.errors import ModelUnavailable, Stopped, describe, is_out_of_memory
from redmark.models.generators.base import Generator, Job
from redmark.models.progress import Progress
from redmark.models.refine import regions
from redmark.models.refine.trace import Edit, Step, Trace
from redmark.models.verdict import Box, Judgement, Region, Size
from redmark.models.verifiers.base import Picture, Query, Verifier

STALL_ROUNDS = 3
_NOISE = 0.05  # a smaller change in p_false means nothing


class Images(Protocol):
    """Where a trace's images are kept, by the hash of their content."""

    def add(self, image: Image.Image) -> str: ...
    def load(self, name: str) -> Image.Image: ...
    def path(self, name: str) -> Path: ...


def compare(new: Judgement | None, old: Judgement | None) -> int:
    """1 if the new one rates its image better, -1 if worse, 0 if there is no telling them apart."""
    ranks = [{True: 2, False: 1, None: 0}[judgement.answer if judgement else None] for judgement in (new, old)]
    if ranks[0] != ranks[1] or not (new and old):
        return (ranks[0] > ranks[1]) - (ranks[0] < ranks[1])
    new_p, old_p = (getattr(judgement, "p_false", None) for judgement in (new, old))
    new_errors, old_errors = (
        len(judgement.boxes) or math.inf for judgement in (new, old)
    )  # no box: all of it is wrong
    if new_p is not None and old_p is not None and abs(new_p - old_p) > _NOISE:
        return -1 if new_p > old_p else int(new_errors <= old_errors)
    return (new_errors < old_errors) - (new_errors > old_errors)


def query_for_step(trace: Trace, step: Step, images: Images) -> Query:
    references = tuple(Picture.stored(images.path(name)) for name in trace.references)
    return Query(Picture.stored(images.path(str(step.image)), trace.size), trace.prompt, trace.question, references)


@dataclass
class Loop:
    trace: Trace
    images: Images
    verifier: Callable[[], Verifier]  # called when first needed, since a load can take minutes
    generator: Callable[[], Generator]
    progress: Progress

    def advance(self) -> None:
        """Run the next stage. If it raises, the trace is as it was."""
        if self.trace.stage != "done":
            self.progress.check()
            getattr(self, f"_{self.trace.stage}")()

    def _create(self) -> None:
        trace, generator = self.trace, self.generator()
        self.progress.update("Drawing the first image")
        image = generator.create(trace.prompt, trace.settings.seed, self.progress).convert("RGB")
        trace.steps = [
            Step(image=self.images.add(image), seed=trace.settings.seed, generator=generator.name, outcome="start")
        ]
        trace.size, trace.stage = image.size, "verify"

    def _verify(self) -> None:
        trace, verifier = self.trace, self.verifier()
        self.progress.update("Verifying")
        steps = trace.pending or [trace.steps[trace.current]]
        name, rivals = verifier.settings["verifier"], [trace.steps[i] for i in {trace.current, trace.best}]
        # Two verifiers' ratings cannot be compared, so one that takes a loop over rates the candidates' rivals too.
        rated = steps + [step for step in rivals if trace.pending and step.verdict and step.verifier != name]
        queries = [query_for_step(trace, step, self.images) for step in rated]
        for step, verdict in zip(rated, verifier.verify(queries, self.progress), strict=True):
            step.verdict, step.verifier = verdict, name
        if trace.pending:
            self._choose(steps)
        else:
            self._decide()

    def _choose(self, candidates: list[Step]) -> None:
        """Keep the best candidate, unless the verifier rates it worse than the image that it came from."""
        trace = self.trace
        parent = trace.steps[trace.current]
        winner = reduce(lambda best, step: step if compare(step.verdict, best.verdict) > 0 else best, candidates)
        repeats = any(step.image == winner.image and step.outcome != "pending" for step in trace.steps)
        for step in candidates:
            step.outcome = "outvoted"
        trace.fruitless += 1
        # Where a person asked for the edit and the verifier never rated the source, there is nothing to be worse than.
        if compare(winner.verdict, parent.verdict) < 0:
            winner.outcome, winner.note = "rolled_back", "The verifier rates it worse than the image before."
        else:
            gain = compare(winner.verdict, trace.steps[trace.best].judgement)
            was_asked_for = parent.correction is not None and (trace.best == trace.current or gain == 0)
            winner.outcome, trace.current = "kept", next(i for i, step in enumerate(trace.steps) if step is winner)
            if was_asked_for or gain > 0:
                trace.best, trace.fruitless, winner.improved = trace.current, 0, True
        self._decide()
        if repeats and trace.stage != "done":
            trace.end("cycle", "Stopped: this round gave an image that the loop had already seen.")

    def _decide(self) -> None:
        trace = self.trace
        judgement = trace.steps[trace.current].judgement
        if judgement is None or judgement.answer is None:
            reason = judgement.explanation if judgement else ""
            trace.end("no_answer", f"The verifier gave no answer, so nothing was edited. {reason}".strip())
        elif judgement.answer:
            trace.end("passed", "The verifier passes this image. That is its opinion, so look for yourself.")
        elif trace.spent >= trace.settings.rounds:
            trace.end("budget", f"Stopped at the budget of {trace.settings.rounds} rounds.")
        elif trace.fruitless >= STALL_ROUNDS:
            trace.end("stall", f"Stopped: {STALL_ROUNDS} rounds in a row found no better image.")
        else:
            trace.stage = "crop"

    def _crop(self) -> None:
        trace = self.trace
        self._decide()  # a branch or a correction enters here
        judgement = trace.steps[trace.current].judgement
        if trace.stage == "done" or judgement is None or trace.size is None:
            return
        generator, whole = self.generator(), Box.whole(trace.size)
        errors: list[Region | None] = [*judgement.boxes] or [None]
        refusals = [generator.refusal(error) for error in errors]
        trace.message = " ".join(dict.fromkeys(filter(None, refusals)))
        if all(refusals):
            trace.end("cannot", trace.message)
            return
        possible = [error for error, refusal in zip(errors, refusals, strict=True) if error and not refusal]
        trace.plan, trace.planned_for = [], generator.name
        for region, members in regions.merge(possible, trace.size) or [(whole, [])]:
            window = regions.window_around(region, generator.context, trace.size)
            size = (int(window.width), int(window.height))
            text = generator.wording(
                _in_crop(members, window, size), size, trace.prompt or trace.question, judgement.explanation
            )
            trace.plan.append(Edit(errors=members, region=region, window=window, text=text[:2000]))
        trace.stage = "regenerate"

    def _regenerate(self) -> None:
        trace, generator = self.trace, self.generator()
        if trace.planned_for not in ("", generator.name):
            self._crop()
            return
        image, settings = self.images.load(str(trace.steps[trace.current].image)), trace.settings
        round_number = max(step.round for step in trace.steps) + 1
        candidates = []
        for index in range(settings.candidates):
            step = Step(
                parent=trace.current, round=round_number, seed=(settings.seed + index) % 2**31, generator=generator.name
            )
            step.edits = [edit.model_copy() for edit in trace.plan]
            try:
                for edit in step.edits:
                    self.progress.update(
                        "Regenerating"
                        + (f" candidate {index + 1} of {settings.candidates}" if settings.candidates > 1 else "")
                    )
                    edit.patch = self.images.add(self._patch(generator, image, edit, step.seed or 0))
            except (Stopped, ModelUnavailable):
                raise
            except Exception as error:
                step.outcome, step.note = (
                    "failed",
                    "The generator ran out of memory." if is_out_of_memory(error) else describe(error),
                )
            candidates.append(step)
        self.progress.check()

        trace.steps += candidates
        trace.plan, trace.spent, settings.seed = [], trace.spent + 1, (settings.seed + settings.candidates) % 2**31
        if trace.pending:
            trace.stage = "paste"
        else:
            trace.fruitless += 1
            self._decide()
            trace.message = (
                f"{candidates[0].note} The image stays as it was. {trace.message if trace.ending else ''}".strip()
            )

    def _patch(self, generator: Generator, image: Image.Image, edit: Edit, seed: int) -> Image.Image:
        size = generator.working_size((int(edit.window.width), int(edit.window.height)))
        crop, mask = regions.crop(image, edit.region, edit.window, size)
        patch = generator.paint(
            Job(crop, mask, edit.text, _in_crop(edit.errors, edit.window, size), seed), self.progress
        )
        return regions.fitted(patch, image, edit.region, edit.window)

    def _paste(self) -> None:
        trace = self.trace
        source = self.images.load(str(trace.steps[trace.current].image))
        for step in trace.pending:
            image = source.copy()
            for edit in step.edits:
                # The outer half of the margin fades, so the boxes themselves are wholly replaced.
                feather = min((regions.margin(error.bbox) for error in edit.errors), default=2) // 2
                regions.paste(image, self.images.load(str(edit.patch)), edit.region, edit.window, feather)
            step.image = self.images.add(image)
        trace.stage = "verify"


def _in_crop(errors: list[Region], window: Box, size: Size) -> list[Region]:
    return [error.model_copy(update={"bbox": regions.in_window(error.bbox, window, size)}) for error in errors]
