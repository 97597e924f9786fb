"""Examples as the rows that TRL's trainers take."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import datasets

from redmark.models.statistics import balancing_repeats
from redmark.models.training.settings import Example, Objective
from redmark.models.verifiers.base import Picture
from redmark.models.verifiers.wording import Dialect


def _turn(role: str, text: str, images: int = 0) -> list[dict[str, Any]]:
    return [{"role": role, "content": [*({"type": "image"} for _ in range(images)), {"type": "text", "text": text}]}]


def _dataset(rows: Sequence[Any], build: Callable[[Any], dict[str, Any]]) -> Any:
    """Each row is built, and its pictures decoded, only when a batch needs it."""

    def batch(chosen: dict[str, list[int]]) -> dict[str, list[Any]]:
        built = [build(rows[index]) for index in chosen["row"]]
        return {column: [row[column] for row in built] for column in built[0]}

    return datasets.Dataset.from_dict({"row": range(len(rows))}).with_transform(batch)


def _pictures(example: Example, dialect: Dialect, path_of: Callable[[str], Path]) -> list[Any]:
    """At the size that the verifier will send them."""
    return [
        picture.load(dialect.sent_size(picture.size)) for picture in map(Picture.stored, map(path_of, example.images))
    ]


def sft_rows(examples: Sequence[Example], dialect: Dialect, path_of: Callable[[str], Path]) -> Any:
    def build(one: Example) -> dict[str, Any]:
        request, reply = dialect.lesson(one.truth, one.size, one.prompt, one.question, len(one.images) - 1)
        turns = {"prompt": _turn("user", request, len(one.images)), "completion": _turn("assistant", reply)}
        return turns | {
            "images": _pictures(one, dialect, path_of),
            "chat_template_kwargs": {"enable_thinking": dialect.thinking},
        }

    return _dataset(examples, build)


def rl_tasks(examples: Sequence[Example], objective: Objective) -> list[tuple[str, Example]]:
    """True and false at 1:1 for the verdict. Decoupled, each boxed error comes again to be grounded."""
    balanced = [
        *examples,
        *balancing_repeats(*([one for one in examples if one.truth.answer is answer] for answer in (True, False))),
    ]
    tasks = [("joint" if objective == "joint" else "judge", one) for one in balanced]
    return tasks + [("grounding", one) for one in balanced if one.truth.boxes and objective == "decoupled"]


def rl_rows(examples: Sequence[Example], objective: Objective, dialect: Dialect, path_of: Callable[[str], Path]) -> Any:
    def build(row: tuple[str, Example]) -> dict[str, Any]:
        task, one = row
        request = dialect.request(
            "grounding" if task == "grounding" else "judge", one.prompt, one.question, len(one.images) - 1
        )
        return {
            "prompt": _turn("user", request, len(one.images)),
            "images": _pictures(one, dialect, path_of),
            "task": task,
            "example": one.model_dump_json(),
        }

    return _dataset(rl_tasks(examples, objective), build)
