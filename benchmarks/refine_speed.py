"""What a round costs.

python -m benchmarks.refine_speed                        our own crop and paste
python -m benchmarks.refine_speed GENERATOR              and, on a GPU, a round on a box against one on the whole image
python -m benchmarks.refine_speed ITEMS.jsonl CHECKOUT   a removal with the CPU defaults, beside a checkout of 0.1.0
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.claims import rows_by_picture
from benchmarks.common import report, timed
from redmark.models.generators import load_generator
from redmark.models.refine import regions
from redmark.models.verdict import Box
from tests.support.data import noise
from tests.support.loops import new_loop
from tests.support.scripted import ScriptedVerifier, fails

BOX = Box(350, 350, 674, 674)  # a tenth of 1024²


def crop_and_paste(box, side):
    image = noise((side, side))
    samples = []
    region = box.grown(regions.margin(box), image.size)
    for _ in range(15):
        with timed() as watch:
            window = regions.window_around(region, 0.22, image.size)
            patch, _ = regions.crop(image, region, window, (512, 512))
            regions.paste(image, regions.fitted(patch, image, region, window), region, window, 8)
        samples.append(1000 * watch.seconds)
    report("crop and paste", box=box.width, image=side, ms=median(samples))
    return median(samples) / 1000


def one_round(generator, verdict):
    """From the verdict to the pasted, stored image."""
    with tempfile.TemporaryDirectory() as folder:
        loop = new_loop(Path(folder), noise((1024, 1024)), ScriptedVerifier(verdict), generator)
        loop.advance()  # verify
        with timed() as watch:
            for _ in range(3):  # crop, regenerate, paste
                loop.advance()
        assert loop.trace.stage == "verify", loop.trace.message
    return watch.seconds


def seconds_a_round(rows, module, checkout):
    """Whole bulk commands: one round an item, less the same with none. The generator's loading is in it."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

        def run(*arguments):
            command = [sys.executable, "-m", module, *arguments, "-w", "workspace", "--json"]
            environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
            with timed() as watch:
                output = subprocess.run(command, cwd=scratch, env=environment, check=True, capture_output=True).stdout
            return watch.seconds, json.loads(output)

        run("import", "items.jsonl")
        models = ["--verifier", "checklist", "--generator", "retouch"]
        without, _ = run("refine", "--out", "none", "--rounds", "0", *models)
        with_one, result = run("refine", "--out", "one", "--rounds", "1", *models)
        return (with_one - without) / result["rounds"], result["rounds"]


def beside_release(items, released):
    failing = {"annotations": [], "predictions": [{"run": "given", "answer": False}]}
    rows = [row for rows in rows_by_picture(items)[1::2] for row in rows if row["meta"].get("kind") == "extra"]
    rows = [row | failing for row in rows if not row["annotations"][0]["answer"]]
    theirs, their_rounds = seconds_a_round(rows, "studio.cli", released)
    ours, rounds = seconds_a_round(rows, "redmark", Path(__file__).parents[1])
    report("removal", seconds=ours, rounds=rounds, released=theirs, released_rounds=their_rounds, ratio=theirs / ours)


if __name__ == "__main__" and len(sys.argv) == 3:
    beside_release(*map(Path, sys.argv[1:]))
elif __name__ == "__main__":
    own = crop_and_paste(BOX, 1024)
    crop_and_paste(BOX, 4096)
    crop_and_paste(Box(400, 400, 1400, 1400), 4096)
    if sys.argv[1:]:
        model = load_generator(sys.argv[1])
        one_round(model, fails(*BOX))  # warms up
        boxed = one_round(model, fails(*BOX))
        whole = one_round(model, fails())
        report("round", box_seconds=boxed, whole_seconds=whole, ratio=whole / boxed, crop_and_paste_share=own / boxed)
