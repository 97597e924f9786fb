"""An error as words for a generator.

An editing model sees the source and takes an instruction. An inpainting model takes a description of the result,
where "remove the spoon" would invite a spoon.
"""

import re
from collections.abc import Sequence

from redmark.models.colours import COLOUR_WORDS
from redmark.models.verdict import Box, Region, Size

EMPTY = "empty background that continues its surroundings"
_REMOVAL = re.compile(r"(?:remove|delete|erase|get rid|take (?:out|away))\b", re.IGNORECASE)
_ABSENCE = re.compile(r"(?:no|nothing|without)\b", re.IGNORECASE)  # only for a deletion: a sign can say "No Entry"
_RECOLOURING = re.compile(
    r"(?:make|paint|colou?r) (?:the (?P<thing>\w+)|it) (?P<shade>(?:dark |light )?(?P<colour>\w+))", re.IGNORECASE
)
_COMMAND = re.compile(
    r"(?:(?:replace|swap) .+? (?:with|by|for)|(?:change|turn) .+? (?:into|to)|make it|add|draw|"
    r"insert|put|(?:it |there )?should be) ",
    re.IGNORECASE,
)


def wanted(error: Region) -> str:
    """What should be in the box. People and models also write a fix as a command, so the verb is taken off."""
    fix = error.fix.strip().rstrip(".")
    if _REMOVAL.match(fix) or (error.action == "delete" and _ABSENCE.match(fix)):
        return ""
    recolouring = _RECOLOURING.fullmatch(fix)
    if recolouring and recolouring["colour"].lower() in COLOUR_WORDS:  # "make the cup dark red" is "dark red cup"
        return f"{recolouring['shade']} {recolouring['thing'] or ''}".strip()
    command = _COMMAND.match(fix)
    return fix[command.end() :] if command else fix


def removes(error: Region) -> bool:
    return error.action == "delete" or bool(_REMOVAL.match(error.fix.strip()))


def _place(box: Box, size: Size) -> str:
    """The box's cell in a 3 × 3 grid, in words."""
    column, row = (min(int(3 * centre / side), 2) for centre, side in zip(box.centre, size, strict=True))
    place = f"{('top', '', 'bottom')[row]} {('left', '', 'right')[column]}".strip()
    return f"at the {place}" if place else "in the middle"


def _command(error: Region, size: Size, prompt: str) -> str:
    place = _place(error.bbox, size)
    goal = wanted(error)
    if removes(error):
        return f"Remove the object {place}, and fill in {goal or 'the background behind it'}."
    if goal.lower().startswith(("make ", "paint ")):  # a command that is best left as it is
        return f"{goal[0].upper()}{goal[1:]}, {place}."
    if error.action == "add":
        return f"Add {goal} {place}." if goal else f'Add what is missing {place}, to match "{prompt}".'
    return f"Change the object {place} into {goal}." if goal else f'Correct what is {place}, to match "{prompt}".'


def instruction(errors: Sequence[Region], size: Size, prompt: str, explanation: str) -> str:
    sentences = [] if errors else [f'Edit the image so that it shows "{prompt}".', explanation]
    for error in errors:
        sentences.append(_command(error, size, prompt))
        if error.note:
            sentences.append(f"What is wrong now: {error.note.rstrip('.')}.")
    return " ".join([*filter(None, sentences), "Keep everything else as it is."])


def description(errors: Sequence[Region], prompt: str) -> str:
    """A note names what is wrong, and the prompt may name what is unwanted, so a removal uses neither."""
    goals = [wanted(error) or (EMPTY if removes(error) else prompt) for error in errors]
    return ", ".join(dict.fromkeys(goals)) or prompt
