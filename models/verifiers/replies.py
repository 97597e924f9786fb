"""Reading a VLM's reply. Whatever is cut short, ambiguous or self-contradictory has no answer."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from redmark.models.verdict import MARK_TEXTS, MAX_BOXES, MAX_LABEL, MAX_TEXT, Action, Box, Region, Status, Verdict
from redmark.models.verifiers.loose_json import json_values
from redmark.models.vlm.text import VERDICT_WORDS, Token, p_no, split_thinking

Decode = Callable[[Sequence[float]], Box | None]

_ANSWER = re.compile(r"""["']answer["']\s*:\s*["']?(true|false|yes|no)\b""", re.IGNORECASE)
_OPENS_WITH_NO = re.compile(r"\W*no\b", re.IGNORECASE)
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
_LOOPING = 4  # the same box this many times: the model will not stop by itself


class _ReportedError(NamedTuple):
    numbers: list[float] | None  # its box, in the model's convention
    fields: dict[str, Any]


def _fields_of(value: Any) -> dict[str, Any]:
    """An object's entries, with their keys in lower case. Any other value has none."""
    return {str(key).lower(): part for key, part in value.items()} if isinstance(value, dict) else {}


def _four_numbers(value: Any) -> list[float] | None:
    if not isinstance(value, list | tuple) or len(value) != 4:
        return None
    if any(type(part) not in (int, float, str) for part in value):  # isinstance would take a bool for an int
        return None
    try:
        numbers = [float(part) for part in value]
    except (ValueError, OverflowError):
        return None
    return numbers if all(map(math.isfinite, numbers)) else None


def _reported_errors(value: Any) -> Iterator[_ReportedError]:
    """Every error in a value, which may be a box, a list, an object that holds either, or mere words."""
    numbers = _four_numbers(value)
    if numbers:
        if any(numbers):  # [0, 0, 0, 0] stands for no box
            yield _ReportedError(numbers, {})
        return
    if isinstance(value, list | tuple):
        for part in value:
            yield from _reported_errors(part)
        return

    fields = _fields_of(value)
    parts = [fields[key] for key in (*_BOX_KEYS, *_LIST_KEYS) if fields.get(key)]
    if parts:
        inner = [error for part in parts for error in _reported_errors(part)]
        for error in inner:  # a bare box takes the fields of the object around it
            yield _ReportedError(error.numbers, error.fields or fields)
        if not inner and (fields.get("label") or fields.get("note")):
            yield _ReportedError(None, fields)
    elif value and "answer" not in fields and str(value).lower() not in ("none", "null"):
        yield _ReportedError(None, fields or {"note": value})


def _text(fields: dict[str, Any], *keys: str) -> str:
    """The first of these fields that is a string."""
    found = next((fields[key].strip() for key in keys if isinstance(fields.get(key), str)), "")
    return found.encode(errors="replace").decode()[:MAX_TEXT]  # JSON can spell half a surrogate pair


def _region(box: Box, fields: dict[str, Any]) -> Region:
    texts = {name: _text(fields, name) for name in MARK_TEXTS}
    tidied = {"label": texts["label"][:MAX_LABEL], "action": _ACTIONS.get(texts["action"].lower())}
    return Region.model_validate({"bbox": box, **texts, **tidied})


def parse_reply(text: str, decode: Decode, *, cut: bool = False) -> Verdict:
    """`cut` says that the model was stopped before it finished."""
    reasoning, body = split_thinking(text)
    found = list(json_values(body or ""))
    values = [one.value for one in found]
    regions, unboxed_remarks = _read_errors(values, decode)
    answer = _read_answer(values, body or "", has_boxes=bool(regions))

    status: Status
    if cut or body is None or not all(one.closed for one in found):
        status = "truncated"
    elif answer is None:
        status = "unparsed"
    else:
        status = "ok"
    return Verdict(
        status=status,
        answer=answer if status == "ok" else None,
        boxes=regions[:MAX_BOXES],
        explanation=_explanation(values, unboxed_remarks),
        reasoning=reasoning,
        raw=text,
    )


def _read_errors(values: list[Any], decode: Decode) -> tuple[list[Region], list[str]]:
    """One region for each distinct box, and remarks on the errors that have no usable box."""
    with_answer = [value for value in values if "answer" in _fields_of(value)]
    regions: dict[Box, Region] = {}
    remarks = []
    for value in with_answer or values:
        for numbers, fields in _reported_errors(value):
            box = decode(numbers) if numbers else None
            if box:
                regions.setdefault(box, _region(box, fields))
                continue
            remarks.append(_text(fields, "note"))
            if numbers:
                remarks.append(f"The box {numbers} does not fit the box convention.")
    return list(regions.values()), remarks


def _read_answer(values: list[Any], body: str, *, has_boxes: bool) -> bool | None:
    """None unless everything in the reply points the same way."""
    objects = [_fields_of(value) for value in values]
    answers = {VERDICT_WORDS.get(str(fields["answer"]).strip().lower()) for fields in objects if "answer" in fields}
    if not answers:
        # Errors alone mean a fail, if they are written as objects. Four loose numbers in prose do not.
        if has_boxes and any(isinstance(value, dict) or _fields_of(value[0]) for value in values if value):
            return False
        return None

    # An answer in a malformed object, or under a repeated key, can still contradict the parsed one.
    answers |= {VERDICT_WORDS[word.lower()] for word in _ANSWER.findall(body)}
    if len(answers) > 1:
        return None
    answer = answers.pop()
    if answer and (_OPENS_WITH_NO.match(body) or any(any(_reported_errors(value)) for value in values)):
        return None  # a pass that also says no, or reports an error
    return answer


def _explanation(values: list[Any], unboxed_remarks: list[str]) -> str:
    objects = [_fields_of(value) for value in values]
    reasons = [_text(fields, "explanation", "reason") for fields in objects]
    edits = [_text(fields, "edit_prompt") for fields in objects]
    suggestions = [f"Suggested edit: {edit}" for edit in edits if edit]
    distinct = dict.fromkeys(remark for remark in (*reasons, *suggestions, *unboxed_remarks) if remark)
    return " ".join(distinct)[:MAX_TEXT]


def is_complete(text: str) -> bool:
    """Whether a reply has closed the JSON object that holds its answer."""
    body = split_thinking(text)[1] or ""
    if not _ANSWER.search(body):
        return False
    return any(found.closed and "answer" in _fields_of(found.value) for found in json_values(body))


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
    found = _ANSWER.search(body)
    if not found:
        return None
    remaining = len(text) - len(body) + found.start(1)  # characters before the verdict's word
    for token in tokens:
        if remaining < len(token.text):
            return p_no(token.rivals)
        remaining -= len(token.text)
    return None
