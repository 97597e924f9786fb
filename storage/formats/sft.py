"""Supervised rows, in the shapes that TRL, LLaMA-Factory and ms-swift take."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from redmark.models.errors import RedmarkError
from redmark.models.training.rows import sft_turns
from redmark.storage.exporting.writing import Export
from redmark.storage.records import StoredItem, Truth


class Lesson(NamedTuple):
    split: str
    images: list[str]
    request: str
    reply: str
    truth: Truth
    about: dict[str, str]  # the columns that every format's row starts with


def _lessons(export: Export, images: Callable[[StoredItem], list[str]]) -> Iterator[Lesson]:
    for item, truth in export.truths():
        request, reply = export.dialect.lesson(truth, item.size, item.prompt, item.question, len(item.references))
        about = {"id": item.id, "source": truth.source}
        yield Lesson(export.split(item), images(item), request, reply, truth, about)


def _messages(lesson: Lesson, reply: str) -> list[dict[str, str]]:
    return [
        {"role": "user", "content": "<image>" * len(lesson.images) + lesson.request},
        {"role": "assistant", "content": reply},
    ]


def write_trl(export: Export) -> None:
    for lesson in _lessons(export, export.training_images):
        turns = sft_turns(lesson.request, lesson.reply, len(lesson.images))
        export.line(f"{lesson.split}.jsonl", {**lesson.about, **turns, "images": lesson.images})


def write_llama_factory(export: Export) -> None:
    datasets = {}
    for lesson in _lessons(export, export.training_images):
        filename = f"{lesson.split}.jsonl"
        export.line(filename, {**lesson.about, "messages": _messages(lesson, lesson.reply), "images": lesson.images})
        datasets[f"redmark_{lesson.split}"] = {
            "file_name": filename,
            "formatting": "sharegpt",
            "columns": {"messages": "messages", "images": "images"},
            "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
        }
    (export.folder / "dataset_info.json").write_text(json.dumps(datasets, indent=2))


def write_ms_swift(export: Export) -> None:
    """ms-swift takes pixels, and writes them in the model's convention itself."""
    if (export.manifest.convention or "").startswith("yx"):
        raise RedmarkError(
            "ms-swift writes boxes with x first, so it cannot train this convention: use the sft format."
        )
    for lesson in _lessons(export, export.images):
        # Each box and label becomes a placeholder, which ms-swift fills from `objects`.
        reply = re.sub(r'(?<=\{"bbox": )\[[\d, ]+\]', "<bbox>", lesson.reply)
        reply = re.sub(r'(?<=<bbox>, "label": ")(?:[^"\\]|\\.)*', "<ref-object>", reply)
        boxes = lesson.truth.boxes if "<bbox>" in reply else []
        objects = {
            "ref": [region.label for region in boxes if region.label],
            "bbox": [list(map(float, region.bbox)) for region in boxes],
            "image_id": [len(lesson.images) - 1] * len(boxes),
        }
        row = {"messages": _messages(lesson, reply), "images": lesson.images, "objects": objects}
        export.line(f"{lesson.split}.jsonl", lesson.about | row)
