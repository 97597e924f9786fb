"""16 annotators work through imports, verifier runs, exports and five kills of the server. Also the time to start."""

import argparse
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from statistics import median

import psutil
from sqlalchemy import select

from benchmarks.clients import PASSWORD, Client
from benchmarks.common import command, delayed_endpoint, report, timed, workspace_of, write_records
from redmark.storage import accounts, tables
from redmark.storage.workspace import Workspace
from tests.support import servers

ANNOTATORS = 16
KILLS = 5
BARE = "import gradio as gr, sys; gr.Interface(str, 'text', 'text').launch(server_port=int(sys.argv[1]))"


def seconds_to_start(*arguments):
    port = servers.free_port()
    env = servers.environment(GRADIO_ANALYTICS_ENABLED="False")
    with subprocess.Popen([*map(str, arguments), str(port)], env=env, stdout=subprocess.DEVNULL) as process:
        with timed() as watch:
            servers.wait_for(lambda: servers.answers(f"http://127.0.0.1:{port}"), 60)
        process.kill()
    return watch.seconds


def annotate(client, over):
    while not over.wait(0.25):
        try:
            client.step()
        except (OSError, HTTPException):
            continue  # the save is still in the outbox, as it would be in the page


def chores(scratch, folder, over):
    turn = 0
    while not over.is_set():
        turn += 1
        command("import", write_records(scratch / "more.jsonl", 30_000 + 2000 * turn), "-w", folder)
        command("verify", "--run", f"r{turn}", "--verifier", "openai:qwen3-vl", "--search", "777", "-w", folder)
        command("export", "--format", "jsonl", "--out", scratch / "export", "-w", folder)
    return turn


def soak(scratch, folder, seconds):
    over = threading.Event()
    megabytes = []
    with Workspace(folder) as workspace, servers.StudioProcess(folder) as studio:
        for index in range(ANNOTATORS):
            accounts.add_user(workspace, f"a{index}", PASSWORD, accounts.Role.ANNOTATOR)
        clients = [Client(studio.port, f"a{index}") for index in range(ANNOTATORS)]
        with delayed_endpoint(0.1, '{"answer": true}'), ThreadPoolExecutor(ANNOTATORS + 1) as pool:
            workers = [pool.submit(annotate, client, over) for client in clients]
            rounds = pool.submit(chores, scratch, folder, over)
            try:
                for _ in range(KILLS):
                    time.sleep(seconds / 2 / KILLS)
                    studio.kill()
                    studio.start()
                for _ in range(5):  # the second half has no restart, so that a leak would show
                    time.sleep(seconds / 10)
                    megabytes.append(psutil.Process(studio.process.pid).memory_info().rss >> 20)
            finally:
                over.set()
            for worker in workers:
                worker.result()
        with workspace.read() as connection:
            stored = Counter(connection.scalars(select(tables.annotations.c.save_id)))
    acknowledged = {save for client in clients for save in client.acknowledged}
    report(
        "soak",
        acknowledged=len(acknowledged),
        lost=len(acknowledged - set(stored)),
        doubled=sum(times > 1 for times in stored.values()),
        rounds_of_chores=rounds.result(),
        server_mb=megabytes,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--seconds", type=float, default=600)
    given = parser.parse_args()
    folder = workspace_of(given.scratch, 30_000)[0]
    ours = median(seconds_to_start(*servers.REDMARK, "serve", "-w", folder, "--port") for _ in range(3))
    bare = median(seconds_to_start(sys.executable, "-c", BARE) for _ in range(3))
    report("start", seconds=ours, bare_gradio=bare, ratio=ours / bare)
    soak(given.scratch, folder, given.seconds)
