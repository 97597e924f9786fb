"""How often the CPU defaults remove an unwanted object and leave the rest, with a contact sheet to judge by eye.

    python -m benchmarks.refine_quality ITEMS.jsonl OUT

It takes the items whose true main error is labelled `extra`.
"""

import sys
from collections import Counter
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.common import report, timed
from redmark.models.metrics import best_iou
from redmark.models.progress import Progress
from redmark.models.refine.stages import query_for_step
from redmark.models.refine.trace import LoopSettings
from redmark.storage import library
from redmark.storage.importing.reading import ReadOptions
from redmark.storage.importing.sources import Source
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows import importing, refining
from redmark.studio.workflows.choice import ModelChoice

SURE, STILL_THERE = 1.0, -1.5  # log-odds: a detection that counts before, and one that suffices after
TILE = (240, 180)


def lost_objects(detector, trace, images):
    """What was detected before and is not now, apart from the kind that was to go."""
    before, after = (
        detector.detect(query_for_step(trace, trace.steps[i], images).picture, ()) for i in (0, trace.best)
    )
    unwanted = {found.label for found in before if found.box in trace.steps[0].verdict.bboxes}
    return [
        found.label
        for found in before
        if found.odds > SURE
        and found.label not in unwanted
        and best_iou(found.box, [now.box for now in after if now.label == found.label and now.odds > STILL_THERE]) < 0.5
    ]


def main(source, out):
    host = ModelHost("checklist", "retouch")
    progress = Progress()
    tally = Counter()
    pairs = []
    with Workspace(out / "workspace") as workspace, timed() as watch:
        importing.import_source(workspace, Source(source, ReadOptions()), progress)
        for item in library.select_items(workspace, Matching(settled=True)):
            if [region.label for region in item.truth.boxes[:1]] != ["extra"]:
                continue
            trace = refining.trace_for_item(item, LoopSettings())
            refining.drive(trace, workspace.images, ModelChoice.of(workspace, host), progress)
            if trace.steps[0].verdict.answer is False:
                lost = lost_objects(host.verifier(progress).detector, trace, workspace.images)
                tally.update(
                    failed_first=1,
                    passed=trace.passed,
                    passed_intact=trace.passed and not lost,
                    rounds=trace.steps[-1].round,
                )
                pairs.append([workspace.images.load(trace.steps[i].image) for i in (0, trace.best)])
                report(
                    "case", id=item.id, prompt=item.prompt, ending=trace.ending, rounds=trace.steps[-1].round, lost=lost
                )
    sheet = Image.new("RGB", (8 * TILE[0], -(-len(pairs) // 4) * TILE[1]))
    for index, image in enumerate(image for pair in pairs for image in pair):
        sheet.paste(ImageOps.pad(image, TILE), (index % 8 * TILE[0], index // 8 * TILE[1]))
    sheet.save(out / "contact_sheet.png")
    report("removal", **tally, share=tally["passed_intact"] / tally["failed_first"], seconds=watch.seconds)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
