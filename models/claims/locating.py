"""For each claim that fails: what is wrong, in words, and where."""

from collections.abc import Sequence
from typing import NamedTuple

from redmark.models.claims.checks import Finding
from redmark.models.claims.demands import OPPOSITE, WORDING, Demand, Thing
from redmark.models.claims.detector import Detection
from redmark.models.claims.lexicon import plural, same_family, with_article
from redmark.models.claims.measuring import counted, placement
from redmark.models.claims.scene import EXPECTED, Scene, believable, prominence
from redmark.models.verdict import Action, Box, Region

_LETTERING = Thing("text")
_MOST_SUGGESTED = 4  # places for things that are too few


class Fault(NamedTuple):
    note: str
    regions: list[Region]  # none where nothing can be pointed at


class Pointer:
    """It remembers what it has blamed, so that two missing things are not put in one place."""

    def __init__(self, scene: Scene, findings: Sequence[Finding]) -> None:
        self.scene = scene
        self.demands = [finding.demand for finding in findings]
        self._named = {label for demand in self.demands if demand.thing for label in scene.labels_for(demand.thing)}
        self._anything_found = any(
            one.demand.kind == "object" and one.odds is not None and not one.fails for one in findings
        )
        self._blamed: list[Box] = []

    def fault(self, demand: Demand) -> Fault:
        thing = demand.thing
        if demand.kind == "text":
            return self._boxed(demand, f"it does not show {demand.words}", "text", self.scene.likely(_LETTERING)[:1])
        if thing is None:
            return Fault(_denial(demand), [])
        match demand.kind:
            case "object":
                return self._missing(demand, thing)
            case "absence" | "count":
                return self._wrong_number(demand, thing)
            case "attribute":
                return self._wrong_attribute(demand, thing)
            case _:
                return self._wrong_arrangement(demand, thing)

    def _boxed(
        self,
        demand: Demand,
        note: str,
        label: str,
        boxes: list[Box],
        action: Action = "modify",
        *,
        suggested: bool = False,
    ) -> Fault:
        self._blamed += boxes
        fix = {"add": with_article(str(demand.thing)), "delete": "", "modify": demand.words}[action]
        fields = {
            "label": label,
            "note": note,
            "action": action,
            "fix": fix,
            "span": demand.span,
            "suggested": suggested,
        }
        return Fault(note, [Region.model_validate({"bbox": box, **fields}) for box in boxes])

    def _to_add(self, demand: Demand, note: str, label: str, count: int = 1) -> Fault:
        places: list[Box] = []
        for _ in range(min(count, _MOST_SUGGESTED)):
            places.append(self.scene.free_space([*self._blamed, *places]))
        return self._boxed(demand, note, label, places, "add", suggested=True)

    def _missing(self, demand: Demand, thing: Thing) -> Fault:
        stand_in = self._stand_in(thing)
        if stand_in is None:
            return self._to_add(demand, f"there is no {thing}", "missing")
        if stand_in.label in self.scene.labels_for(thing):  # a bird, but no seagull
            note = f"this {stand_in.label} is not {with_article(thing.name)}"
        else:
            note = f"this is {with_article(stand_in.label)}, not {with_article(thing.name)}"
        return self._boxed(demand, note, "wrong_object", [stand_in.box])

    def _stand_in(self, thing: Thing) -> Detection | None:
        """What was drawn in a missing thing's place: something like it or, failing all else, the picture's subject."""
        own = self.scene.labels_for(thing)
        free = [found for found in self.scene.detections if found.odds > 0 and found.box not in self._blamed]
        strangers = [found for found in free if found.label not in self._named]
        alike = [found for found in free if found.label in own]
        alike += [found for found in strangers if any(same_family(found.label, label) for label in own)]

        def rank(found: Detection) -> tuple[bool, float]:
            # People turn up unasked beside everything, and are seldom a wrongly drawn object.
            return found.label != "person", prominence(found) * (2 if found in alike else 1)

        return max(alike if self._anything_found else alike + strangers, key=rank, default=None)

    def _wrong_number(self, demand: Demand, thing: Thing) -> Fault:
        seen = counted(thing, demand.most, self.scene)
        sure = sorted((one for one in seen if one.odds > 0), key=prominence, reverse=True)
        if demand.kind == "absence":
            boxes = [one.box for one in sure or seen[:1] if one.odds > -EXPECTED]
            return self._boxed(demand, f"there should be {demand.words}", "extra", boxes, "delete")
        wanted = f"the prompt wants {demand.words}"
        if demand.most is not None and len(sure) > demand.most:
            surplus = [one.box for one in sure[demand.most :]]
            return self._boxed(demand, f"there are {len(sure)}, and {wanted}", "count", surplus, "delete")
        found = len(believable(seen))  # a faint one has passed as the thing itself, so it is one of the number
        if found < demand.least and self.scene.knows(thing):
            return self._to_add(demand, f"found {found}, and {wanted}", "count", demand.least - found)
        group = [Box.around(one.box for one in sure)] if sure else []
        return self._boxed(demand, f"the number of {plural(thing.name)} is wrong: {wanted}", "count", group)

    def _wrong_attribute(self, demand: Demand, thing: Thing) -> Fault:
        # With "a red car and a blue car", the car that is rightly red is not the one that should be blue.
        others = {one.thing for one in self.demands if one.thing and one.thing.colour and one.thing.name == thing.name}
        likely = self.scene.likely(thing)
        spoken_for = [box for other in others - {thing} for box in self._rightly_coloured(other, likely)]
        boxes = [box for box in likely if box not in spoken_for and box not in self._blamed][: self._wanted(thing)]
        if likely and not boxes:
            return self._to_add(demand, f"there is no {demand.words.partition(' ')[2]}", "missing")
        seen_colour = self.scene.main_colour(boxes[0]) if boxes and thing.colour and demand.expected else thing.colour
        note = (
            _denial(demand) if seen_colour == thing.colour else f"the {thing.name} is {seen_colour}, not {thing.colour}"
        )
        return self._boxed(demand, note, "attribute", boxes)

    def _wanted(self, thing: Thing) -> int:
        return max([1, *(one.least for one in self.demands if one.kind == "count" and one.thing == thing)])

    def _rightly_coloured(self, thing: Thing, boxes: list[Box]) -> list[Box]:
        """No more than the prompt asks for: of two blue cars, one may be the car that should be red."""
        coloured = [box for box in boxes if self.scene.main_colour(box) == thing.colour]
        coloured.sort(key=lambda box: self.scene.colour_odds(box, str(thing.colour)), reverse=True)
        return coloured[: self._wanted(thing)]

    def _wrong_arrangement(self, demand: Demand, thing: Thing) -> Fault:
        placed = placement(demand, self.scene) if demand.side else None
        if placed and demand.side:
            side = OPPOSITE[demand.side] if demand.expected else demand.side
            note = f"the {thing} is {WORDING[side]} the {demand.other or 'middle'}"
            return self._boxed(demand, note, "position", [Box.around(placed.boxes)])
        boxes = [box for one in (thing, demand.other) if one for box in self.scene.likely(one)[:1]]
        return self._boxed(demand, _denial(demand), "position", [Box.around(boxes)] if boxes else [])


def _denial(demand: Demand) -> str:
    question, mark, answer = demand.words.rpartition("? ")
    if mark:  # an item's own question
        return f'the answer to "{question}?" is not {answer}'
    return f"it does not show {demand.words}" if demand.expected else f"it shows {demand.words}, which is ruled out"
