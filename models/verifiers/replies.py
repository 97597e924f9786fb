"""Reading a VLM's reply. Whatever is cut short, ambiguous or self-contradictory has no answer."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from redmark.models.verdict import MARK_TEXTS, MAX_BOXES, MAX_LABEL, MAX_TEXT, Action, Box, Region, Verdict
from redmark.models.vlm.text import VERDICT_WORDS, Token, p_no, split_thinking

Decode = Callable[[Sequence[float]], Box | None]

_STRING = r"""(?:"(?:[^"\\]|\\.)*(?:"|\Z)|(?<!\w)'(?:[^'\\\n]|\\.)*')"""
_JSON_MARK = re.compile(rf"{_STRING}|[\[\]{{}}]", re.DOTALL)
_JSON_START = re.compile(r"""\{\s*["']|\[\s*[\[{\d]""")
_JSON_WORD = re.compile(rf"{_STRING}|\b(true|false|null)\b", re.DOTALL)
_ANSWER = re.compile(r"""["']answer["']\s*:\s*["']?(true|false|yes|no)\b""", re.IGNORECASE)
_FOUR_NUMBERS = re.compile(r"\[\s*\d[\d.]*(?:\s*,\s*\d[\d.]*){3}\s*\]")
_BOX_KEYS = ("bbox", "bbox_2d", "box_2d", "box")
_LIST_KEYS = ("errors", "error", "boxes", "bboxes")
_ACTIONS: dict[str, Action] = {
    "add": "add",
    "delete": "delete",
    "remove": "delete",
    "modify": "modify",
    "replace": "modify",
}
_MAX_DEPTH, _MAX_VALUES = 12, 50
_LOOPING = 4  # the same box this many times: the model will not stop by itself


def _json_values(text: str) -> Iterator[tuple[Any, bool]]:
    """Each JSON value in the text (None if malformed), and whether it closed. An open one keeps its closed parts."""
    position = 0
    for _ in range(_MAX_VALUES):
        if not (start := _JSON_START.search(text, position)):
            return
        closers: list[str] = []
        salvage, position = "", len(text)
        for mark in _JSON_MARK.finditer(text, start.start()):
            if mark[0] in ("[", "{"):
                closers.append("]" if mark[0] == "[" else "}")
                if len(closers) > _MAX_DEPTH:
                    break
            elif mark[0] in ("]", "}"):
                closers.pop()
                position, salvage = mark.end(), "".join(reversed(closers))
                if not closers:
                    break
        yield _loads(text[start.start() : position] + salvage), not closers
        if closers:
            return
    yield None, False


def _loads(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        pass
    try:  # single quotes, True and False, a trailing comma
        spelled = {"true": "True", "false": "False", "null": "None"}
        return ast.literal_eval(_JSON_WORD.sub(lambda found: spelled[found[1]] if found[1] else found[0], text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _lowered(value: Any) -> dict[str, Any]:
    return {str(key).lower(): part for key, part in value.items()} if isinstance(value, dict) else {}


def _numbers(value: Any) -> list[float] | None:
    if isinstance(value, list | tuple) and len(value) == 4 and all(type(v) in (int, float, str) for v in value):
        try:
            numbers = [float(v) for v in value]
        except (ValueError, OverflowError):
            return None
        return numbers if all(map(math.isfinite, numbers)) else None
    return None


def _claimed_errors(value: Any) -> Iterator[tuple[list[float] | None, dict[str, Any]]]:
    """Every error that a value reports: its four numbers where it has them, and its fields."""
    fields = _lowered(value)
    if numbers := _numbers(value):
        if any(numbers):  # [0, 0, 0, 0] stands for no box
            yield numbers, {}
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _claimed_errors(part)
    elif parts := [fields[key] for key in (*_BOX_KEYS, *_LIST_KEYS) if fields.get(key)]:
        found = [(numbers, own or fields) for part in parts for numbers, own in _claimed_errors(part)]
        yield from found or ([(None, fields)] if fields.get("label") or fields.get("note") else [])
    elif value and "answer" not in fields and str(value).lower() not in ("none", "null"):
        yield None, fields or {"note": value}


def _text(fields: dict[str, Any], *keys: str) -> str:
    found = next((fields[key].strip() for key in keys if isinstance(fields.get(key), str)), "")
    return found.encode(errors="replace").decode()[:MAX_TEXT]  # JSON can spell half a surrogate pair


def _region(box: Box, fields: dict[str, Any]) -> Region:
    texts = {name: _text(fields, name) for name in MARK_TEXTS}
    tidied = {"label": texts["label"][:MAX_LABEL], "action": _ACTIONS.get(texts["action"].lower())}
    return Region.model_validate({"bbox": box, **texts, **tidied})


def parse_reply(text: str, decode: Decode, *, cut: bool = False) -> Verdict:
    """`cut` says that the model was stopped before it finished."""
    reasoning, body = split_thinking(text)
    values = list(_json_values(body or ""))
    objects = [_lowered(value) for value, _ in values]
    replies = [value for (value, _), fields in zip(values, objects, strict=True) if "answer" in fields]
    errors = [error for value in replies or [value for value, _ in values] for error in _claimed_errors(value)]

    regions: dict[Box, Region] = {}
    remarks = [_text(fields, "explanation", "reason") for fields in objects]
    remarks += [f"Suggested edit: {edit}" for fields in objects if (edit := _text(fields, "edit_prompt"))]
    for numbers, fields in errors:
        if numbers and (box := decode(numbers)):
            regions.setdefault(box, _region(box, fields))
        else:
            remarks += [_text(fields, "note"), f"The box {numbers} does not fit the box convention." if numbers else ""]

    answers = {VERDICT_WORDS.get(str(fields["answer"]).strip().lower()) for fields in objects if "answer" in fields}
    if answers:  # an answer in a malformed object, or under a repeated key, still contradicts this one
        answers |= {VERDICT_WORDS[word.lower()] for word in _ANSWER.findall(body or "")}
    elif regions and any(isinstance(value, dict) or _lowered(value[0]) for value, _ in values if value):
        answers = {False}  # a bare list of errors; four loose numbers in prose are not one
    answer = answers.pop() if len(answers) == 1 else None
    unfinished = cut or body is None or not all(closed for _, closed in values)
    denied = re.match(r"\W*no\b", body or "", re.IGNORECASE) or any(any(_claimed_errors(value)) for value, _ in values)
    readable = answer is False or (answer is True and not denied)
    return Verdict(
        status="truncated" if unfinished else "ok" if readable else "unparsed",
        answer=None if unfinished or not readable else answer,
        boxes=list(regions.values())[:MAX_BOXES],
        explanation=" ".join(dict.fromkeys(filter(None, remarks)))[:MAX_TEXT],
        reasoning=reasoning,
        raw=text,
    )


def is_complete(text: str) -> bool:
    """Whether a reply has closed the JSON object that holds its answer."""
    body = split_thinking(text)[1] or ""
    return bool(_ANSWER.search(body)) and any(
        closed and "answer" in _lowered(value) for value, closed in _json_values(body)
    )


def is_looping(text: str) -> bool:
    boxes = Counter(_FOUR_NUMBERS.findall(split_thinking(text)[1] or ""))
    return bool(boxes) and max(boxes.values()) >= _LOOPING


def stated_answer(text: str) -> bool | None:
    """The answer as soon as it is written, whatever follows."""
    found = _ANSWER.search(split_thinking(text)[1] or "")
    return VERDICT_WORDS[found[1].lower()] if found else None


def p_false(tokens: Sequence[Token]) -> float | None:
    """The probability of a failing verdict, read at the token that gave the verdict."""
    text = "".join(token.text for token in tokens)
    body = split_thinking(text)[1] or ""
    if not (found := _ANSWER.search(body)):
        return None
    remaining = len(text) - len(body) + found.start(1)
    for token in tokens:
        if remaining < len(token.text):
            return p_no(token.rivals)
        remaining -= len(token.text)
    return None
