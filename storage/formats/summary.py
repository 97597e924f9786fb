"""A CSV for spreadsheets, one line an item: its truth, and each run's verdict."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from redmark.storage.exporting.writing import Export
from redmark.storage.records import Record, StoredItem
from redmark.storage.rows import read_records

if TYPE_CHECKING:
    from redmark.storage.importing.image_files import ImageFiles

_COLUMNS = (
    "id",
    "image",
    "prompt",
    "question",
    "answer",
    "errors",
    "labels",
    "explanation",
    "source",
    "annotators",
    "tags",
    "meta",
)
_DERIVED = ("errors", "labels", "annotators", "wrong words")  # they follow from the annotations
_RUN_PARTS = ("answer", "p_false", "score")
_LIKE_A_FORMULA = re.compile(r"'*\s*[=+@-]")  # also after apostrophes, so that taking one off is always right


def write(export: Export) -> None:
    runs = [name for name, run in export.runs().items() if not run.archived]
    header = [*_COLUMNS, *(f"{run} {part}" for run in runs for part in ("answer", "p_false"))]
    header += ["wrong words", *(f"{run} score" for run in runs), "references"]
    with (export.folder / "summary.csv").open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
        out = csv.writer(file)
        out.writerow(map(_cell, header))
        for item, record in export.counted(read_records(export.connection, *export.active)):
            cells = _item_cells(item, record) | {"image": export.image(item.image)}
            row = [cells.get(column) for column in _COLUMNS]
            by_run = {prediction.run: prediction for prediction in record.predictions}
            for prediction in map(by_run.get, runs):
                row += [prediction.answer, prediction.p_false] if prediction else [None, None]
            row.append(cells.get("wrong words"))
            row += [by_run[run].score if run in by_run else None for run in runs]
            row.append(json.dumps(list(map(export.image, item.references))) if item.references else None)
            out.writerow(map(_cell, row))


def _item_cells(item: StoredItem, record: Record) -> dict[str, object]:
    cells: dict[str, object] = {
        "id": item.id,
        "prompt": item.prompt,
        "question": item.question,
        "annotators": ", ".join(dict.fromkeys(revision.annotator for revision in record.annotations)),
        "tags": _tags_cell(item.tags),
        "meta": json.dumps(item.meta, ensure_ascii=False) if item.meta else None,
    }
    if truth := item.truth:
        cells["answer"] = truth.answer
        cells["errors"] = len(truth.boxes)
        cells["labels"] = ", ".join(region.label for region in truth.boxes)
        cells["explanation"] = truth.explanation
        cells["wrong words"] = "; ".join(item.prompt[start:end] for start, end in truth.wrong_words)
        cells["source"] = truth.source
    return cells


def _tags_cell(tags: list[str]) -> str:
    plain = ", ".join(tags)
    return plain if _tags_in(plain) == tags and plain == plain.strip() else json.dumps(tags, ensure_ascii=False)


def _tags_in(cell: str) -> Any:
    with suppress(ValueError):
        if isinstance(tags := json.loads(cell), list):
            return tags
    return cell.split(", ") if cell else []


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and _LIKE_A_FORMULA.match(value) else value


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LIKE_A_FORMULA.match(cell) else cell


def recognises(cells: dict[str, Any]) -> bool:
    return cells.keys() >= set(_COLUMNS) and all(isinstance(cell, str) for cell in cells.values())


def as_row(cells: dict[str, str], image_files: "ImageFiles", note: Callable[[str], None]) -> dict[str, Any]:
    """A line of the summary as a row of any table."""
    row: dict[str, Any] = {_unescaped(column): _unescaped(cell) for column, cell in cells.items()}
    if row["errors"] not in ("", "0"):
        note("A csv export has no boxes, so an item that is new gets only its verdict. A jsonl export has everything.")
    for column in _DERIVED:
        row.pop(column, None)
    row["tags"] = _tags_in(row["tags"])
    if "references" not in row:  # export 1 has no such column
        row["references"] = image_files.references_of(row["id"], row["prompt"])
    runs = [column.removesuffix(" p_false") for column in row if column.endswith(" p_false")]
    predictions = [{"run": run} | {part: row.pop(f"{run} {part}", None) or None for part in _RUN_PARTS} for run in runs]
    row["predictions"] = [one for one in predictions if any(one[part] for part in _RUN_PARTS)]
    return row
