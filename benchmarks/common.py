"""What the benchmarks share. Each prints one JSON line a result, so that runs can be compared."""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import quantiles

import numpy as np
from PIL import Image

from tests.support import servers


def report(name, **values):
    rounded = {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in values.items()}
    print(json.dumps({"measure": name, **rounded}), flush=True)


def percentiles(samples):
    cuts = quantiles(samples, n=100, method="inclusive")
    return {"p50": cuts[49], "p95": cuts[94]}


class Stopwatch:
    seconds = 0.0


@contextmanager
def timed():
    watch = Stopwatch()
    start = time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - start


def make_images(folder, count=200, side=1024):
    """Distinct PNGs of about 1.6 MB at the default size: smooth colour under fine grain."""
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        path = folder / f"{index}.png"
        if path.exists():
            continue
        draw = np.random.default_rng(index)
        coarse = Image.fromarray(draw.integers(20, 235, (8, 8, 3), np.uint8))
        smooth = np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))
        grain = draw.integers(0, 7, (side, side, 3), np.uint8)
        Image.fromarray(smooth + grain).save(path, compress_level=3)


def write_records(path, count, annotated=0.0, images=200, **more):
    """Items with a prediction of one to three boxes. The first `annotated` share has an annotation, with `more`."""
    draw = random.Random(count)
    with path.open("w") as file:
        for index in range(count):
            corners = [(30 + 320 * k, draw.randint(50, 600)) for k in range(1 + index % 3)]
            boxes = [
                {
                    "bbox": [x, y, x + 200, y + 250],
                    "label": draw.choice(["extra", "text", "anatomy"]),
                    "note": "it looks wrong",
                }
                for x, y in corners
            ]
            row = {
                "id": f"n{index}",
                "image": f"images/{index % images}.png",
                "prompt": f"scene {index}: a heron beside two green bicycles, in evening light",
                "meta": {"generator": f"g{index % 5}"},
                "predictions": [{"run": "base", "answer": False, "p_false": 0.5 + draw.random() / 2, "boxes": boxes}],
            }
            if index < annotated * count:
                passes = draw.random() < 0.3
                row["annotations"] = [
                    {"annotator": f"a{index % 7}", "answer": passes, "boxes": [] if passes else draw.sample(boxes, 1)}
                    | more
                ]
            file.write(json.dumps(row) + "\n")
    return path


def command(*arguments):
    """Runs `redmark`, and returns its seconds and its peak memory in MB."""
    with timed() as watch:
        process = subprocess.Popen(
            [*servers.REDMARK, *map(str, arguments)],
            env=servers.environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        peak = 0
        with suppress(OSError, TypeError):
            while process.poll() is None:
                peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
                time.sleep(0.01)
        assert process.wait() == 0, arguments
    return watch.seconds, peak / 1024


def workspace_of(scratch, count, annotated=0.0, **more):
    """A new workspace of this many records, with the seconds and the MB that importing them took."""
    make_images(scratch / "images")
    folder = scratch / f"workspace-{count}"
    shutil.rmtree(folder, ignore_errors=True)
    records = write_records(scratch / "items.jsonl", count, annotated, **more)
    seconds, megabytes = command("import", records, "-w", folder)
    return folder, seconds, megabytes


def peer(drivers, script, *phases):
    """Runs a peer's own timing script, and returns the JSON lines that it prints."""
    output = subprocess.run(
        [sys.executable, drivers / script, *phases],
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("scratch", type=Path, help="a folder for images and workspaces")
    parser.add_argument("--peers", type=Path, help="the folder of the peers' timing scripts, to run them alongside")
    return parser.parse_args()


_ENDPOINT = """
import sys, time
from tests.support.scripted import MockServer, completion

def answer(body):
    server.requests.clear()  # or the pictures in them would fill the memory
    time.sleep(float(sys.argv[1]))
    return completion(sys.argv[2])

server = MockServer(answer)
print(server.url, flush=True)
time.sleep(3600)
"""


@contextmanager
def delayed_endpoint(seconds, reply):
    """Points OPENAI_BASE_URL at a server, in a process of its own, that gives this reply after this long."""
    arguments = [sys.executable, "-c", _ENDPOINT, str(seconds), reply]
    with subprocess.Popen(arguments, env=servers.environment(), stdout=subprocess.PIPE, text=True) as server:
        try:
            os.environ["OPENAI_BASE_URL"] = server.stdout.readline().strip()
            yield
        finally:
            server.kill()
