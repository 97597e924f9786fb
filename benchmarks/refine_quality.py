"""How often the CPU defaults repair a picture and leave the rest of it, with contact sheets to judge by eye.

    python -m benchmarks.refine_quality OUT ITEMS.jsonl... [--kinds KIND...] [--half 0] [--made]

Whether the rest is intact is for SigLIP 2 to say, which the loop does not use.
"""

import argparse
import textwrap
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageOps
from transformers import AutoModel, AutoProcessor

import redmark
from benchmarks.common import report, timed
from benchmarks.refine_cases import cases, made_cases
from redmark.models.claims.detector import DEFAULT_DETECTOR, load_detector
from redmark.models.images import load_image
from redmark.models.pictures import Picture

JUDGE = "google/siglip2-base-patch16-224"
SURE = 1.0  # log-odds of a detection that counts as an object
AMONG = 5  # an object is recognised if its label is among the judge's first few
TILE = (240, 180)
CAPTION = 26  # pixels


class Judge:
    """The detector only lists the first picture's objects. The judge says which it still recognises in place."""

    def __init__(self):
        self.detector = load_detector(DEFAULT_DETECTOR)
        self.labels = sorted(self.detector.labels)
        self.model = AutoModel.from_pretrained(JUDGE).eval()
        self.processor = AutoProcessor.from_pretrained(JUDGE)
        texts = [f"this is a photo of a {label}." for label in self.labels]
        with torch.inference_mode():
            inputs = self.processor(text=texts, padding="max_length", max_length=64, return_tensors="pt")
            self.texts = torch.nn.functional.normalize(self.model.get_text_features(**inputs).pooler_output)

    @torch.inference_mode()
    def recognises(self, crop, label):
        features = self.model.get_image_features(**self.processor(images=crop, return_tensors="pt")).pooler_output
        return self.labels.index(label) in (self.texts @ features[0]).topk(AMONG).indices

    def objects_in(self, path):
        """Those of which the detector is sure and which the judge recognises, by label."""
        image = load_image(Path(path))
        objects = defaultdict(list)
        for label, odds, box in self.detector.detect(Picture.of(image), closely=True):
            if odds > SURE:
                objects[label].append(box)
        return {label: boxes for label, boxes in objects.items() if self.recognises(image.crop(boxes[0].pixels), label)}

    def lost(self, before, after, changing):
        lost = []
        for label, odds, box in self.detector.detect(Picture.of(before)):
            old, new = before.crop(box.pixels), after.crop(box.pixels)
            is_touched = odds > SURE and label not in changing and old.tobytes() != new.tobytes()
            if is_touched and self.recognises(old, label) and not self.recognises(new, label):
                lost.append(label)
        return lost


def contact_sheet(rows, path):
    height = TILE[1] + CAPTION
    sheet = Image.new("RGB", (8 * TILE[0], -(-len(rows) // 4) * height))
    for index, (before, after, caption) in enumerate(rows):
        x, y = index % 4 * 2 * TILE[0], index // 4 * height
        sheet.paste(ImageOps.pad(before, TILE), (x, y))
        sheet.paste(ImageOps.pad(after, TILE), (x + TILE[0], y))
        ImageDraw.Draw(sheet).text((x + 2, y + TILE[1]), textwrap.fill(caption, 90, max_lines=2), spacing=0)
    sheet.save(path)


def main(options):
    judge = Judge()
    tallies = defaultdict(Counter)
    sheets = defaultdict(list)
    chosen = [
        made_cases(items, judge.objects_in) if options.made else cases(items, options.half) for items in options.items
    ]
    for case in chain(*chosen):
        if options.kinds and case.kind not in options.kinds:
            continue
        with timed() as watch:
            repair = redmark.refine(case.image, case.prompt, verifier="checklist", generator="retouch")
        first = repair.steps[0]
        lost = judge.lost(first.image, repair.image, case.changing) if repair.best else []
        is_repaired = repair.passed and repair.best > 0
        tallies[case.kind].update(
            n=1,
            passed_untouched=first.verdict.answer is True,
            altered=repair.best > 0,
            repaired=is_repaired,
            repaired_intact=is_repaired and not lost,
            asked=repair.ending == "unsure",
        )
        if case.kind != "right" or repair.best:
            sheets[case.kind].append((first.image, repair.image, f"{repair.ending} {lost or ''} {case.prompt}"))
        steps = [step.note or step.outcome for step in repair.steps[1:]]
        details = {"ending": repair.ending, "message": repair.message, "steps": steps, "lost": lost}
        report(
            "case", kind=case.kind, image=Path(case.image).name, prompt=case.prompt, seconds=watch.seconds, **details
        )
    options.out.mkdir(parents=True, exist_ok=True)
    for kind, tally in tallies.items():
        report(kind, **{name: int(count) for name, count in tally.items()})
        if sheets[kind]:
            contact_sheet(sheets[kind], options.out / f"{kind}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("items", type=Path, nargs="+")
    parser.add_argument("--kinds", nargs="+", choices=["unwanted", "count", "colour", "side", "right"])
    parser.add_argument("--half", type=int, choices=[0, 1], default=1, help="settings were chosen on half 0")
    parser.add_argument("--made", action="store_true", help="write wrong prompts from what the models see")
    main(parser.parse_args())
