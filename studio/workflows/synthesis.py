"""Adding synthetic items to a workspace."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Literal

from PIL import Image

from redmark.models.errors import RedmarkError
from redmark.models.images import png_bytes
from redmark.models.progress import Progress
from redmark.models.refine import steering
from redmark.models.refine.trace import LoopSettings
from redmark.models.synth.sample import Sample
from redmark.models.synth.shapes import draw_scene
from redmark.models.verdict import Judgement, Region
from redmark.storage import library
from redmark.storage.annotating import review
from redmark.storage.exporting.splits import SOURCE_IMAGE
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry, import_entries
from redmark.storage.importing.report import ImportReport
from redmark.storage.records import Annotation, Record, StoredItem
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows import refining
from redmark.studio.workflows.choice import ModelChoice

SynthMethod = Literal["shapes", "prompt", "image"]


def synthesise(
    workspace: Workspace,
    host: ModelHost,
    method: SynthMethod,
    count: int,
    seed: int,
    progress: Progress,
    *,
    side: int = 256,
    for_review: bool = False,
) -> ImportReport:
    """The same seed makes the same items, so running it again adds nothing twice."""
    made: Iterator[tuple[Sample, StoredItem | None]]
    if method == "shapes":
        made = ((draw_scene(random.Random(f"{seed} {index}"), side), None) for index in range(count))
    else:
        if method == "image":  # edits come in pairs, and half a pair would give the marks of editing a meaning
            count += count % 2
        made = islice(_falsified(workspace, host, method, seed, progress.child()), count)
    newest = library.newest_key(workspace)

    def entries() -> Iterator[Entry]:
        progress.update("Making items", 0, count)
        for index, (sample, source) in enumerate(made, 1):
            progress.update("Making items", index, count)
            yield Entry(f"item {index}", partial(_record, sample, source, method, f"{method}-{seed}-{index}"))

    # An edit takes seconds, so each pair is stored as it is made.
    report = import_entries(workspace, entries(), f"synth {method}", page_length=2 if method == "image" else 200)
    if not report.added + report.known:
        raise RedmarkError(
            "Nothing was made. It takes items annotated as matching, whose prompt names an object "
            "that the detector finds exactly once."
        )
    if for_review:
        review.send_to_queue(workspace, Matching(f"synthetic={method}", added_after=newest))
    return report


def _record(
    sample: Sample, source: StoredItem | None, method: SynthMethod, item_id: str, pictures: ImageFiles
) -> Record:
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


def _is_original(item: StoredItem) -> bool:
    """A plain picture that matches its prompt, and was not made here."""
    truth = item.truth
    return bool(truth and truth.answer) and not (item.question or item.references or "synthetic" in item.meta)


def _falsified(
    workspace: Workspace, host: ModelHost, method: SynthMethod, seed: int, progress: Progress
) -> Iterator[tuple[Sample, StoredItem]]:
    from redmark.models.claims.detector import DEFAULT_DETECTOR, load_detector
    from redmark.models.claims.lexicon import canonical
    from redmark.models.synth.falsify import Original, named_things

    right = list(filter(_is_original, library.select_items(workspace, Matching(active=True, settled=True))))
    if not right:
        return
    detector = host.run(lambda: load_detector(host.options.detector or DEFAULT_DETECTOR), progress)
    named = {canonical(demand.thing.name) for item in right for demand in named_things(item.prompt) if demand.thing}
    nouns = named & detector.labels
    random.Random(seed).shuffle(right)
    editor = ModelChoice(host, workspace.settings().labels, verifies=False)

    def edit(item: StoredItem, change: Region) -> Image.Image | None:
        trace = refining.trace_for_item(item, LoopSettings(rounds=1, seed=seed))
        steering.correct(trace, 0, Judgement(answer=False, boxes=[change]))
        refining.drive(trace, workspace.images, editor, progress, stages=3)  # crop, regenerate and paste
        return workspace.images.load(str(trace.steps[-1].image)) if trace.stage == "verify" else None

    def samples(item: StoredItem) -> list[Sample]:
        original = Original(workspace.images.picture(item.image, item.size), item.prompt, detector)
        draw = random.Random(f"{seed} {item.identity}")
        if method == "image":
            return original.edited_pair(draw, partial(edit, item))
        reworded = original.false_prompt(draw, nouns)
        return [reworded] if reworded else []

    for item in right:
        yield from ((sample, item) for sample in host.run(partial(samples, item), progress))
