"""The paper's two ways to spoil an image that is known to be right: change its prompt, or change the image."""

import random
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from PIL import Image

from redmark.models.claims.detector import Detector
from redmark.models.claims.lexicon import same_family, with_article
from redmark.models.claims.reading import Thing, read_claims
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


class Original:
    def __init__(self, picture: Picture, prompt: str, detector: Detector) -> None:
        self.picture, self.prompt, self.detector = picture, prompt, detector
        self.claims = read_claims(prompt, detector.vocabulary)
        self.named = {label for amount in self.claims.amounts for label in amount.thing.labels}
        self.scene = self._scene(picture)
        self.targets = list(self._targets())

    def _scene(self, picture: Picture) -> Scene:
        return Scene(picture, self.detector.detect(picture, self.named))

    def _targets(self) -> Iterator[Target]:
        pattern = re.compile(
            r"(?=(?P<all>\b(?P<article>an?|the|"
            rf"one) (?:(?P<colour>{'|'.join(COLOUR_WORDS)}) )?(?P<noun>\w+(?P<more> \w+)?)))",
            re.IGNORECASE,
        )
        for amount in self.claims.amounts:
            seen = [found for found in self.scene.of_kind(amount.thing) if found.odds > _TRACE]
            mentions = [mention for mention in pattern.finditer(self.prompt) if self._noun_end(mention, amount.thing)]
            if amount.least == len(seen) == len(mentions) == 1 and seen[0].odds > _SURE:
                yield Target(amount.thing, seen[0].box, mentions[0])

    def _noun_end(self, mention: re.Match[str], thing: Thing) -> int:
        """Where the thing's name ends in the prompt, or 0 if this mention is of something else."""
        words = mention["noun"].lower().split()
        for length in range(len(words), 0, -1):
            noun = self.detector.vocabulary.known(words[:length])
            if noun and noun.length == length and (noun.label,) == thing.labels:
                return mention.start("noun") + len(" ".join(words[:length]))
        return 0

    def _other_colour(self, target: Target, draw: random.Random) -> str:
        unlike = [
            name
            for name, colour in COLOURS.items()
            if name != target.thing.colour and target.thing.colour not in colour.neighbours
        ]
        return draw.choice(
            [
                name
                for name in unlike
                if not any(found.odds > _TRACE for found in self.scene.matching(Thing(target.thing.labels, "", name)))
            ]
            or unlike
        )

    def false_prompt(self, draw: random.Random, nouns: Collection[str]) -> Sample | None:
        """One word changes, and the sentence keeps its shape. `nouns` come from true prompts, so none means false."""
        if not self.targets:
            return None
        thing, box, mention = target = draw.choice(self.targets)
        end = self._noun_end(mention, thing)
        colour, noun = mention["colour"], self.prompt[mention.start("noun") : end]
        if colour and thing.colour and draw.random() < 0.5:
            label, colour = "attribute", self._other_colour(target, draw)
        else:
            present = self.named | {found.label for found in self.scene.detections if found.odds > _TRACE}
            absent = sorted(set(nouns) - present) or sorted(self.detector.vocabulary.labels - present)
            label, noun = (
                "wrong_object",
                draw.choice([other for other in absent if same_family(other, thing.labels[0])] or absent),
            )
        name = f"{colour} {noun}" if colour else noun
        article = mention["article"]
        phrase = with_article(name) if article.lower() in ("a", "an") else f"{article} {name}"
        phrase = phrase[0].upper() + phrase[1:] if article[0].isupper() else phrase
        error = Region(
            bbox=box, label=label, note=f"this is {with_article(str(thing))}", action="modify", fix=with_article(name)
        )
        return Sample(None, self.prompt[: mention.start("all")] + phrase + self.prompt[end:], error)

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
        if not (place and spoilt) or any(
            found.odds > _TRACE for found in self._scene(Picture.of(spoilt)).matching(thing)
        ):
            return []
        harmless = edit(Region(bbox=place, action="delete"))
        after = harmless and self._scene(Picture.of(harmless))
        if not (
            harmless
            and after
            and all(any(found.odds > 0 for found in after.of_kind(one.thing)) for one in self.targets)
        ):
            return []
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
        for shrink in (1, 0.7, 0.5, 0.3) if not self.claims.left_over else (0.5, 0.3):
            across, down = max(like.width * shrink, 8), max(like.height * shrink, 8)
            corners = [(draw.uniform(0, width - across), draw.uniform(0, height - down)) for _ in range(30)]
            places += [Box(x, y, x + across, y + down).grown(0, self.picture.size) for x, y in corners]
        return next((place for place in places if not any(place.overlap(box) for box in spared)), None)
