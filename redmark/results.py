"""What `verify` and `refine` return, and how a notebook shows it."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from PIL import Image
from pydantic import PrivateAttr

from redmark.models.drawing import with_boxes
from redmark.models.images import png_bytes
from redmark.models.pictures import Picture
from redmark.models.refine.memory import ImagesInMemory
from redmark.models.refine.trace import Ending, Step, StepOutcome, Trace
from redmark.models.verdict import Verdict
from redmark.studio.runtime.rendering import render
from redmark.studio.workflows.loop_files import write_files

_SHOWN_SIDE = 640  # pixels; a notebook stores what it shows
_STEP_SIDE = 320


def _inline(image: Image.Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(png_bytes(image)).decode()}"


class ImageVerdict(Verdict):
    """A verdict with the image that it is about. Its boxes are in the pixels of `image`."""

    prompt: str
    _picture: Picture = PrivateAttr()

    @classmethod
    def of(cls, verdict: Verdict, picture: Picture, prompt: str) -> Self:
        made = cls(**dict(verdict), prompt=prompt)
        made._picture = picture
        return made

    @property
    def image(self) -> Image.Image:
        """Upright and RGB, as the verifier saw it."""
        return self._picture.load().copy()

    def draw(self, longest_side: int | None = None) -> Image.Image:
        """The image with the boxes on it, shrunk if it is larger than `longest_side`."""
        return with_boxes(self._picture.load(), self.boxes, longest_side)

    def _repr_png_(self) -> bytes:
        return png_bytes(self.draw(_SHOWN_SIDE))

    def _repr_html_(self) -> str:
        return render("notebook.html", figures=[_Figure(_inline(self.draw(_SHOWN_SIDE)), self)], heading=self.prompt)


@dataclass(frozen=True)
class _Figure:
    source: str
    verdict: ImageVerdict | None
    title: str = ""


@dataclass(frozen=True)
class RepairStep:
    """The first image, or one candidate of a round."""

    round: int  # 0 for the first image
    outcome: StepOutcome
    image: Image.Image | None = field(repr=False)  # None where the generator failed
    verdict: ImageVerdict | None
    note: str


class Repair:
    """A finished loop."""

    def __init__(self, trace: Trace, images: ImagesInMemory) -> None:
        self._trace = trace
        self._images = images
        self.image: Image.Image = images.load(str(trace.steps[trace.best].image))  # the best, not the last
        self.passed: bool = trace.passed
        self.steps: list[RepairStep] = [self._step(step) for step in trace.steps]
        self.best: int = trace.best  # the position of `image` among the steps
        self.ending: Ending | None = trace.ending
        self.message: str = trace.message

    def _step(self, step: Step) -> RepairStep:
        if step.image is None:
            return RepairStep(step.round, step.outcome, None, None, step.note)
        picture = self._images.picture(step.image)
        verdict = ImageVerdict.of(step.verdict, picture, self._trace.prompt) if step.verdict else None
        return RepairStep(step.round, step.outcome, self._images.load(step.image), verdict, step.note)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the same files as `redmark refine --out`."""
        write_files(self._trace, self._images, Path(folder).expanduser())

    def __repr__(self) -> str:
        return f"Repair(passed={self.passed}, steps={len(self.steps)}, best={self.best}, message={self.message!r})"

    def _repr_html_(self) -> str:
        figures = []
        for position, step in enumerate(self.steps):
            if step.image:
                drawn = with_boxes(step.image, step.verdict.boxes if step.verdict else [], _STEP_SIDE)
                title = f"Round {step.round}, {step.outcome.replace('_', ' ')}" if step.round else "Start"
                figures.append(
                    _Figure(_inline(drawn), step.verdict, f"{title} (best)" if position == self.best else title)
                )
        return render("notebook.html", figures=figures, heading=self._trace.prompt, message=self.message)
