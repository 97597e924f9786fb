"""What an error asks of retouch, going by its words alone. It loads no model."""

import re
from typing import Literal, NamedTuple

from redmark.models.claims.demands import Demand, Side
from redmark.models.claims.reading import read_prompt
from redmark.models.colours import COLOUR_WORDS
from redmark.models.errors import RedmarkError
from redmark.models.generators.instructions import removes, wanted
from redmark.models.verdict import Region

Operation = Literal["remove", "recolour", "move", "copy"]
CAN_DO = "retouch only removes, recolours, moves and copies"

_DIRECTIONS: dict[str, Side] = {"left": "left", "right": "right", "up": "above", "down": "below"}
_BARE_MOVE = re.compile(
    rf"(?:move|shift|put) (?:it|this|the \w+) (?:to |on )?(?:the )?({'|'.join(_DIRECTIONS)})", re.IGNORECASE
)
_VERBS: dict[Operation, re.Pattern[str]] = {
    "remove": re.compile(r"\b(remove|delete|erase|get rid of|take (\w+ )*(out|away))\b", re.IGNORECASE),
    "copy": re.compile(r"\b(copy|duplicate|clone)\b", re.IGNORECASE),
    "move": re.compile(r"\b(move|shift)\b", re.IGNORECASE),
}
_UNFOLLOWABLE = re.compile(r"\b(add|draw|insert|replace|not|never|don['’]?t)\b", re.IGNORECASE)


class Refusal(RedmarkError):
    """Why retouch cannot mend an error."""


class Wish(NamedTuple):
    operation: Operation
    colour: str | None = None
    demand: Demand | None = None  # what to copy, or what to move where. With no thing, it is about the box itself


def cannot(change: str) -> Refusal:
    return Refusal(f"{CAN_DO}, so it cannot {change}: that needs a diffusion model as --generator.")


def colour_in(text: str) -> str | None:
    """The last one named: "the red cup should be blue"."""
    named = [COLOUR_WORDS[word] for word in re.findall(r"\w+", text.lower()) if word in COLOUR_WORDS]
    return named[-1] if named else None


def wish_of(error: Region, prompt: str) -> Wish:
    """Raises a Refusal for anything that would have to be drawn."""
    if removes(error):
        return Wish("remove")
    goal = wanted(error)
    if not goal and error.label == "artifact":
        return Wish("remove")
    if not goal and error.span:
        goal = prompt[slice(*error.span)]
    if error.action == "add":
        return Wish("copy", demand=_thing_to_add(goal or prompt))
    if move := _move_in(error, prompt):
        return Wish("move", demand=move)
    if error.label not in ("wrong_object", "text", "count", "position") and (colour := colour_in(goal)):
        return Wish("recolour", colour)
    if not goal:
        raise Refusal(
            'Say what to do with the box: set its action to delete, or write a Fix such as "blue" or "move it left".'
        )
    raise cannot(f"turn this into {goal}")


def _thing_to_add(words: str) -> Demand:
    """Of several things, it is the one that is counted."""
    demands = [demand for demand in read_prompt(words) if demand.thing]
    counted = {demand.thing.name for demand in demands if demand.thing and demand.kind == "count"}
    things = [demand for demand in demands if demand.kind == "object"]
    if len(things) > 1:
        things = [demand for demand in things if demand.thing and demand.thing.name in counted]
        if len(things) != 1:
            raise Refusal("retouch cannot tell what to copy into the box: name that one thing in its Fix.")
    if not things:
        raise cannot(f"add {words}")
    named = things[0].thing
    coloured = [one for one in demands if named and one.thing and one.thing.name == named.name and one.thing.colour]
    return (coloured or things)[0]


def _move_in(error: Region, prompt: str) -> Demand | None:
    """By the error's own words or, where it has none, by the prompt's."""
    if bare := _BARE_MOVE.fullmatch(error.fix.strip().rstrip(".")):
        return Demand("position", None, error.fix, side=_DIRECTIONS[bare[1].lower()])
    if error.label == "attribute" or (error.label != "position" and not error.fix):
        return None
    in_prompt = [demand for demand in read_prompt(prompt) if demand.side]
    if error.span:
        start, end = error.span
        in_prompt = [one for one in in_prompt if one.span and one.span[0] < end and start < one.span[1]]
    in_fix = [demand for demand in read_prompt(error.fix) if demand.side]
    # The checklist's fix repeats its claim, but leaves out a denial: "not to the left of".
    is_the_prompts = not in_fix or any(demand.words == error.fix for demand in in_prompt)
    demands = in_prompt if is_the_prompts and error.label == "position" else in_fix
    return next((demand for demand in demands if demand.words == error.fix), demands[0] if demands else None)


def read_instruction(line: str) -> Wish:
    """One line of the text that retouch is given, which a person may have written."""
    if not _UNFOLLOWABLE.search(line):
        for operation, verb in _VERBS.items():
            if verb.search(line):
                return Wish(operation)
        if colour := colour_in(line):
            return Wish("recolour", colour)
    raise Refusal(f'{CAN_DO}, as in "remove it" or "make it blue", and cannot follow "{line}".')
