"""The Library: its first grid and a change of filter in the browser, and its routes at a large size.

python -m benchmarks.library DIR page [PEER_COMMAND...]   20,000 items. The peer's script is given items.jsonl first
python -m benchmarks.library DIR routes [ITEMS]           a million items, unless told otherwise
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import psutil

from benchmarks.clients import Client
from benchmarks.common import report, timed, workspace_of
from tests.support import servers

# Twelve tiles that were not there before, each with its picture decoded, and then a frame.
PAINTED = """() => [...document.querySelectorAll('.rm-shelves .rm-tile img')]
    .filter(image => image.complete && image.naturalWidth && !image.dataset.old).length >= 12"""
FRAME = "new Promise(requestAnimationFrame)"
SCROLL = """async grid => {
    const gaps = [];
    for (let last = await new Promise(requestAnimationFrame); gaps.length < 300; ) {
        grid.dispatchEvent(new WheelEvent('wheel', {deltaY: 40, cancelable: true})) && (grid.scrollTop += 40);
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - last);
        last = now;
    }
    return gaps;
}"""
SHELVES = [
    {},
    {"search": "heron"},
    {"search": "123456"},
    {"search": '"green bicycles"'},
    {"search": "generator=g3"},
    {"search": "evening label:text -verdict:pass state:done"},
    {"search": "score:<0.1"},
    {"sort": "-score"},
    {"sort": "meta.generator", "search": "label:extra"},
]


def first_grid(browser, url):
    page = browser.new_context(viewport={"width": 1600, "height": 1000}).new_page()
    with timed() as watch:
        page.goto(f"{url}/#library", wait_until="commit")
        page.wait_for_function(PAINTED, timeout=120_000)
        page.evaluate(FRAME)
    page.locator("#library-files").wait_for()  # or the rest of this page would load during the next measure
    page.wait_for_timeout(1000)
    return page, watch.seconds


def in_the_page(scratch, peer):
    folder, seconds, _ = workspace_of(scratch, 20_000, 0.8)
    ours = {"first grid": [], "filter": []}
    with servers.StudioProcess(folder) as studio, servers.chromium() as browser:
        for _ in range(3):
            page, seconds = first_grid(browser, studio.url)
            ours["first grid"].append(seconds)
        for index in range(5):
            page.wait_for_timeout(2000)
            page.evaluate("document.querySelectorAll('img').forEach(image => { image.dataset.old = 1 })")
            with timed() as watch:
                page.evaluate(f"location.hash = 'library?search=generator%3Dg{index}'")
                page.wait_for_function(PAINTED)
                page.evaluate(FRAME)
            ours["filter"].append(watch.seconds)
    lines = subprocess.check_output([*peer[:2], scratch / "items.jsonl", *peer[2:]], text=True) if peer else ""
    theirs = [json.loads(line) for line in lines.splitlines() if line.startswith("{")]
    for measure, samples in ours.items():
        report(measure, seconds=median(samples), samples=[round(sample, 3) for sample in samples])
        if peers := [line["seconds"] for line in theirs if line["measure"] == measure]:
            report(f"{measure}, peer", seconds=median(peers), ratio=median(peers) / median(samples))


def milliseconds(client, route, request):
    with timed() as watch:
        reply = client.call(route, request)
    return reply, 1000 * watch.seconds


def routes(scratch, count):
    folder = scratch / f"workspace-{count}"
    if not folder.exists():
        _, seconds, megabytes = workspace_of(scratch, count, 0.8)
        report("import", items=count, seconds=seconds, mb=megabytes)
    with servers.StudioProcess(folder) as studio:
        client = Client(studio.port)
        for turn, shelf in enumerate(SHELVES):
            page, first = milliseconds(client, "library/page", {"shelf": shelf})
            _, facets = milliseconds(client, "library/facets", {"shelf": shelf})
            client.call("library/edit", {"item": 1, "amendment": {"add_tags": [f"t{turn}"]}})  # somebody is working
            _, deep = milliseconds(client, "library/page", {"shelf": shelf, "start": page["total"] // 2})
            _, again = milliseconds(client, "library/facets", {"shelf": shelf})
            report("shelf", **shelf, n=page["total"], first_ms=first, facets_ms=facets, deep_ms=deep, again_ms=again)
        report("server", mb=psutil.Process(studio.process.pid).memory_info().rss / 2**20)
        with servers.chromium() as browser:
            page, seconds = first_grid(browser, studio.url)
            gaps = sorted(page.locator(".rm-shelves .rm-grid").evaluate(SCROLL))
            report("page", first_grid=seconds, frame_ms_p50=gaps[150], frame_ms_p95=gaps[285])


if __name__ == "__main__":
    if sys.argv[2] == "page":
        in_the_page(Path(sys.argv[1]), sys.argv[3:])
    else:
        routes(Path(sys.argv[1]), int(sys.argv[3]) if sys.argv[3:] else 1_000_000)
