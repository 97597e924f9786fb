"""Adding synthetic items to a workspace."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, Literal

from PIL import Image
from sqlalchemy import Row, func, select

from redmark.models.errors import RedmarkError
from redmark.models.images import png_bytes
from redmark.models.progress import Progress
from redmark.models.refine.trace import LoopSettings
from redmark.models.synth.sample import Sample
from redmark.models.synth.shapes import draw_scene
from redmark.models.verdict import Judgement, Region
from redmark.storage.annotating import review
from redmark.storage.exporting.writing import SOURCE_IMAGE
from redmark.storage.importing.image_files import Pictures
from redmark.storage.importing.importer import Entry, import_entries
from redmark.storage.importing.report import Report
from redmark.storage.records import Annotation, Record, item_pages
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows import refining
from redmark.studio.workflows.verifying import query_for

Method = Literal["shapes", "prompt", "image"]


def synthesise(
    workspace: Workspace,
    host: ModelHost,
    method: Method,
    count: int,
    seed: int,
    progress: Progress,
    *,
    side: int = 256,
    for_review: bool = False,
) -> Report:
    """The same seed makes the same items, so running it again adds nothing twice."""
    made: Iterator[tuple[Sample, Row[Any] | None]]
    if method == "shapes":
        made = ((draw_scene(random.Random(f"{seed} {index}"), side), None) for index in range(count))
    else:
        made = islice(
            _falsified(workspace, host, method, seed, progress.child()), count + count % 2 * (method == "image")
        )
    with workspace.read() as connection:
        newest = connection.scalar(select(func.max(items.c.pk))) or 0

    def entries() -> Iterator[Entry]:
        progress.update("Making items", 0, count)
        for index, (sample, source) in enumerate(made, 1):
            progress.update("Making items", index, count)
            yield Entry(f"item {index}", partial(_record, sample, source, method, f"{method}-{seed}-{index}"))

    # An edit takes seconds, so each pair is stored as it is made.
    report = import_entries(workspace, entries(), page_length=2 if method == "image" else 200)
    if not report.added + report.known:
        raise RedmarkError(
            "Nothing was made. It takes items annotated as matching, whose prompt names an object "
            "that the detector finds exactly once."
        )
    if for_review:
        review.send_to_queue(
            workspace, select(items.c.pk).where(items.c.pk > newest, items.c.meta["synthetic"].as_string() == method)
        )
    return report


def _record(sample: Sample, source: Row[Any] | None, method: Method, item_id: str, pictures: Pictures) -> Record:
    if sample.image:
        image = pictures.embed(png_bytes(sample.image), item_id)
    else:
        assert source
        image = pictures.adopt(source.image, (source.width, source.height))
    truth = Annotation(
        annotator="synth",
        source="script",
        answer=sample.error is None,
        boxes=[sample.error] if sample.error else [],
        explanation=sample.explanation,
    )
    meta = {"synthetic": method} | ({SOURCE_IMAGE: source.meta.get(SOURCE_IMAGE, source.image)} if source else {})
    return Record(id=item_id, image=image, prompt=sample.prompt, meta=meta, annotations=[truth])


def _falsified(
    workspace: Workspace, host: ModelHost, method: Method, seed: int, progress: Progress
) -> Iterator[tuple[Sample, Row[Any]]]:
    from redmark.models.claims.detector import Detector
    from redmark.models.claims.reading import read_claims
    from redmark.models.synth.falsify import Source
    from redmark.models.verifiers.checklist import DEFAULT_DETECTOR

    with workspace.read() as connection:
        pages = item_pages(connection, items.c.truth["answer"].as_boolean(), ~items.c.archived, items.c.question == "")
        right = [item for page in pages for item in page if not item.references and "synthetic" not in item.meta]
    if not right:
        return
    detector = host.run(lambda: Detector(host.options.detector or DEFAULT_DETECTOR), progress)
    nouns = {
        one.thing.labels[0]
        for item in right
        for one in read_claims(item.prompt, detector.vocabulary).amounts
        if one.least
    }
    random.Random(seed).shuffle(right)

    def edit(item: Row[Any], change: Region) -> Image.Image | None:
        trace = refining.trace_for_item(item, LoopSettings(rounds=1, seed=seed))
        trace.correct(0, Judgement(answer=False, boxes=[change]))
        while trace.stage not in ("verify", "done"):
            refining.drive(trace, workspace.images, host, progress, lambda: None, one_stage=True, verifies=False)
        return workspace.images.load(str(trace.steps[-1].image)) if trace.stage == "verify" else None

    def samples(item: Row[Any]) -> list[Sample]:
        source, draw = (
            Source(query_for(workspace, item).picture, item.prompt, detector),
            random.Random(f"{seed} {item.identity}"),
        )
        return (
            source.edited_pair(draw, partial(edit, item))
            if method == "image"
            else list(filter(None, [source.false_prompt(draw, nouns)]))
        )

    for item in right:
        yield from ((sample, item) for sample in host.run(partial(samples, item), progress))
