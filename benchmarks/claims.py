"""The checklist on labelled items: how right it is, and how fast beside release 0.1.0.

python -m benchmarks.claims quality ITEMS.jsonl...       on every second picture; the others set its calibration
python -m benchmarks.claims reworded ITEMS.jsonl         the same, with each template put in other words
python -m benchmarks.claims speed ITEMS.jsonl CHECKOUT   CHECKOUT is a checkout of 0.1.0
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from sklearn.metrics import roc_auc_score

from benchmarks.common import report, timed
from redmark.models.claims.demands import OPPOSITE
from redmark.models.claims.lexicon import NUMBER_WORDS, plural, singular, with_article
from redmark.models.metrics import score
from redmark.models.pictures import Picture
from redmark.models.verdict import Judgement
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query

# Written by a language model that had not seen the reader. Tune nothing to it, or it stops measuring anything.
WORDING = json.loads(Path(__file__).with_name("wording.json").read_text(encoding="utf-8"))
TEMPLATES = {
    "count": r"a photo of exactly (?P<n>\w+) (?P<xs>.+)",
    "absence": r"a photo of (?:an? )?(?P<x>.+), with no (?P<y>.+)",
    "position": r"(?:an? )?(?P<x>.+) to the (?P<side>left|right) of (?:an? )?(?P<y>.+)",
    "object": r"a photo of (?:an? )?(?P<x>.+)",
}


def rows_by_picture(items):
    pictures = {}
    for line in items.read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        pictures.setdefault(row["image"], []).append(row | {"image": str(items.parent.resolve() / row["image"])})
    return [pictures[name] for name in sorted(pictures)]


def weakest_holds_the_change(row, verdict):
    true_words = set(re.findall(r"[\w'-]+", row["meta"]["true_caption"].lower()))
    changed = [word.span() for word in re.finditer(r"[\w'-]+", row["prompt"].lower()) if word[0] not in true_words]
    checked = [claim for claim in verdict.claims if claim.holds is not None]
    start, end = min(checked, key=lambda claim: claim.holds).span if checked else (0, 0)
    return any(first < end and last > start for first, last in changed)


def reworded(prompt, draw):
    """The facts of one of the four templates, in a frame of wording.json."""
    kind, found = next((kind, found) for kind, shape in TEMPLATES.items() if (found := re.fullmatch(shape, prompt)))
    fields = found.groupdict()
    if kind == "count":
        fields |= {"x": singular(fields["xs"]), "digit": NUMBER_WORDS.index(fields["n"]) + 1}
    if kind == "position":
        fields["opposite"] = OPPOSITE[fields["side"]]
    if "y" in fields:
        fields |= {"a_y": with_article(fields["y"]), "ys": plural(fields["y"])}
    return draw.choice(WORDING[kind]).format(a_x=with_article(fields["x"]), **fields)


def quality(verifier, items, *, rewords=False):
    draw = random.Random(0)
    right = {True: [], False: []}
    is_wrong = []
    doubts = []
    shares = {"same_when_styled": [], "localisation": [], "weakest_holds_change": []}
    for rows in rows_by_picture(items)[1::2]:
        picture = Picture.from_file(Path(rows[0]["image"]))
        for row in rows:
            truth = Judgement.model_validate(row["annotations"][0])
            plain = reworded(row["prompt"], draw) if rewords else row["prompt"]
            prompts = [plain, draw.choice(WORDING["styles"]).replace("{}", plain.rstrip(". "))]
            verdict, styled = verifier.verify([Query(picture, prompt) for prompt in prompts])
            right[truth.answer].append(verdict.answer == truth.answer)
            is_wrong.append(not truth.answer)
            doubts.append(0.5 if verdict.p_false is None else verdict.p_false)
            shares["same_when_styled"].append(styled.answer == verdict.answer)
            if truth.boxes:
                shares["localisation"].append(score(verdict, truth).outcome == "located")
            if not truth.answer and "true_caption" in row["meta"]:
                shares["weakest_holds_change"].append(weakest_holds_the_change(row, verdict))
    report(
        "quality",
        items=items.parent.name,
        n=len(right[True] + right[False]),
        accuracy=mean(right[True] + right[False]),
        balanced=mean(map(mean, right.values())),
        auc=roc_auc_score(is_wrong, doubts),
        **{name: mean(values) for name, values in shares.items() if values},
    )


def verify_command(rows, module, checkout):
    """The seconds of the whole command, with the loading of its models, and the run's figures."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

        def run(*arguments):
            command = [sys.executable, "-m", module, *arguments, "-w", "workspace"]
            environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
            return subprocess.run(command, cwd=scratch, env=environment, check=True, capture_output=True).stdout

        run("import", "items.jsonl")
        with timed() as watch:
            run("verify", "--run", "timed", "--verifier", "checklist")
        return watch.seconds, json.loads(run("evaluate", "--run", "timed", "--json"))


def speed(items, released):
    pictures = rows_by_picture(items)[1::2]
    rows = [row for rows in pictures for row in rows]
    theirs, figures = verify_command(rows, "studio.cli", released)
    ours, _ = verify_command(rows, "redmark", Path(__file__).parents[1])
    report("speed", pictures=len(pictures), items=len(rows), seconds=ours, released=theirs, ratio=theirs / ours)
    report("released", accuracy=figures["accuracy"], auc=figures["auc"])


if __name__ == "__main__":
    if sys.argv[1] == "speed":
        speed(*map(Path, sys.argv[2:]))
    else:
        checklist = load_verifier("checklist")
        for path in sys.argv[2:]:
            quality(checklist, Path(path), rewords=sys.argv[1] == "reworded")
