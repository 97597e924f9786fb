"""Import, export, the queue and Inspect, from a thousand records to a million."""

import hashlib
import shutil
import time
from statistics import median

from benchmarks.clients import Client
from benchmarks.common import command, make_images, options, peer, report, timed, workspace_of
from tests.support import servers

SLICES = [
    {},
    {"outcome": "misplaced"},
    {"only": "doubted"},
    {"by": "label", "value": "text"},
    {"by": "generator", "value": "g3"},
    {"search": "heron"},
    {"confidence": 5},
]


def milliseconds(call, repeats=1):
    samples = []
    for _ in range(repeats):
        with timed() as watch:
            call()
        samples.append(1000 * watch.seconds)
    return median(samples)


def queue_and_inspect(folder, count):
    """The open items are the last ones, which is the worst case for a queue that scans."""
    with servers.StudioProcess(folder) as studio:
        client = Client(studio.port)
        for order in ("import", "random", "uncertain"):
            report(
                "save and next item",
                items=count,
                order=order,
                ms=milliseconds(lambda order=order: client.step(order=order), 25),
            )
        if count < 100_000:
            return
        with servers.chromium() as browser:
            page = browser.new_page()
            page.goto(studio.url)
            page.wait_for_selector("#editor[data-item]")
            with timed() as watch:
                page.get_by_role("tab", name="Inspect").click()
                page.wait_for_function(
                    "document.querySelector('.rm-scores .rm-plot') && document.querySelector('.rm-gallery .rm-tile')",
                    timeout=120_000,
                )
            report("Inspect, first view in the browser", items=count, seconds=watch.seconds)
        client.connection.close()
        for choice in SLICES:
            request = {"chosen": {"run": "base", **choice}}
            pages = []

            def turn(request=request, pages=pages):
                pages.append(client.call("inspect/page", request | {"start": 60 * len(pages)}))

            report(
                "Inspect",
                items=count,
                slice=choice,
                filter_ms=milliseconds(turn),
                page_ms=milliseconds(turn, 9),
                matches=pages[0]["total"],
            )


def distinct_images(scratch, count=10_000):
    folder = scratch / "distinct"
    make_images(folder, count, side=256)
    for index in range(count):
        (folder / f"{index}.txt").write_text(f"scene {index}")
    with timed() as floor:
        for path in folder.iterdir():
            hashlib.sha256(path.read_bytes())
    shutil.rmtree(scratch / "workspace-images", ignore_errors=True)
    seconds, _ = command("import", folder, "-w", scratch / "workspace-images")
    again, _ = command("import", folder, "-w", scratch / "workspace-images")
    report(
        "import of distinct images",
        images=count,
        seconds=seconds,
        again=again,
        read_and_hash=floor.seconds,
        ratio=seconds / floor.seconds,
    )


def main():
    given = options(__doc__)
    scratch = given.scratch
    _, imported, megabytes = workspace_of(scratch, 100_000)
    report("import with predictions", items=100_000, seconds=imported, mb=megabytes)
    folder = workspace_of(scratch, 10_000, annotated=1)[0]
    exports = {
        name: median(
            command("export", "--format", name, "--out", scratch / f"{name}-{time.time_ns()}", "-w", folder)[0]
            for _ in range(3)
        )
        for name in ("jsonl", "sft")
    }
    report("export of 10,000 annotations, with 200 images", **exports)
    report("start-up", help=command("--help")[0], status=command("status", "-w", folder)[0])
    if given.peers:
        rows = peer(given.peers, "bench_label_studio.py", "import100k", "export")
        theirs = rows[0].get("seconds") or rows[0]["gave_up_after_s"]
        report("import, Label Studio", seconds=theirs, mb=rows[0]["rss_mb"], ratio=theirs / imported)
        theirs = median(row["seconds"] for row in rows if row.get("format") == "JSON")
        report("export, Label Studio", seconds=theirs, ratio=theirs / exports["jsonl"])
    for count in (1000, 100_000, 1_000_000):
        folder, seconds, megabytes = workspace_of(scratch, count, annotated=0.8 if count == 1000 else 0.99)
        report(
            "import with annotations too",
            items=count,
            seconds=seconds,
            mb=megabytes,
            status=command("status", "-w", folder)[0],
        )
        queue_and_inspect(folder, count)
    distinct_images(scratch)


if __name__ == "__main__":
    main()
