"""The cost of our own crop and paste and, on a GPU, a klein round on a box against an edit of the whole image.

python -m benchmarks.refine_speed [GENERATOR]
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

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


if __name__ == "__main__":
    own = crop_and_paste(BOX, 1024)
    crop_and_paste(BOX, 4096)
    crop_and_paste(Box(400, 400, 1400, 1400), 4096)
    if sys.argv[1:]:
        model = load_generator(sys.argv[1])
        one_round(model, fails(*BOX))  # warms up
        boxed = one_round(model, fails(*BOX))
        whole = one_round(model, fails())
        report("round", box_seconds=boxed, whole_seconds=whole, ratio=whole / boxed, crop_and_paste_share=own / boxed)
