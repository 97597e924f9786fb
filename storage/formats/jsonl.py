"""items.jsonl, the native format. Import and export are inverses."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pydantic_core
from pydantic import BaseModel
from sqlalchemy import Row

from redmark.models.errors import RedmarkError
from redmark.storage.exporting.writing import Export
from redmark.storage.importing.reading import ReadOptions, open_text, require_decoded
from redmark.storage.importing.reading import Row as TableRow
from redmark.storage.records import Annotation, Prediction, Record, StoredItem
from redmark.storage.rows import item_histories

MAX_LINE = 2**24  # characters
_NO_DEFAULT = object()  # equal to no value, so a field that has it is always written


def rows(path: Path, options: ReadOptions) -> Iterator[TableRow]:
    with open_text(path, options) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
            where = f"line {number}"
            text = line.strip().lstrip("\ufeff")  # files joined end to end keep their byte order marks
            if len(line) == MAX_LINE:
                yield TableRow(where, line[:10_000], f"it is longer than the limit of {MAX_LINE:,} characters")
                while len(line) == MAX_LINE and not line.endswith("\n"):
                    line = file.readline(MAX_LINE)
            elif number == 1 and text.startswith("["):
                raise RedmarkError(f"{path.name} holds one JSON list, not an item a line: rename it to end in .json.")
            elif number == 1 and text == "{":  # one object, spread over lines
                yield _parsed(where, text + file.read(MAX_LINE))
            elif text:
                yield _parsed(where, text)


def _parsed(where: str, text: str) -> TableRow:
    try:
        return TableRow(where, pydantic_core.from_json(require_decoded(text)))
    except ValueError as error:
        cause = str(error).replace("at line 1 ", "at ")
        if cause.startswith("recursion"):
            return TableRow(where, "", "it is nested too deeply")
        return TableRow(where, text, cause if isinstance(error, UnicodeError) else f"it is not JSON ({cause})")


def _compactor(model: type[BaseModel], always: set[str]) -> Callable[[Row[Any] | StoredItem], dict[str, Any]]:
    """A table row as a record's fields, without those at their default. Stored rows need no validating again."""
    defaults = {name: field.get_default(call_default_factory=True) for name, field in model.model_fields.items()}
    defaults |= dict.fromkeys(always, _NO_DEFAULT)
    # Each field's name, position and default, found from the first row: reading a row by position is faster.
    columns: list[tuple[str, int, object]] = []

    def compact(row: Row[Any] | StoredItem) -> dict[str, Any]:
        if not columns:
            columns.extend(
                (name, row._fields.index(name), default) for name, default in defaults.items() if name in row._fields
            )
        return {name: row[position] for name, position, default in columns if row[position] != default}

    return compact


def write(export: Export) -> None:
    export.manifest.runs = export.runs()
    export.manifest.guidelines = export.settings.guidelines or None
    record = _compactor(Record, {"id", "image"})
    annotation = _compactor(Annotation, {"annotator", "answer", "boxes"})
    prediction = _compactor(Prediction, {"run", "status", "answer", "boxes"})
    for item, annotations, predictions, earlier in export.counted(item_histories(export.connection, export.where)):
        row = record(item) | {"image": export.image(item.image)}
        if item.references:
            row["references"] = [export.image(name) for name in item.references]
        row["annotations"] = [
            annotation(one) | {"created_at": datetime.fromtimestamp(one.created_at, UTC)} for one in annotations
        ]
        row["predictions"] = [prediction(one) for one in predictions]
        if earlier:
            row["earlier_prompts"] = earlier
        export.line("val.jsonl" if export.split(item) == "val" else "items.jsonl", row)
