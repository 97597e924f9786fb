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
}
_TITLES |= {"answer": "The model's answer", "true_answer": "True answer"}
_SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "integer"}, "reason": {"type": "string"}},
    "required": ["score", "reason"],
    "additionalProperties": False,
}
_SCORE = re.compile(r"""score["']?\s*:\s*["']?(-?\d+(?:\.\d+)?)\s*(/\s*\d+|(?:-|to|or)\s*\d)?""", re.IGNORECASE)
_REASON = re.compile(r'"reason(?:ing)?"\s*:\s*("(?:[^"\\]|\\.)*")')
_NOTICED = 16  # levels; less than this is compression or resampling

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
    sees = _SEES[metric]
    if output.error:
        return Grade(None, f"There is no output: {output.error}")
    if "reasoning" in sees and not output.reasoning.strip():
        return Grade(1, "The model gave no reasoning.")
    if "output" in sees and not output.image:
        return Grade(None, "There is no output picture.")
    if metric == "ACC" and (not output.answer or _plain(output.answer) == _plain(task.answer)):
        return Grade(5, "The answers are the same text.") if output.answer else Grade(1, "The model gave no answer.")

    pictures: dict[str, Sequence[str | None]] = {
        "input": task.images,
        "output": [output.image],
        "target": [task.target_image],
    }
    names = {"input": "an input", "output": "the model's", "target": "a reference for the right result"}
    shown = [(name, names[part]) for part in sees for name in pictures.get(part, ()) if name]
    values = vars(task) | {"reasoning": output.reasoning, "answer": output.answer, "true_answer": task.answer}
    lines = [f"Picture {number} is {role}." for number, (_, role) in enumerate(shown, 1)]
    lines += [
        f"{_TITLES[part]}: {json.dumps(as_plain_text(values[part]), ensure_ascii=False)}"
        for part in sees
        if part in _TITLES and values[part]
    ]
    focus = _RUBRICS["focus"].get(task.reasoning_type, "") if metric in ("RP", "RV") else ""
    return Request(
        [name for name, _ in shown],
        "\n".join(filter(None, [*lines, _RUBRICS["metrics"][metric], focus, _RUBRICS["reply"]])),
    )


def read_grade(metric: str, reply: str) -> Grade:
    body = split_thinking(reply)[1] or ""
    scores = {
        float(number) if re.sub(r"\s", "", scale) in ("", "/5") else 0
        for number, scale in _SCORE.findall(_REASON.sub("", body))
    }
    score = scores.pop() if len(scores) == 1 else 0
    if score not in ((1, 5) if metric == "ACC" else (1, 2, 3, 4, 5)):
        return Grade(None, f"The reply has no score in range: {reply.strip()[:500]}")
    try:
        reason = json.loads(found[1], strict=False) if (found := _REASON.search(body)) else body
    except ValueError:
        reason = body
    return Grade(int(score), reason.strip().encode(errors="replace").decode()[:2000])


def changed_share(before: Image.Image, after: Image.Image) -> float:
    """Compared at a small common size, since generators change the resolution."""
    old, new = (np.asarray(image.resize((256, 256), Image.Resampling.BOX), int) for image in (before, after))
    return float((np.abs(old - new).max(-1) > _NOTICED).mean())
