"""OmniVerifier-M1's decoupled RL data, for EasyR1 and verl: Judge rows at 1:1, and Grounding rows for boxed errors."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from redmark.models.training.rows import RlTask, rl_mix
from redmark.models.verdict import RequestKind
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.parquet import IMAGE, picture, write_parquet
from redmark.storage.records import StoredItem
from redmark.storage.rows import read_item

_COLUMNS = {
    "problem": pa.string(),
    "images": pa.list_(IMAGE),
    "task": pa.string(),
    "answer": pa.struct({"bool": pa.bool_(), "bbox": pa.list_(pa.int64())}),
    "id": pa.string(),
    "source": pa.string(),
}


class _Key(NamedTuple):
    """All that stays in memory for each item."""

    pk: int
    matches: bool
    is_boxed: bool


def write(export: Export) -> None:
    for split in export.splits:
        write_parquet(export.folder / f"{split}.parquet", _COLUMNS, _rows(export, split))


def _rows(export: Export, split: str) -> Iterator[Mapping[str, object]]:
    keys = [_Key(item.pk, bool(truth.answer), bool(truth.boxes)) for item, truth in export.truths(split)]
    mix = rl_mix(keys, balanced=split == "train")
    if split == "train":
        export.manifest.repeated_for_balance = sum(task == "judge" for task, _ in mix) - len(keys)
    progress = export.progress
    counted = (progress.done, progress.total)
    for done, (task, key) in enumerate(mix):
        progress.update("Writing rows", done, len(mix))
        yield _row(export, task, read_item(export.connection, key.pk))
    progress.update("Exporting", *counted)


def _row(export: Export, task: RlTask, item: StoredItem) -> Mapping[str, object]:
    truth = export.truth_of(item)
    paths = export.training_images(item)
    kind: RequestKind = "grounding" if task == "grounding" else "judge"
    request = export.dialect.request(kind, item.prompt, item.question, len(item.references))
    main_box = export.dialect.encode(truth.boxes[0].bbox, item.size) if truth.boxes else None
    return {
        "problem": "<image>" * len(paths) + request,
        "images": [picture(export.copied(path).read_bytes(), path.rpartition("/")[2]) for path in paths],
        "task": kind.title(),
        "answer": {"bool": truth.answer, "bbox": main_box},
        "id": item.id,
        "source": truth.source,
    }
