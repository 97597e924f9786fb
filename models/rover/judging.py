"""What the judge sees for each metric, and reading its grade."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from redmark.models.rover.tasks import Output, Task
from redmark.models.vlm.chat import Sampling
from redmark.models.vlm.text import as_plain_text, split_thinking

_RUBRICS = tomllib.loads(Path(__file__).with_name("rubrics.toml").read_text(encoding="utf-8"))
# The parts of a task and its output that the judge is shown for each metric, in order.
_SEES = {
    "RP": ("input", "prompt", "keywords", "target_description", "reasoning"),
    "RV": ("input", "output", "target", "prompt", "keywords", "target_description"),
    "RA": ("input", "output", "prompt", "reasoning"),
    "VC": ("input", "output", "prompt"),
    "IQ": ("output",),
    "IR": ("input", "target", "output", "prompt", "true_answer"),
    "AL": ("input", "output", "prompt", "answer", "true_answer"),
    "ACC": ("answer", "true_answer"),
}
_TITLES = {
    "prompt": "Instruction",
    "keywords": "Keywords",
    "target_description": "Expected result",
    "reasoning": "The model's reasoning",
    "answer": "The model's answer",
    "true_answer": "True answer",
}
_PICTURE_ROLES = {"input": "an input", "output": "the model's", "target": "a reference for the right result"}
_SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "integer"}, "reason": {"type": "string"}},
    "required": ["score", "reason"],
    "additionalProperties": False,
}
# A number, then any scale or range that follows it, as in "4/10" or "1 to 5".
_SCORE = re.compile(r"""score["']?\s*:\s*["']?(-?\d+(?:\.\d+)?)\s*(/\s*\d+|(?:-|to|or)\s*\d)?""", re.IGNORECASE)
_REASON = re.compile(r'"reason(?:ing)?"\s*:\s*("(?:[^"\\]|\\.)*")')
_NOTICED = 16  # levels of 255; a smaller difference comes from compression or resampling

SAMPLING = Sampling(
    160, opening='{"score":', schema=_SCHEMA, ending=lambda text: "finished" if text.endswith("}") else None
)


class Grade(NamedTuple):
    score: int | None  # None is missing: never a low score
    reason: str


class Request(NamedTuple):
    images: list[str]
    text: str


def _plain(answer: str) -> str:
    return " ".join(answer.lower().strip(" .\"'()*").split())


def request_for(metric: str, task: Task, output: Output) -> Request | Grade:
    """A grade at once where no judge is needed."""
    return _obvious_grade(metric, task, output) or _request(metric, task, output)


def _obvious_grade(metric: str, task: Task, output: Output) -> Grade | None:
    if output.error:
        return Grade(None, f"There is no output: {output.error}")
    if "reasoning" in _SEES[metric] and not output.reasoning.strip():
        return Grade(1, "The model gave no reasoning.")
    if "output" in _SEES[metric] and not output.image:
        return Grade(None, "There is no output picture.")
    if metric == "ACC" and not output.answer:
        return Grade(1, "The model gave no answer.")
    if metric == "ACC" and _plain(output.answer) == _plain(task.answer):
        return Grade(5, "The answers are the same text.")
    return None


def _request(metric: str, task: Task, output: Output) -> Request:
    pictures: dict[str, Sequence[str | None]] = {
        "input": task.images,
        "output": [output.image],
        "target": [task.target_image],
    }
    texts = {
        "prompt": task.prompt,
        "keywords": task.keywords,
        "target_description": task.target_description,
        "reasoning": output.reasoning,
        "answer": output.answer,
        "true_answer": task.answer,
    }
    images = []
    lines = []
    for part in _SEES[metric]:
        for name in filter(None, pictures.get(part, ())):
            images.append(name)
            lines.append(f"Picture {len(images)} is {_PICTURE_ROLES[part]}.")
    for part in _SEES[metric]:
        if texts.get(part):
            quoted = json.dumps(as_plain_text(texts[part]), ensure_ascii=False)
            lines.append(f"{_TITLES[part]}: {quoted}")
    lines.append(_RUBRICS["metrics"][metric])
    if metric in ("RP", "RV") and task.reasoning_type in _RUBRICS["focus"]:
        lines.append(_RUBRICS["focus"][task.reasoning_type])
    lines.append(_RUBRICS["reply"])
    return Request(images, "\n".join(lines))


def read_grade(metric: str, reply: str) -> Grade:
    body = split_thinking(reply)[1] or ""
    score = _stated_score(body)
    allowed = (1, 5) if metric == "ACC" else (1, 2, 3, 4, 5)
    if score is None or score not in allowed:
        return Grade(None, f"The reply has no score in range: {reply.strip()[:500]}")
    reason = _stated_reason(body).strip()
    storable = reason.encode(errors="replace").decode()  # JSON can spell half a surrogate pair, and UTF-8 cannot
    return Grade(int(score), storable[:2000])


def _stated_score(body: str) -> float | None:
    """None unless the reply, apart from its reason, gives exactly one score out of 5."""
    scores = set()
    for number, scale in _SCORE.findall(_REASON.sub("", body)):
        if re.sub(r"\s", "", scale) not in ("", "/5"):
            return None
        scores.add(float(number))
    return scores.pop() if len(scores) == 1 else None


def _stated_reason(body: str) -> str:
    """The whole reply, where it has no readable "reason"."""
    found = _REASON.search(body)
    if not found:
        return body
    try:
        return str(json.loads(found[1], strict=False))
    except ValueError:
        return body


def changed_share(before: Image.Image, after: Image.Image) -> float:
    """Compared at a small common size, since generators change the resolution."""
    old, new = (np.asarray(image.resize((256, 256), Image.Resampling.BOX), int) for image in (before, after))
    return float((np.abs(old - new).max(-1) > _NOTICED).mean())
