"""Things to repair, and things to leave alone, from labelled items. The wording comes from wording.json."""

import random
import re
from typing import NamedTuple

from benchmarks.claims import TEMPLATES, WORDING, reworded, rows_by_picture
from redmark.models.claims.demands import OPPOSITE
from redmark.models.claims.lexicon import BACKDROPS, NUMBER_WORDS, canonical, plural, singular

_COLOURS = ["red", "orange", "yellow", "green", "blue", "purple", "pink", "black", "white"]


class Case(NamedTuple):
    kind: str  # "right" for a picture that matches its prompt
    image: str
    prompt: str
    changing: set[str]  # the labels of the things that a repair may change


def cases(items, half):
    """`half` is 0 for the pictures that settings may be chosen on, and 1 for those that figures are given on."""
    draw = random.Random(half)
    for rows in rows_by_picture(items)[half::2]:
        seen = set()
        for row in rows:
            for kind, prompt, changing in _variants(row, draw):
                if prompt in seen:
                    continue
                seen.add(prompt)
                is_template = kind != "colour" and any(re.fullmatch(shape, prompt) for shape in TEMPLATES.values())
                plain = reworded(prompt, draw) if is_template and "kind" in row["meta"] else prompt
                styled = draw.choice(WORDING["styles"]).replace("{}", plain.rstrip(". "))
                yield Case(kind, row["image"], draw.choice([plain, styled]), set(map(canonical, changing)))


def _variants(row, draw):
    prompt = row["prompt"]
    kind = row["meta"].get("kind")
    is_right = row["annotations"][0]["answer"]
    if is_right:
        yield "right", prompt, []
    if kind == "extra" and not is_right:
        yield "unwanted", prompt, [re.fullmatch(TEMPLATES["absence"], prompt)["y"]]
    if kind == "count":
        found = re.fullmatch(TEMPLATES["count"], prompt)
        thing = singular(found["xs"])
        if not is_right:
            yield "count", prompt, [thing]
        elif (other := NUMBER_WORDS.index(found["n"]) + draw.choice([-1, 1])) > 0:
            yield "count", f"a photo of exactly {NUMBER_WORDS[other]} {plural(thing)}", [thing]
    if kind == "position":
        found = re.fullmatch(TEMPLATES["position"], prompt)
        wrong = prompt.replace(f" {found['side']} ", f" {OPPOSITE[found['side']]} ") if is_right else prompt
        yield "side", wrong, [found["x"], found["y"]]
    if kind == "wrong_object" and is_right:
        thing = re.fullmatch(TEMPLATES["object"], prompt)["x"]
        if canonical(thing) not in {"person", *BACKDROPS}:  # a colour drawn at random is nearly always a wrong one
            yield "colour", f"a photo of the {draw.choice(_COLOURS)} {thing}", [thing]
