"""Every page action and command whose time can depend on the workspace, at 100 and 100,000 items."""

import argparse
import json
import shutil
from collections import defaultdict
from pathlib import Path
from uuid import uuid4

import httpx

from benchmarks.clients import Client
from benchmarks.common import command, delayed_endpoint, report, timed, workspace_of
from redmark.storage.exporting.exporter import FORMATS
from tests.support import servers

# What shows once a tab has its data.
TABS = {
    "Review": ".rm-review, #tab-review .rm-empty",
    "Inspect": ".rm-scores .rm-plot",
    "Refine": ".rm-picker .rm-tile",
    "Verify": "#tab-verify table",
    "Train": "#train-model",
    "ROVER": "#tab-rover .rm-empty",
    "Library": ".rm-facets button",
    "Team": "#tab-team :text('a1')",
}
SLICE = {"run": "base", "outcome": "misplaced", "by": "generator", "value": "g3"}
ROUTES = {
    "history": ("desk/history", None),
    "review: search": ("review?scope=unreviewed&search=generator%3Dg3", None),
    "review: reviewed": ("review?scope=reviewed", None),
    "review: a case": ("review/1", None),
    "review: settle": ("review/settle", {"save": {"id": "settled", "item": 1, "answer": True}}),
    "review: send back": ("review/return", {"item": 2, "annotator": "a1", "comment": "again"}),
    "inspect: group": ("inspect/scores", {"chosen": {"run": "base", "by": "generator"}}),
    "inspect: compare": ("inspect/scores", {"chosen": {"run": "base", "against": "base"}}),
    "inspect: filter": ("inspect/page", {"chosen": SLICE}),
    "inspect: tag": ("library/edit", {"item": 1, "amendment": {"add_tags": ["odd"]}}),
    "inspect: count a slice": ("selection/count", {"picked": {"slice": SLICE}}),
    "refine: search": ("loops?search=nothing", None),
    "refine: start": ("loops", {"item": "n5"}),
}
SETTINGS = ["extra: delete\ntext: modify\nanatomy: modify", "", 1, 0, 0, 10, ""]
EVENTS = {
    "team: save guidelines": ("save", [SETTINGS[0], "Box it tightly.", *SETTINGS[2:]]),
    "team: change the overlap": ("save", [*SETTINGS[:2], 2, *SETTINGS[3:]]),
    "verify: archive a run": ("toggle_archive", ["base"]),
    "verify: bring it back": ("toggle_archive", ["base"]),
}
# Not exported whole: m1 and hub copy the picture into each row, and viverbench takes only that benchmark's items.
_SPECIAL = ("m1", "hub", "viverbench")


def send_event(url, name, data):
    """As the page does: join Gradio's queue, and read its stream until the event completes."""
    listed = httpx.get(f"{url}/config").json()["dependencies"]
    session = uuid4().hex
    index = next(event["id"] for event in listed if event["api_name"] == name)
    with timed() as watch:
        httpx.post(f"{url}/gradio_api/queue/join", json={"data": data, "fn_index": index, "session_hash": session})
        stream = httpx.get(f"{url}/gradio_api/queue/data?session_hash={session}", timeout=600).text
    assert '"success":true' in stream, stream
    return watch.seconds


def page_actions(folder):
    with servers.StudioProcess(folder) as studio, servers.chromium() as browser:
        page = browser.new_page()
        client = Client(studio.port)
        page.set_default_timeout(120_000)
        with timed() as watch:
            page.goto(studio.url)
            page.wait_for_selector("#editor[data-item]")
        yield "open the page", watch.seconds
        for name, ready in TABS.items():
            with timed() as watch:
                page.get_by_role("tab", name=name).click()
                page.locator(ready).locator("visible=true").first.wait_for()
            yield f"open {name}", watch.seconds
        client.connection.close()
        for name, view in (("save", {}), ("save, within a search", {"search": "generator=g3"})):
            client.step(**view)
            with timed() as watch:
                client.step(**view)
            yield name, watch.seconds
        for name, request in ROUTES.items():
            with timed() as watch:
                client.call(*request)
            yield name, watch.seconds
        for name, event in EVENTS.items():
            yield name, send_event(studio.url, *event)


def commands(folder, out):
    lines = [
        "status",
        "evaluate --run base --by generator",
        f"evaluate --run base --report {out}/report.html",
        "verify --run few --verifier openai:qwen3-vl --search n7",
        "synth --count 20",
        "archive n3",
        "check",
        f"backup {out}/backup",
        *(f"export --format {name} --out {out}/{name}" for name in FORMATS if name not in _SPECIAL),
        *(f"export --format {name} --search n7 --out {out}/{name}" for name in ("m1", "hub")),
    ]
    with delayed_endpoint(0, json.dumps({"answer": True})):
        for line in lines:
            yield line.replace(f"{out}/", ""), command(*line.split(), "-w", folder)[0]
    yield "restore backup", command("restore", out / "backup", "-w", out / "restored")[0]
    yield "user list", command("user", "list", "-w", folder)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    scratch = parser.parse_args().scratch
    seconds = defaultdict(dict)  # by action, then by the workspace's size
    for count in (100, 100_000):
        folder, import_seconds, _ = workspace_of(scratch, count, annotated=0.8, shown_run="base")
        seconds["import"][f"at_{count}"] = import_seconds
        out = scratch / "out"
        shutil.rmtree(out, ignore_errors=True)
        for measure in (commands(folder, out), page_actions(folder)):
            for name, taken in measure:
                seconds[name][f"at_{count}"] = taken
                if count > 100:
                    report(name, **seconds[name])
    report("import", **seconds["import"])


if __name__ == "__main__":
    main()
