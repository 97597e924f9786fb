"""A CSV for spreadsheets, one line an item: its truth, and each run's verdict."""

import csv
import json

from redmark.storage.exporting.writing import Export
from redmark.storage.records import Record, StoredItem
from redmark.storage.rows import read_records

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


def write(export: Export) -> None:
    runs = [name for name, run in export.runs().items() if not run.archived]
    header = [*_COLUMNS, *(f"{run} {part}" for run in runs for part in ("answer", "p_false"))]
    header += ["wrong words", *(f"{run} score" for run in runs)]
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
            out.writerow(map(_cell, row))


def _item_cells(item: StoredItem, record: Record) -> dict[str, object]:
    cells: dict[str, object] = {
        "id": item.id,
        "prompt": item.prompt,
        "question": item.question,
        "annotators": ", ".join(dict.fromkeys(revision.annotator for revision in record.annotations)),
        "tags": ", ".join(item.tags),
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


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
