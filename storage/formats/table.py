"""Rows with named columns, from any kind of file, as records."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import Locator, ReadOptions, Unrecognised
from redmark.storage.records import Record

# For each field, the usual column names in order of preference, without case, spaces or underscores.
_USUAL_NAMES = {field: [field] for field in Record.model_fields} | {
    "image": ["image", "filename", "path", "imagepath", "filepath", "imagefile", "imagename", "file", "img"],
    "prompt": ["prompt", "caption", "text", "positiveprompt"],
}
# The fields that are not text. A spreadsheet's cell holds them as JSON.
_FIELD_TYPES = {
    "references": list,
    "tags": list,
    "annotations": list,
    "predictions": list,
    "meta": dict,
    "gold": bool,
    "archived": bool,
}
HEADER_WITHIN = 30  # rows, below any title


def plain_name(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower())


def _without_nulls(entries: Any) -> Any:
    """Arrow gives every answer and box the keys that any of them has, so a null means that the key is absent."""
    if not isinstance(entries, list):
        return entries
    for entry in entries:
        if isinstance(entry, dict):
            for key in [key for key, value in entry.items() if value is None]:
                del entry[key]
            _without_nulls(entry.get("boxes"))
            _without_nulls(entry.get("claims"))
    return entries


def _parsed_cell(text: str, wanted: type) -> Any:
    """The text itself, unless it is JSON of the wanted type."""
    try:
        parsed = json.loads(text.lower() if wanted is bool else text)
    except ValueError:
        return text
    return parsed if isinstance(parsed, wanted) else text


class RowReader:
    """Works out which column holds which field, and turns each row into a record."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.options = options
        self.locator = Locator(path, options)
        unknown = set(options.columns) - set(_USUAL_NAMES)
        if unknown:
            raise RedmarkError(f'A column cannot be mapped to "{min(unknown)}": choose from {", ".join(_USUAL_NAMES)}.')
        self._mappings: dict[tuple[str, ...], dict[str, str]] = {}

    def mapping(self, columns: Iterable[str]) -> dict[str, str]:
        """Column → field, for the columns that are fields."""
        columns = tuple(columns)
        if columns not in self._mappings:
            if len(self._mappings) > 1000:
                self._mappings.clear()
            self._mappings[columns] = self._choose_columns(columns)
        return self._mappings[columns]

    def _choose_columns(self, columns: tuple[str, ...]) -> dict[str, str]:
        """The columns that the user mapped, and for the other fields those with a usual name."""
        by_plain_name = {plain_name(column): column for column in reversed(columns)}  # the first of a name wins
        chosen = {}
        for field, name in self.options.columns.items():
            if plain_name(name) in by_plain_name:
                chosen[by_plain_name[plain_name(name)]] = field
        for field, names in _USUAL_NAMES.items():
            if field in self.options.columns:
                continue
            for name in names:
                column = by_plain_name.get(name)
                if column and column not in chosen:
                    chosen[column] = field
                    break
        return chosen

    def is_header(self, columns: Iterable[str]) -> bool:
        fields = set(self.mapping(columns).values())
        return "image" in fields and bool(fields & {"prompt", "question"})

    def no_header(self, seen: Iterable[object]) -> Unrecognised:
        names = ", ".join(str(name)[:30] for name in islice(seen, 8)) or "nothing"
        return Unrecognised(
            f"{self.path.name} has no image and prompt columns that Redmark knows (it "
            f"starts with {ascii(names)[1:-1]}): "
            "name them, as in --map image=COLUMN --map prompt=COLUMN."
        )

    def entry(self, where: str, row: Any) -> Entry:
        return Entry(where, partial(self.record, row))

    def record(self, row: Any, image_files: ImageFiles) -> Record:
        if not isinstance(row, dict):
            raise ValueError("it is not an object with an image and a prompt")
        mapping = self.mapping(row)
        fields = {}
        others = {}
        for column, value in row.items():
            if value is None or value == "":
                continue
            field = mapping.get(column)
            if field in _FIELD_TYPES and isinstance(value, str):
                value = _parsed_cell(value, _FIELD_TYPES[field])
            if field in ("annotations", "predictions"):
                fields[field] = _without_nulls(value)
            elif field and isinstance(value, _FIELD_TYPES.get(field, object)):
                fields[field] = value
            else:
                # This includes a column that only shares a field's name, such as free-text tags.
                others[column] = value
        if "image" not in fields:
            raise ValueError("it names no image")
        if others:
            as_json = json.loads(json.dumps(others, default=_as_text))
            fields["meta"] = as_json | fields.get("meta", {})
        fields["image"] = self.picture(fields["image"], image_files)
        if "references" in fields:
            fields["references"] = [self.picture(value, image_files) for value in fields["references"]]
        return Record.model_validate(fields)

    def picture(self, value: Any, image_files: ImageFiles) -> str:
        """A path, or the bytes themselves as Hugging Face parquet files hold them."""
        data = value
        name = None
        if isinstance(value, dict):
            data = value.get("bytes")
            name = value.get("path")
        if isinstance(data, bytes):
            return image_files.embed(data, name or "The image")
        if not isinstance(name or data, str):
            raise ValueError("its image is neither a path nor a picture")
        return self.locator.find(name or data)


def _as_text(value: object) -> str:
    return f"{len(value)} bytes" if isinstance(value, bytes) else str(value)


def parquet_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        rows = (row for batch in file.iter_batches(batch_size=32) for row in batch.to_pylist())
        yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))


def read_rows(path: Path, options: ReadOptions, rows: Iterable[tuple[str, Any]]) -> Iterator[Entry]:
    reader = RowReader(path, options)
    rows = iter(rows)
    top = list(islice(rows, HEADER_WITHIN))
    if top and not any(isinstance(row, dict) and reader.is_header(row) for _, row in top):
        _, first = top[0]
        raise reader.no_header(first if isinstance(first, dict) else [first])
    return (reader.entry(where, row) for where, row in chain(top, rows))
