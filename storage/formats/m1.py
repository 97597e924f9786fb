"""OmniVerifier-M1's decoupled RL data, for EasyR1 and verl: Judge rows at 1:1, and Grounding rows for boxed errors."""

from collections.abc import Iterator
from typing import Any, Literal

import pyarrow as pa
from sqlalchemy import Row

from redmark.models.statistics import balancing_repeats
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.parquet import IMAGE, picture, write_parquet
from redmark.storage.records import Truth, item_row

_COLUMNS = {
    "problem": pa.string(),
    "images": pa.list_(IMAGE),
    "task": pa.string(),
    "answer": pa.struct({"bool": pa.bool_(), "bbox": pa.list_(pa.int64())}),
    "id": pa.string(),
    "source": pa.string(),
}


def write(export: Export) -> None:
    for split in export.splits:
        write_parquet(export.folder / f"{split}.parquet", _COLUMNS, _rows(export, split))


def _rows(export: Export, split: str) -> Iterator[dict[str, Any]]:
    by_answer: dict[bool, list[int]] = {True: [], False: []}
    for item, truth in export.truths(split):
        by_answer[bool(truth.answer)].append(item.pk)
        yield _row(export, "judge", item, truth)
        if truth.boxes:
            yield _row(export, "grounding", item, truth)
    if split == "train":
        repeats = balancing_repeats(*by_answer.values())
        export.manifest["repeated_for_balance"] = len(repeats)
        for pk in repeats:
            item = item_row(export.connection, pk)
            yield _row(export, "judge", item, Truth.model_validate(item.truth))


def _row(export: Export, task: Literal["judge", "grounding"], item: Row[Any], truth: Truth) -> dict[str, Any]:
    paths = export.training_images(item)
    box = export.dialect.encode(truth.boxes[0].bbox, (item.width, item.height)) if truth.boxes else None
    return {
        "problem": "<image>" * len(paths)
        + export.dialect.request(task, item.prompt, item.question, len(item.references)),
        "images": [picture(export.copied(path)) for path in paths],
        "task": task.title(),
        "answer": {"bool": truth.answer, "bbox": box},
        "id": item.id,
        "source": truth.source,
    }
