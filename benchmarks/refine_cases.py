"""Things to repair, and things to leave alone, from labelled items. The wording comes from wording.json."""

import random
import re
from typing import NamedTuple

from benchmarks.claims import TEMPLATES, WORDING, reworded, rows_by_picture
from redmark.models.claims.demands import OPPOSITE
from redmark.models.claims.lexicon import BACKDROPS, NUMBER_WORDS, canonical, plural, singular, with_article

_COLOURS = ["red", "orange", "yellow", "green", "blue", "purple", "pink", "black", "white"]


class Case(NamedTuple):
    kind: str  # "right" for a picture that matches its prompt
    image: str
    prompt: str
    changing: set[str]  # the labels of the things that a repair may change


def cases(items, half):
    """`half` is 0 for every second picture, and 1 for the others. Items with no `meta.kind` give only right ones."""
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
                yield Case(kind, row["image"], _maybe_styled(plain, draw), set(map(canonical, changing)))


def _maybe_styled(prompt, draw):
    return draw.choice([prompt, draw.choice(WORDING["styles"]).replace("{}", prompt.rstrip(". "))])


def made_cases(items, objects_in):
    """Wrong prompts for any pictures. `objects_in` gives a picture's boxes, by label."""
    draw = random.Random(0)
    for image in (rows[0]["image"] for rows in rows_by_picture(items)):
        objects = objects_in(image)
        for kind, prompt, changing in _wrong_prompts(objects, draw) if objects else []:
            plain = prompt if kind == "colour" else reworded(prompt, draw)
            yield Case(kind, image, _maybe_styled(plain, draw), set(changing))


def _wrong_prompts(objects, draw):
    thing, *others = draw.sample(sorted(objects), len(objects))
    count = len(objects[thing])
    if count < 6 and thing not in BACKDROPS:
        wanted = count + (1 if count < 3 else draw.choice([-1, 1]))
        yield "count", f"a photo of exactly {NUMBER_WORDS[wanted - 1]} {plural(thing)}", [thing]
    if count == 1 and thing not in {"person", *BACKDROPS}:
        yield "colour", f"a photo of the {draw.choice(_COLOURS)} {thing}", [thing]
    for other in others[:2]:
        yield "unwanted", f"a photo of {with_article(thing)}, with no {other}", [other]
        lead = objects[other][0].centre[0] - objects[thing][0].centre[0]
        if count == len(objects[other]) == 1 and abs(lead) > max(objects[thing][0].width, objects[other][0].width) / 3:
            side = "right" if lead > 0 else "left"
            yield "side", f"{with_article(thing)} to the {side} of {with_article(other)}", [thing, other]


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
