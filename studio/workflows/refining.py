"""Refine loops in a workspace: running them, and turning what people correct into data."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image
from sqlalchemy import Row, select

from redmark.models.errors import RedmarkError
from redmark.models.generators.base import Generator
from redmark.models.progress import Progress
from redmark.models.refine import regions
from redmark.models.refine.loop import Loop
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.models.verdict import Judgement
from redmark.storage.annotating import annotations, review
from redmark.storage.exporting.writing import SOURCE_IMAGE
from redmark.storage.image_store import ImageStore
from redmark.storage.importing.image_files import Pictures
from redmark.storage.importing.importer import Entry, identity_of, import_entries
from redmark.storage.records import Annotation, Prediction, Record, item_row
from redmark.storage.settings import read_settings
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost

_GIF_SIDE = 640  # pixels


def trace_for_item(item: Row[Any], settings: LoopSettings) -> Trace:
    fields = {
        "prompt": item.prompt,
        "question": item.question,
        "references": item.references,
        "settings": settings.model_copy(),
    }
    return Trace.starting_from(item.image, (item.width, item.height), **fields)


def trace_for_file(images: ImageStore, path: Path | None, prompt: str, settings: LoopSettings) -> Trace:
    if not prompt.strip():
        raise RedmarkError("Give the prompt that the image should match.")
    stored = images.add_path(path) if path else None
    return Trace.starting_from(
        stored and stored.name, stored and (stored.width, stored.height), prompt=prompt.strip(), settings=settings
    )


def drive(
    trace: Trace,
    images: ImageStore,
    host: ModelHost,
    progress: Progress,
    save: Callable[[], object],
    *,
    one_stage: bool = False,
    verifies: bool = True,
) -> None:
    """Each stage takes its own turn on the model thread, so several people's loops move together."""

    def generator() -> Generator:
        if verifies:  # loaded first, since the generator fits itself into the room that is left
            host.verifier(progress)
        return host.generator(progress)

    loop = Loop(trace, images, lambda: host.verifier(progress), generator, progress)
    while trace.stage != "done":
        host.run(loop.advance, progress)
        save()
        if one_stage:
            return


def item_for_step(workspace: Workspace, trace: Trace, index: int, source_pk: int | None) -> Row[Any]:
    """The workspace's item for a step's image, added with the step's verdict if it is not there yet."""
    step, size = trace.steps[index] if 0 <= index < len(trace.steps) else None, trace.size
    if not (step and step.image and size):
        raise RedmarkError("That step has no image.")
    image, first = step.image, str(trace.steps[0].image)
    with workspace.read() as connection:
        source = item_row(connection, source_pk).meta.get(SOURCE_IMAGE, first) if source_pk else first

    def record(pictures: Pictures) -> Record:
        return Record(
            id=f"refined-{image[:12]}",
            image=pictures.adopt(image, size),
            references=[str(workspace.images.path(name)) for name in trace.references],
            prompt=trace.prompt,
            question=trace.question,
            meta={SOURCE_IMAGE: source, "generator": step.generator, "round": step.round} if image != first else {},
            predictions=[Prediction(run=_run_name(trace, index), **vars(step.verdict))] if step.verdict else [],
        )

    report = import_entries(workspace, [Entry("The step", record)])
    if report.problems:
        raise RedmarkError(report.problems[0])
    with workspace.read() as connection:
        identity = identity_of(image, trace.references, trace.prompt, trace.question)
        return connection.execute(select(items).where(items.c.identity == identity)).one()


def _run_name(trace: Trace, index: int) -> str:
    return f"refine:{Path(trace.steps[index].verifier).name}"[:300]


def record_correction(
    workspace: Workspace, trace: Trace, index: int, source_pk: int | None, annotator: str, correction: Judgement
) -> Judgement:
    """Save a person's verdict on a step as an annotation of that image. Returns it with its boxes inside the image."""
    item = item_for_step(workspace, trace, index, source_pk)
    revision = Annotation(annotator=annotator, shown_run=_run_name(trace, index), **vars(correction))
    with workspace.write() as connection:
        annotations.append(connection, item_row(connection, item.pk), revision, read_settings(connection))
    return correction.model_copy(
        update={"boxes": [region.inside((item.width, item.height)) for region in correction.boxes]}
    )


def send_step_to_queue(workspace: Workspace, trace: Trace, index: int, source_pk: int | None) -> str:
    item = item_for_step(workspace, trace, index, source_pk)
    review.send_to_queue(workspace, select(items.c.pk).where(items.c.pk == item.pk))
    return str(item.id)


def write_files(trace: Trace, images: ImageStore, folder: Path) -> dict[str, Any]:
    """final.png, each step with its crops, masks and patches, steps.gif and trace.json. Returns the last."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir():
        if re.fullmatch(r"step_\d+(_(crop|mask|patch)_\d+)?\.png", stale.name):
            stale.unlink()

    def put(image: Image.Image, name: str) -> str:
        image.save(folder / name, compress_level=1)
        return name

    written, frames = trace.model_dump(mode="json", exclude={"plan", "planned_for", "fruitless", "spent"}), []
    for index, (step, listed) in enumerate(zip(trace.steps, written["steps"], strict=True)):
        if step.image:
            image = images.load(step.image)
            listed["image"] = put(image, f"step_{index:02}.png")
            if index == trace.best:
                written["final"] = put(image, "final.png")
            if step.outcome in ("start", "kept"):
                image.thumbnail((_GIF_SIDE, _GIF_SIDE))
                frames.append(image)
        for number, (edit, listed_edit) in enumerate(zip(step.edits, listed["edits"], strict=True), 1):
            if edit.patch and step.parent is not None:
                patch = images.load(edit.patch)
                crop, mask = regions.crop(
                    images.load(str(trace.steps[step.parent].image)), edit.region, edit.window, patch.size
                )
                listed_edit |= {
                    kind: put(part, f"step_{index:02}_{kind}_{number}.png")
                    for kind, part in (("crop", crop), ("mask", mask), ("patch", patch))
                }
    if frames:
        frames[0].save(folder / "steps.gif", save_all=True, append_images=frames[1:], duration=900, loop=0)
    (folder / "trace.json").write_text(json.dumps(written, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return written
