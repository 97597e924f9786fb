"""Finding JSON in a model's text, where it may be among prose, in Python's spelling, or cut short."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Strings are matched only to be skipped, so that the brackets and words inside them do not count.
_STRING = r"""(?:"(?:[^"\\]|\\.)*(?:"|\Z)|(?<!\w)'(?:[^'\\\n]|\\.)*')"""
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|[\[\]{{}}]", re.DOTALL)
_STRING_OR_KEYWORD = re.compile(rf"{_STRING}|\b(true|false|null)\b", re.DOTALL)
_VALUE_START = re.compile(r"""\{\s*["']|\[\s*[\[{\d]""")
_CLOSER_OF = {"[": "]", "{": "}"}
_IN_PYTHON = {"true": "True", "false": "False", "null": "None"}
_MAX_DEPTH = 12
_MAX_VALUES = 50


class FoundJson(NamedTuple):
    value: Any  # None if malformed
    closed: bool  # if not, the value holds only its parts that did close


def json_values(text: str) -> Iterator[FoundJson]:
    """Each object or list in the text, up to the first that does not close."""
    position = 0
    for _ in range(_MAX_VALUES):
        start = _VALUE_START.search(text, position)
        if not start:
            return
        found, position = _read_value(text, start.start())
        yield found
        if not found.closed:
            return
    yield FoundJson(None, closed=False)  # so many values count as a text that never finished


def _read_value(text: str, start: int) -> tuple[FoundJson, int]:
    """The value that opens at `start`, and where it ends."""
    awaited: list[str] = []  # closing brackets, the innermost last
    end = len(text)
    missing = ""  # the brackets that would close text[start:end]
    for mark in _STRING_OR_BRACKET.finditer(text, start):
        if mark[0] in _CLOSER_OF:
            awaited.append(_CLOSER_OF[mark[0]])
            if len(awaited) > _MAX_DEPTH:
                break
        elif mark[0] in ("]", "}"):
            awaited.pop()
            end = mark.end()
            missing = "".join(reversed(awaited))
            if not awaited:
                break
    return FoundJson(_loads(text[start:end] + missing), closed=not awaited), end


def _loads(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        pass
    as_python = _STRING_OR_KEYWORD.sub(lambda found: _IN_PYTHON[found[1]] if found[1] else found[0], text)
    try:  # Python's parser also takes single quotes, True and False, and a trailing comma
        return ast.literal_eval(as_python)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
