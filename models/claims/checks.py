"""Checking claims against a scene: how likely each is to hold and, where it does not, what is wrong and where."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from redmark.models.claims.detector import Detection
from redmark.models.claims.lexicon import BACKDROPS, same_family, with_article
from redmark.models.claims.reading import OPPOSITE, Amount, Claims, Position, Thing
from redmark.models.claims.scene import Scene, chance
from redmark.models.verdict import Box, Region

# Log-odds. That a prompt asks for a thing makes a faint sighting of it more believable.
_EXPECTED = 1.5
_UNSEEN = -5.0
_OVERLOOKED = -3.0  # a detector trained on photos misses this much in drawings and renders
_BACKGROUND_SHARE = 0.1  # of the counted things' size: "two cars" does not count the traffic in the distance
_WORDING = {"left": "to the left of", "right": "to the right of", "above": "above", "below": "below"}


class Finding(NamedTuple):
    holds: float  # a probability
    account: str
    regions: Sequence[Region] = ()


class Checker:
    def __init__(self, scene: Scene, claims: Claims, second_opinion: Callable[[str], float]) -> None:
        """`second_opinion` gives the log-odds that the picture shows something."""
        self.scene, self.claims, self.second_opinion = scene, claims, second_opinion
        self._named = {label for amount in claims.amounts for label in amount.thing.labels}
        self._blamed: list[Box] = []

    def findings(self) -> list[Finding]:
        found = [self._amount(amount) for amount in self.claims.amounts]
        placed = [self._position(position) for position in self.claims.positions]
        # A thing that only the VLM can see has no box, so its position is the VLM's to check too.
        self.claims.left_over |= None in placed and all(finding.holds >= 0.5 for finding in found)
        return found + list(filter(None, placed))

    def _amount(self, claim: Amount) -> Finding:
        thing, least, most = claim.thing, claim.least, claim.most
        seen = self.scene.matching(thing)
        counted = sorted((found.box.area for found in seen if found.odds > 0), reverse=True)[: most or 0]
        seen = [found for found in seen if found.box.area >= _BACKGROUND_SHARE * min(counted, default=0)]
        odds = [found.odds for found in seen] + [_UNSEEN - _EXPECTED] * (max(least, most or 0) + 1)
        # There are enough if the last one needed is real, and not too many if the next one is not.
        enough = chance(odds[least - 1] + (_EXPECTED if most is None else _EXPECTED / 2)) if least else 1.0
        few_enough = 1.0 if most is None else chance(-odds[most] + (_EXPECTED / 2 if most else 0))
        sure = [found for found in seen if found.odds > 0]

        if enough < 0.5 and least == 1 and not any(found.odds > -_EXPECTED for found in self.scene.of_kind(thing)):
            enough = chance(max(odds[0] + _EXPECTED, _OVERLOOKED) + self.second_opinion(with_article(str(thing))))
            if enough >= 0.5:
                return Finding(enough, f"The detector finds no {thing}, and the small VLM clearly does.")
        if few_enough < 0.5:
            surplus = sorted(sure, key=_prominence, reverse=True)[most:]
            account = f"Found {len(sure)} × {thing} where the prompt wants {most or 'none'}."
            note = f"one {thing} too many" if most else f"there should be no {thing}"
            return Finding(
                few_enough,
                account,
                [Region(bbox=f.box, label="count" if most else "extra", note=note, action="delete") for f in surplus],
            )
        if enough >= 0.5:
            return Finding(
                min(enough, few_enough), f"Found {max(len(sure), least) or 'no'} × {thing}.".replace("no ×", "no")
            )
        return Finding(enough, *self._shortfall(claim, sure))

    def _shortfall(self, claim: Amount, sure: list[Detection]) -> tuple[str, list[Region]]:
        thing, wanted = claim.thing, with_article(str(claim.thing))
        spoken_for = {
            found.box
            for amount in self.claims.amounts
            if amount.thing.colour
            for found in self.scene.matching(amount.thing)
            if found.odds > 0
        }
        miscoloured = [
            f
            for f in self.scene.of_kind(thing)
            if thing.colour and f.odds > -_EXPECTED and f.box not in {*spoken_for, *self._blamed}
        ]
        if miscoloured:
            box = max(miscoloured, key=_prominence).box
            colour = self.scene.main_colour(box)
            note = (
                f"the {thing.name} is "
                f"{'mostly other colours' if colour == thing.colour else colour}, not {thing.colour}"
            )
            region = Region(bbox=box, label="attribute", note=note, action="modify", fix=wanted)
        elif sure:
            note = f"found {len(sure)} × {thing} where the prompt wants {claim.least}"
            region = Region(
                bbox=self.scene.free_space(self._blamed), label="count", note=note, action="add", fix=wanted
            )
        elif stand_in := self._stand_in(thing):
            note = f"this is {with_article(stand_in.label)}, not {wanted}"
            region = Region(bbox=stand_in.box, label="wrong_object", note=note, action="modify", fix=wanted)
        else:
            region = Region(
                bbox=self.scene.free_space(self._blamed),
                label="missing",
                note=f"there is no {thing}",
                action="add",
                fix=wanted,
            )
        self._blamed.append(region.bbox)
        return f"{region.note[0].upper()}{region.note[1:]}.", [region]

    def _stand_in(self, thing: Thing) -> Detection | None:
        """What was drawn in a missing thing's place: a prominent object that the prompt never asked for."""
        sure = [found for found in self.scene.detections if found.odds > 0]
        asked_for = max((_prominence(found) for found in sure if found.label in self._named), default=0)

        def likeness(found: Detection) -> float:
            return _prominence(found) * (2 if same_family(found.label, thing.labels[0]) else 1)

        strangers = [found for found in sure if found.label not in self._named and found.box not in self._blamed]
        prominent = [found for found in strangers if likeness(found) > asked_for / 2]
        # People turn up unasked beside everything, and are seldom a wrongly drawn object.
        return max(prominent, key=lambda found: (found.label != "person", likeness(found)), default=None)

    def _position(self, claim: Position) -> Finding | None:
        """None where one of the things is missing, which its own claim reports."""
        size = self.scene.picture.size

        def candidates(thing: Thing) -> list[Detection]:
            seen = [found for found in self.scene.matching(thing) if found.odds > -_EXPECTED]
            return [found for found in seen if found.odds > 0] or seen[:1]

        anchors = [found.box for found in candidates(claim.anchor)] if claim.anchor else [Box.whole(size)]
        pairs = [(found.box, anchor) for found in candidates(claim.thing) for anchor in anchors if found.box != anchor]
        if not pairs:
            both_seen = anchors and candidates(claim.thing)
            return Finding(0.1, f"Found one {claim.thing} where the prompt relates two.") if both_seen else None
        axis, sign = int(claim.relation in ("above", "below")), 1 if claim.relation in ("left", "above") else -1

        def lead(pair: tuple[Box, Box]) -> float:
            return sign * (pair[1].centre[axis] - pair[0].centre[axis]) / size[axis]

        best = max(pairs, key=lead)
        holds = chance(40 * lead(best))  # a tenth of the picture apart is all but certain
        where = f"the {claim.anchor}" if claim.anchor else "the middle"
        if holds >= 0.5:
            return Finding(holds, f"The {claim.thing} is {_WORDING[claim.relation]} {where}.")
        note = f"the {claim.thing} is {_WORDING[OPPOSITE[claim.relation]]} {where}"
        fix = f"{with_article(str(claim.thing))} {_WORDING[claim.relation]} {where}"
        box = Box.around(best) if claim.anchor else best[0]
        return Finding(
            holds, f"T{note[1:]}.", [Region(bbox=box, label="position", note=note, action="modify", fix=fix)]
        )


def _prominence(found: Detection) -> float:
    return found.box.area * chance(found.odds) * (0.5 if found.label in BACKDROPS else 1)
