"""Examples as the data sets that TRL's trainers draw their batches from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import datasets
from PIL import Image

from redmark.models.pictures import Picture
from redmark.models.training.rows import RlTask, rl_mix, sft_turns
from redmark.models.training.settings import Example, Objective
from redmark.models.verifiers.wording import Dialect
from redmark.models.vlm.text import turn

T = TypeVar("T")
PictureOf = Callable[[str], Picture]  # by its stored name


def _dataset(rows: Sequence[T], build: Callable[[T], Mapping[str, object]]) -> Any:
    """Each row is built, and its pictures decoded, only when a batch needs it."""

    def batch(chosen: dict[str, list[int]]) -> dict[str, list[object]]:
        built = [build(rows[index]) for index in chosen["row"]]
        return {column: [row[column] for row in built] for column in built[0]}

    return datasets.Dataset.from_dict({"row": range(len(rows))}).with_transform(batch)


def _images(example: Example, dialect: Dialect, picture_of: PictureOf) -> list[Image.Image]:
    """At the size that the verifier will send them."""
    return [picture.load(dialect.sent_size(picture.size)) for picture in map(picture_of, example.images)]


def sft_dataset(examples: Sequence[Example], dialect: Dialect, picture_of: PictureOf) -> Any:
    def build(one: Example) -> Mapping[str, object]:
        request, reply = dialect.lesson(one.truth, one.size, one.prompt, one.question, len(one.images) - 1)
        return {
            **sft_turns(request, reply, len(one.images)),
            "images": _images(one, dialect, picture_of),
            "chat_template_kwargs": {"enable_thinking": dialect.thinking},
        }

    return _dataset(examples, build)


def rl_dataset(examples: Sequence[Example], objective: Objective, dialect: Dialect, picture_of: PictureOf) -> Any:
    def build(row: tuple[RlTask, Example]) -> Mapping[str, object]:
        task, one = row
        references = len(one.images) - 1
        request = dialect.request("grounding" if task == "grounding" else "judge", one.prompt, one.question, references)
        return {
            "prompt": [turn("user", request, len(one.images))],
            "images": _images(one, dialect, picture_of),
            "task": task,
            "example": one.model_dump_json(),
        }

    return _dataset(rl_mix(examples, objective), build)
