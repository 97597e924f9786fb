"""The desk: from Enter to the next item painted, idle and beside a running model, and 32 annotators' saves a second."""

import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from gradio_client import Client as ApiClient
from gradio_client import handle_file

from benchmarks.clients import PASSWORD, Client
from benchmarks.common import options, peer, percentiles, report, timed, workspace_of
from redmark.storage import accounts
from redmark.storage.workspace import Workspace
from tests.support import servers

# From the key's own time stamp to the end of the first frame that holds the next picture and all its boxes.
WATCH = """([item, boxes]) => { window.painted = new Promise(resolve => addEventListener("keydown", ({timeStamp}) => {
  const look = () => {
    const editor = document.getElementById("editor");
    const shown = editor.dataset.item === item && editor.querySelector("canvas");
    if (!shown || editor.querySelectorAll(".rm-box").length !== boxes) return requestAnimationFrame(look);
    const {port1, port2} = new MessageChannel();
    port1.onmessage = () => resolve(performance.now() - timeStamp);
    port2.postMessage(null);
  };
  requestAnimationFrame(look);
}, {capture: true, once: true})) }"""


def paint_times(page, count=60):
    times = []
    for _ in range(count):
        following = int(page.locator("#editor[data-item]").get_attribute("data-item")[1:]) + 1
        page.evaluate(WATCH, [f"n{following}", 1 + following % 3])
        page.keyboard.press("Enter")
        times.append(page.evaluate("painted"))
        page.wait_for_timeout(500)
    return percentiles(times)


def painting(scratch):
    folder = workspace_of(scratch, 1000)[0]
    with servers.StudioProcess(folder) as studio, servers.chromium() as browser:
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.goto(studio.url)
        page.wait_for_timeout(3000)
        idle = paint_times(page)
        report("paint, idle", **idle)

        api = ApiClient(studio.url, verbose=False)
        busy = threading.Event()
        verified = []

        def keep_verifying():
            while busy.is_set():
                picture = handle_file(scratch / "images" / f"{len(verified) % 200}.png")
                verified.append(api.predict(picture, "a heron in evening light and a dog", api_name="/verify"))

        busy.set()
        with ThreadPoolExecutor(2) as pool:
            workers = [pool.submit(keep_verifying) for _ in range(2)]
            servers.wait_for(lambda: verified, 300)
            inside = paint_times(page)
            busy.clear()
            for worker in workers:
                worker.result()
        report(
            "paint, with the studio's model running",
            **inside,
            of_idle=inside["p50"] / idle["p50"],
            verified=len(verified),
        )

        with (
            Workspace(folder) as workspace,
            subprocess.Popen(
                [*servers.REDMARK, "verify", "--run", "r", "-w", folder],
                env=servers.environment(),
                stderr=subprocess.DEVNULL,
            ) as run,
        ):
            workspace.configure(shown_run="base")
            servers.wait_for(lambda: workspace.status().runs.get("r"), 300)
            beside = paint_times(page)
            run.kill()
        report("paint, beside redmark verify", **beside, of_idle=beside["p50"] / idle["p50"])
    return idle


def saving(scratch, annotators=32, seconds=20):
    folder = workspace_of(scratch, 20_000)[0]
    with Workspace(folder) as workspace, servers.StudioProcess(folder) as studio:
        for index in range(annotators):
            accounts.add_user(workspace, f"a{index}", PASSWORD, accounts.Role.ANNOTATOR)
        clients = [Client(studio.port, f"a{index}") for index in range(annotators)]
        for client in clients:
            client.connection.close()  # the server has dropped the first ones by now

        def work(client):
            deadline = time.monotonic() + seconds
            given = []
            while time.monotonic() < deadline:
                given += client.step()
            return given

        with timed() as watch, ThreadPoolExecutor(annotators) as pool:
            given = Counter(pk for pks in pool.map(work, clients) for pk in pks)
        saves = sum(len(client.acknowledged) for client in clients)
        assert saves == workspace.status().annotations
    report("saves", per_second=saves / watch.seconds, handed_out_twice=sum(count > 1 for count in given.values()))
    return saves / watch.seconds


def leading(scratch, ahead=97_000, saves=300):
    """At overlap 3, for somebody whose answers on this many items all wait for others', and for somebody else."""
    folder = workspace_of(scratch, 100_000, ahead / 100_000, annotator="leader")[0]
    with Workspace(folder) as workspace:
        workspace.configure(overlap=3)
        for name in ("leader", "other"):
            accounts.add_user(workspace, name, PASSWORD, accounts.Role.ANNOTATOR)
    with servers.StudioProcess(folder) as studio:
        for order in ("import", "random", "uncertain"):
            means = {}
            for name in ("leader", "other"):
                client = Client(studio.port, name)
                with timed() as watch:
                    for _ in range(saves):
                        client.step(order=order)
                means[name] = 1000 * watch.seconds / saves
            report("save and next, mean ms", order=order, **means, ratio=means["leader"] / means["other"])


def main():
    given = options(__doc__)
    idle = painting(given.scratch)
    rate = saving(given.scratch)
    leading(given.scratch)
    if given.peers:
        rows = peer(given.peers, "bench_label_studio.py", "start", "stream", "api")
        rows += peer(given.peers, "bench_gradio_annotator.py", "timing")
        for name, variant in (("Label Studio", None), ("gradio_image_annotation, tuned", "tuned")):
            theirs = median(
                row["ms"]["p50"] for row in rows if row["name"] == "submit_to_paint" and row.get("variant") == variant
            )
            report(f"paint, {name}", p50=theirs, ratio=theirs / idle["p50"])
        theirs = median(row["ok_saves_per_s"] for row in rows if row.get("annotators") == 32)
        report("saves, Label Studio", per_second=theirs, ratio=rate / theirs)


if __name__ == "__main__":
    main()
