"""What the VLM says of a demand: of the whole picture and, where that leaves a doubt, of a close-up."""

import math

from redmark.models.claims.demands import Demand, Thing, yes_or_no
from redmark.models.claims.lexicon import plural, with_article
from redmark.models.claims.scene import Scene, clip
from redmark.models.claims.witness import Hear, Testimony
from redmark.models.metrics import iou

# In log-odds.
_COUNT_BENEFIT = 1.5  # a VLM spreads its count over neighbouring numbers, even when it is right
_DOUBTFUL = 0.5  # a close-up costs as much as the whole picture, so anything surer gets none
_TELLING = 0.5  # a smaller difference between two close-ups is noise
_COLOUR_TRUST = 0.8

_COLOUR_EVEN_AT = 0.02  # most things have several colours, so the right one may get only this chance of being named
_MOST_CLOSE_UPS = 3


def shows(words: str) -> str:
    return yes_or_no(f"Does this image show {words}?")


def question_for(demand: Demand) -> str:
    if demand.thing and _colour_of(demand):  # a VLM agrees to any colour that is put to it, yet names the right one
        return f"What color is the {demand.thing.name}? Answer with one word."
    if demand.question or demand.thing is None:
        return demand.question or shows(demand.words)
    if demand.kind == "count":
        return f"How many {plural(str(demand.thing))} are there? Answer with a number."
    if demand.kind == "absence":
        return yes_or_no(f"Is there any {demand.thing}?")
    return shows(demand.words)


def _colour_of(demand: Demand) -> str | None:
    return demand.thing.colour if demand.thing and demand.kind == "attribute" else None


def odds_from(testimony: Testimony, demand: Demand) -> float | None:
    """The log-odds that the demand holds, or None where the answer does not bear on it."""
    question = question_for(demand)
    if demand.kind == "count":
        return _count_odds(testimony.counts(question), demand)
    if colour := _colour_of(demand):
        if not (colours := testimony.colours(question)):
            return None
        odds = _COLOUR_TRUST * math.log(colours.get(colour, 0) / _COLOUR_EVEN_AT + 1e-3)
    else:
        odds = testimony.odds(question, "relation" if demand.kind == "position" else demand.kind)
    return odds if demand.expected and demand.kind != "absence" else -odds


def _count_odds(counts: dict[int, float], demand: Demand) -> float | None:
    if not counts or demand.least > 9:
        return None
    most = math.inf if demand.most is None else demand.most
    within = sum(chance for n, chance in counts.items() if demand.least <= n <= most)
    return clip(math.log((within + 0.02) / (1.02 - within)) + _COUNT_BENEFIT, 3)


def after_a_closer_look(demand: Demand, odds: float, scene: Scene, hear: Hear) -> float:
    """For a doubtful colour. In the whole picture a VLM sees small things badly, and only one among several."""
    if odds > _DOUBTFUL or not (demand.thing and _colour_of(demand) and demand.expected):
        return odds
    question = question_for(demand)
    testimonies = {box: hear([question], box) for box in scene.likely(demand.thing)[:_MOST_CLOSE_UPS]}
    scene.colours |= {box: testimony.colours(question) for box, testimony in testimonies.items()}
    closer = (odds_from(testimony, demand) for testimony in testimonies.values())
    return max((one for one in closer if one is not None), default=odds)


def tell_apart(first: Thing, second: Thing, scene: Scene, hear: Hear) -> None:
    """A detector gives "a woman" and "a clown" the same boxes. The VLM looks at each, and says which it is."""
    others = scene.likely(second)
    shared = [box for box in scene.likely(first) if any(iou(box, other) > 0.5 for other in others)][:_MOST_CLOSE_UPS]
    if len(shared) < 2 or first == second:
        return
    questions = [shows(with_article(str(thing))) for thing in (first, second)]
    testimonies = {box: hear(questions, box) for box in shared}
    leanings = {box: said.odds(questions[0]) - said.odds(questions[1]) for box, said in testimonies.items()}
    most = max(leanings.values())
    least = min(leanings.values())
    if most - least > _TELLING:
        scene.told_apart[first] = [box for box in shared if leanings[box] > (most + least) / 2]
        scene.told_apart[second] = [box for box in shared if box not in scene.told_apart[first]]
