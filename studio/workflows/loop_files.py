"""A loop as a folder: final.png, each step with its crops, masks and patches, steps.gif and trace.json."""

import re
from pathlib import Path

from PIL import Image
from pydantic import Field

from redmark.models.refine import regions
from redmark.models.refine.tools import Images
from redmark.models.refine.trace import Edit, Rewrite, Step, Trace

_GIF_SIDE = 640  # pixels
_STEP_FILE = re.compile(r"step_\d+(_(crop|mask|patch)_\d+)?\.png")


class WrittenEdit(Edit):
    crop: str | None = None
    mask: str | None = None


class WrittenStep(Step):
    edits: list[WrittenEdit] = Field(default=[])  # type: ignore[assignment]


class WrittenTrace(Trace):
    """trace.json. Its images are the names of the files beside it."""

    steps: list[WrittenStep] = Field(default=[])  # type: ignore[assignment]
    final: str | None = None
    # What only a running loop needs is left out.
    plan: list[Edit] = Field(default=[], exclude=True)
    rewrites: list[Rewrite] = Field(default=[], exclude=True)
    planned_for: str = Field(default="", exclude=True)
    spent: int = Field(default=0, exclude=True)
    fruitless: int = Field(default=0, exclude=True)


def write_files(trace: Trace, images: Images, folder: Path) -> WrittenTrace:
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir():
        if _STEP_FILE.fullmatch(stale.name):
            stale.unlink()

    def put(image: Image.Image, name: str) -> str:
        image.save(folder / name, compress_level=1)
        return name

    written = WrittenTrace.model_validate(trace.model_dump())
    frames = []
    for index, step in enumerate(written.steps):
        if step.image:
            image = images.load(step.image)
            step.image = put(image, f"step_{index:02}.png")
            if index == trace.best:
                written.final = put(image, "final.png")
            if step.outcome in ("start", "kept"):
                image.thumbnail((_GIF_SIDE, _GIF_SIDE))
                frames.append(image)
        for number, edit in enumerate(step.edits, 1):
            if edit.patch and step.parent is not None:
                patch = images.load(edit.patch)
                source = images.load(str(trace.steps[step.parent].image))
                crop, mask = regions.crop(source, edit.region, edit.window, patch.size)
                edit.crop = put(crop, f"step_{index:02}_crop_{number}.png")
                edit.mask = put(mask, f"step_{index:02}_mask_{number}.png")
                edit.patch = put(patch, f"step_{index:02}_patch_{number}.png")
    if frames:
        frames[0].save(folder / "steps.gif", save_all=True, append_images=frames[1:], duration=900, loop=0)
    (folder / "trace.json").write_text(written.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return written
