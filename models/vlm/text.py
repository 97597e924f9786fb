"""The text that goes to a VLM and comes back: chat turns, control tokens, thinking, and yes or no."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

VERDICT_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_OPEN_THOUGHT = re.compile(r"<think(?:ing)?>")
_CLOSE_THOUGHT = re.compile(r"</think(?:ing)?>")
# The opening bracket of anything shaped like a chat template's control token, such as <image> or <|im_end|>.
_CONTROL_TOKEN = re.compile(r"<(?=[^\s<>\u200b][^\s<>]{0,40}>)|\[(?=/?(?:INST|IMG\w*|SYSTEM_PROMPT)\])")


class Token(NamedTuple):
    text: str
    rivals: Sequence[tuple[str, float]]  # tokens that could have stood here, itself included, with log-weights


class Part(TypedDict):
    type: Literal["image", "text"]
    text: NotRequired[str]


class Turn(TypedDict):
    role: Literal["user", "assistant"]
    content: list[Part]


def turn(role: Literal["user", "assistant"], text: str, images: int = 0) -> Turn:
    """As chat templates and TRL take it, with the pictures first."""
    pictures: list[Part] = [{"type": "image"} for _ in range(images)]
    return {"role": role, "content": [*pictures, {"type": "text", "text": text}]}


def as_plain_text(text: str) -> str:
    """A zero-width space keeps a user's words from being read as control tokens."""
    return _CONTROL_TOKEN.sub("\\g<0>\u200b", text)


def split_thinking(text: str) -> tuple[str, str | None]:
    """The reasoning and what follows it, which is None while the thinking is still open."""
    thoughts: list[str] = []
    while True:
        opened = _OPEN_THOUGHT.search(text)
        closed = _CLOSE_THOUGHT.search(text)
        if not (opened or closed):
            return "\n".join(thoughts), text
        # A chat template may open the thought itself, so that the reply only closes it.
        closes_first = closed and opened and closed.start() < opened.start()
        start = opened.end() if opened and not closes_first else 0
        if not closed:
            thoughts.append(text[start:].strip())
            return "\n".join(thoughts), None
        thoughts.append(text[start : closed.start()].strip())
        text = text[closed.end() :]


def p_no(rivals: Sequence[tuple[str, float]]) -> float | None:
    """The share of false and no, among the tokens that say true, false, yes or no."""
    said = []
    for text, log_weight in rivals:
        word = text.strip(" \t\n\"':").lower()
        if word in VERDICT_WORDS:
            said.append((VERDICT_WORDS[word], log_weight))
    if not said:
        return None
    top = max(log_weight for _, log_weight in said)  # taken off, so that exp() stays in range
    no = sum(math.exp(log_weight - top) for answer, log_weight in said if not answer)
    total = sum(math.exp(log_weight - top) for _, log_weight in said)
    return no / total
