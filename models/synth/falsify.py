"""The paper's two ways to spoil an image that is known to be right: change its prompt, or change the image."""

import random
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from PIL import Image

from redmark.models.claims.demands import Demand, Thing
from redmark.models.claims.detector import Detector
from redmark.models.claims.lexicon import canonical, same_family, with_article
from redmark.models.claims.reading import read_prompt
from redmark.models.claims.scene import Scene
from redmark.models.colours import COLOUR_WORDS, COLOURS
from redmark.models.pictures import Picture
from redmark.models.synth.sample import Sample
from redmark.models.verdict import Box, Region

_SURE, _TRACE = 1.0, -2.0  # log-odds: a sighting to rely on, and one that rules a thing's absence out
_LARGEST_SHARE = 0.5  # of the image, for something to be erased


class Target(NamedTuple):
    """A thing that the prompt names once and the picture holds once, so that an error about it has one box."""

    thing: Thing
    box: Box
    mention: re.Match[str]  # "a red car", as article, colour and noun


def named_things(prompt: str) -> list[Demand]:
    return [demand for demand in read_prompt(prompt) if demand.kind == "object" and demand.thing]


class Original:
    def __init__(self, picture: Picture, prompt: str, detector: Detector) -> None:
        self.picture = picture
        self.prompt = prompt
        self.detector = detector
        self.scene = self._scene(picture)
        things = [demand.thing for demand in read_prompt(prompt) if demand.thing]
        self.named = {label for thing in things for label in self.scene.labels_for(thing)}
        self.names_more = not all(map(self.scene.knows, things))  # things that the detector cannot see
        self.targets = list(self._targets())

    def _scene(self, picture: Picture) -> Scene:
        detect = partial(self.detector.detect, picture, self.detector.labels, closely=True)
        return Scene(picture, self.detector.labels, detect, search=lambda _: [])

    def _targets(self) -> Iterator[Target]:
        for demand in named_things(self.prompt):
            if not (demand.thing and demand.span and self.scene.knows(demand.thing)):
                continue
            noun = re.escape(self.prompt[slice(*demand.span)])
            pattern = rf"\b(?P<article>an?|the|one) (?:(?P<colour>{'|'.join(COLOUR_WORDS)}) )?(?P<noun>{noun})\b"
            mentions = list(re.finditer(pattern, self.prompt, re.IGNORECASE))
            seen = [found for found in self.scene.of_kind(demand.thing) if found.odds > _TRACE]
            if len(seen) == len(mentions) == 1 and seen[0].odds > _SURE:
                colour = COLOUR_WORDS.get((mentions[0]["colour"] or "").lower())
                yield Target(Thing(canonical(demand.thing.name), colour), seen[0].box, mentions[0])

    def _other_colour(self, target: Target, draw: random.Random) -> str:
        """One that is not close to the thing's own and, if possible, that no such thing in the picture has."""
        own = target.thing.colour
        unlike = [name for name, colour in COLOURS.items() if name != own and own not in colour.neighbours]

        def is_absent(colour: str) -> bool:
            return not any(found.odds > _TRACE for found in self.scene.matching(Thing(target.thing.name, colour)))

        return draw.choice(list(filter(is_absent, unlike)) or unlike)

    def _other_noun(self, thing: Thing, nouns: Collection[str], draw: random.Random) -> str:
        present = self.named | {found.label for found in self.scene.detections if found.odds > _TRACE}
        absent = sorted(set(nouns) - present) or sorted(self.detector.labels - present)
        return draw.choice([other for other in absent if same_family(other, thing.name)] or absent)

    def false_prompt(self, draw: random.Random, nouns: Collection[str]) -> Sample | None:
        """One word changes, and the sentence keeps its shape. `nouns` come from true prompts, so none means false."""
        if not self.targets:
            return None
        thing, box, mention = target = draw.choice(self.targets)
        colour = mention["colour"]
        noun = mention["noun"]
        if colour and draw.random() < 0.5:
            label = "attribute"
            colour = self._other_colour(target, draw)
        else:
            label = "wrong_object"
            noun = self._other_noun(thing, nouns, draw)
        name = f"{colour} {noun}" if colour else noun
        article = mention["article"]
        phrase = with_article(name) if article.lower() in ("a", "an") else f"{article} {name}"
        if article[0].isupper():
            phrase = phrase[0].upper() + phrase[1:]
        end = mention.start() + len(phrase)
        error = Region(
            bbox=box,
            label=label,
            note=f"this is {with_article(str(thing))}",
            action="modify",
            fix=with_article(name),
            span=(end - len(name), end),
        )
        return Sample(None, self.prompt[: mention.start()] + phrase + self.prompt[mention.end() :], error)

    def edited_pair(self, draw: random.Random, edit: Callable[[Region], Image.Image | None]) -> list[Sample]:
        """A spoilt image and a harmlessly edited one, or neither, so that the marks of editing mean nothing."""
        whole = Box.whole(self.picture.size).area
        if not (targets := [target for target in self.targets if target.box.area < _LARGEST_SHARE * whole]):
            return []
        thing, box, _ = target = draw.choice(targets)
        wanted = with_article(str(thing))
        if thing.colour and draw.random() < 0.5:
            colour = self._other_colour(target, draw)
            change = Region(bbox=box, label="attribute", action="modify", fix=with_article(f"{colour} {thing.name}"))
            error = Region(
                bbox=box, label="attribute", note=f"the {thing.name} is {colour}", action="modify", fix=wanted
            )
        else:
            change = Region(bbox=box, action="delete")
            error = Region(bbox=box, label="missing", note=f"there is no {thing}", action="add", fix=wanted)
        place = self._harmless_place(box, draw)
        spoilt = edit(change) if place else None
        if not (place and spoilt):
            return []
        if any(found.odds > _TRACE for found in self._scene(Picture.of(spoilt)).matching(thing)):
            return []  # the edit left it recognisable
        harmless = edit(Region(bbox=place, action="delete"))
        if not harmless:
            return []
        after = self._scene(Picture.of(harmless))
        if not all(any(found.odds > 0 for found in after.of_kind(one.thing)) for one in self.targets):
            return []  # it was not harmless
        error = error.model_copy(update={"span": target.mention.span("noun")})
        return [Sample(spoilt, self.prompt, error), Sample(harmless, self.prompt)]

    def _harmless_place(self, like: Box, draw: random.Random) -> Box | None:
        """An object that the prompt never names, else a patch of about this size, clear of all that it does name."""
        width, height = self.picture.size
        spared = [
            found.box.grown(8, self.picture.size)
            for found in self.scene.detections
            if found.label in self.named and found.odds > _TRACE
        ]
        places = [found.box for found in self.scene.detections if found.label not in self.named and found.odds > _SURE]
        for shrink in (1, 0.7, 0.5, 0.3) if not self.names_more else (0.5, 0.3):
            across, down = max(like.width * shrink, 8), max(like.height * shrink, 8)
            corners = [(draw.uniform(0, width - across), draw.uniform(0, height - down)) for _ in range(30)]
            places += [Box(x, y, x + across, y + down).grown(0, self.picture.size) for x, y in corners]
        return next((place for place in places if not any(place.overlap(box) for box in spared)), None)
