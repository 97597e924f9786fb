"""Boxing an object with a click: how often it is right, and how soon it is painted.

python -m benchmarks.clicking ITEMS.jsonl DIR    on every second picture that has boxes; the others set the ranking
"""

import random
import shutil
import sys
from pathlib import Path
from statistics import mean

from benchmarks.claims import rows_by_picture
from benchmarks.common import command, percentiles, report
from redmark.models.metrics import iou
from redmark.models.pictures import Picture
from redmark.models.pointing import ObjectFinder
from redmark.models.progress import Progress
from redmark.models.verdict import Box
from tests.support import servers
from tests.support.pages import Tab

RIGHT_IOU = 0.6
# From the release of the button to the end of the first frame that has the box.
WATCH = """() => { window.painted = new Promise(resolve => addEventListener("pointerup", ({timeStamp}) => {
  const look = () => {
    if (document.querySelector(".rm-toast")) return resolve(null);
    if (!document.querySelector("#editor .rm-box")) return requestAnimationFrame(look);
    const {port1, port2} = new MessageChannel();
    port1.onmessage = () => resolve(performance.now() - timeStamp);
    port2.postMessage(null);
  };
  requestAnimationFrame(look);
}, {capture: true, once: true})) }"""


def true_boxes(items):
    boxed = {}
    for rows in rows_by_picture(items):
        if boxes := {Box(*region["bbox"]) for row in rows for region in row["annotations"][0]["boxes"]}:
            boxed[rows[0]["image"]] = sorted(boxes)
    return list(boxed.items())[1::2]


def quality(items):
    finder = ObjectFinder(Progress())
    draw = random.Random(0)
    hits = {"at the middle": [], "up to a quarter off": []}
    snapped = []
    for path, boxes in true_boxes(items):
        encoded = finder.encode(Picture.from_file(Path(path)))
        for box in boxes:
            x, y = box.centre
            off = (x + draw.uniform(-0.25, 0.25) * box.width, y + draw.uniform(-0.25, 0.25) * box.height)
            for name, point in zip(hits, (box.centre, off), strict=True):
                hits[name].append([iou(choice, box) >= RIGHT_IOU for choice in finder.at(encoded, point)])
            margins = [draw.uniform(0, 0.25) * side for side in (-box.width, -box.height, box.width, box.height)]
            rough = Box.within(map(sum, zip(box, margins, strict=True)), encoded.size)
            snapped.append((iou(rough, box), iou([*finder.inside(encoded, rough), rough][0], box)))
    for name, cases in hits.items():
        shares = {f"in_{count}": mean(any(choices[:count]) for choices in cases) for count in (1, 3)}
        report(f"click {name}", n=len(cases), **shares)
    report("snap", iou_before=mean(pair[0] for pair in snapped), iou_after=mean(pair[1] for pair in snapped))


def painting(items, scratch):
    """The annotator looks for some seconds, and so the models are at rest when the click comes."""
    folder = scratch / "clicking"
    shutil.rmtree(folder, ignore_errors=True)
    table = scratch / "clicking.jsonl"
    predicted = '"prompt": "any", "predictions": [{"answer": true}]'
    table.write_text("".join(f'{{"image": "{path}", {predicted}}}\n' for path, _ in true_boxes(items)))
    command("import", table, "-w", folder)
    times = {"at rest": [], "while encoding": []}
    with servers.StudioProcess(folder) as studio, servers.chromium() as browser:
        tab = Tab(browser.new_page(viewport={"width": 1600, "height": 1000}))
        tab.goto(studio.url)
        tab.wait_for_timeout(40_000)
        for _, boxes in true_boxes(items)[:20]:
            for name, wait_ms in (("while encoding", 700), ("at rest", 4000)):
                tab.wait_for_timeout(wait_ms)
                tab.evaluate(WATCH)
                tab.mouse.click(*tab.at(*boxes[0].centre))
                times[name].append(tab.evaluate("painted"))
                tab.press("z")
            tab.press("Enter")
    for name, samples in times.items():
        ready = [one for one in samples if one is not None]
        report(f"click to paint, {name}", ready=len(ready), of=len(samples), **percentiles(ready))


if __name__ == "__main__":
    quality(Path(sys.argv[1]))
    painting(*map(Path, sys.argv[1:3]))
