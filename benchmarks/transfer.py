"""Import and export beside release 0.1.0. Whole commands take turns, and the best time of each counts.

python -m benchmarks.transfer DIR CHECKOUT    CHECKOUT is a checkout of 0.1.0
"""

import compileall
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image, PngImagePlugin

from benchmarks.common import make_images, report, timed, write_records

REPEATS = 3
SMALL_IMAGES = 5000


def make_generated(source, folder):
    """The same pictures, each with its prompt and a 20 kB workflow inside it."""
    folder.mkdir(exist_ok=True)
    for path in source.glob("*.png"):
        if not (folder / path.name).exists():
            texts = PngImagePlugin.PngInfo()
            texts.add_text("parameters", f"picture {path.stem}\nSteps: 20, Seed: {path.stem}, Model: any")
            texts.add_text("workflow", json.dumps(list(range(4000))))
            Image.open(path).save(folder / path.name, pnginfo=texts, compress_level=1)


def compare(name, scratch, checkouts, arguments, removed=()):
    """Each side has a folder of its own, in which `removed` goes before every try."""
    best = {}
    for _ in range(REPEATS):
        for module, checkout in checkouts.items():
            folder = scratch / module
            folder.mkdir(exist_ok=True)
            for one in removed:
                shutil.rmtree(folder / one, ignore_errors=True)
            os.sync()
            command = [sys.executable, "-m", module, *map(str, arguments)]
            environment = os.environ | {"PYTHONPATH": str(checkout)}
            with timed() as watch:
                subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            best[module] = min(watch.seconds, best.get(module, watch.seconds))
    report(name, seconds=best["redmark"], released=best["studio.cli"], ratio=best["studio.cli"] / best["redmark"])


def main(scratch, released):
    checkouts = {"studio.cli": released, "redmark": Path(__file__).parents[1]}
    for checkout in checkouts.values():  # as an installed package is
        compileall.compile_dir(checkout, quiet=2, rx=re.compile(r"/\.|node_modules"))
    make_images(scratch / "images")
    make_images(scratch / "small", SMALL_IMAGES, 256)
    make_generated(scratch / "small", scratch / "generated")
    table = scratch / "small.csv"
    table.write_text("image,prompt,seed\n" + "".join(f"small/{n}.png,picture {n},{n}\n" for n in range(SMALL_IMAGES)))
    sources = {
        "20,000 records on 200 large images": (write_records(scratch / "items.jsonl", 20_000, 0.5), "jsonl sft coco"),
        "a CSV of 5,000 small images": (table, "csv"),
        "5,000 small images with prompts inside": (scratch / "generated", "jsonl"),
    }
    for name, (path, formats) in sources.items():
        compare(f"import {name}", scratch, checkouts, ["import", path], ["workspace"])
        compare("the same again", scratch, checkouts, ["import", path])
        for one in formats.split():
            compare(f"export as {one}", scratch, checkouts, ["export", "--format", one, "--out", "out"], ["out"])


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
