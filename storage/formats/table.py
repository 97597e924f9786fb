"""Rows with named columns: CSV, TSV, xlsx, parquet and JSON."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from redmark.models.errors import RedmarkError, describe
from redmark.storage.importing.archives import require_unpackable
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import Locator, ReadOptions, Unrecognised, open_text, refusal, require_decoded
from redmark.storage.records import Record

# For each field, the usual column names in order of preference, without case, spaces or underscores.
_USUAL = {field: [field] for field in Record.model_fields} | {
    "image": ["image", "filename", "path", "imagepath", "filepath", "imagefile", "imagename", "file", "img"],
    "prompt": ["prompt", "caption", "text", "positiveprompt"],
}
_NESTED = {
    "references": list,
    "tags": list,
    "annotations": list,
    "predictions": list,
    "meta": dict,
    "gold": bool,
    "archived": bool,
}
_HEADER_WITHIN = 30  # rows, below any title


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def _without_nulls(entries: Any) -> Any:
    """Arrow gives every answer and box the keys that any of them has, so a null means that the key is absent."""
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            for key in [key for key, value in entry.items() if value is None]:
                del entry[key]
            _without_nulls(entry.get("boxes"))
    return entries


class RowReader:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options, self.locator = path, options, Locator(path, options)
        if unknown := set(options.columns) - set(_USUAL):
            raise RedmarkError(f'A column cannot be mapped to "{min(unknown)}": choose from {", ".join(_USUAL)}.')
        self._mappings: dict[tuple[str, ...], dict[str, str]] = {}

    def mapping(self, columns: Iterable[str]) -> dict[str, str]:
        """Column → field, for the columns that are fields."""
        columns = tuple(columns)
        if columns not in self._mappings:
            if len(self._mappings) > 1000:
                self._mappings.clear()
            spelled = {_plain(column): column for column in reversed(columns)}
            chosen = {
                spelled[_plain(name)]: field for field, name in self.options.columns.items() if _plain(name) in spelled
            }
            for field, names in _USUAL.items():
                column = next(
                    (spelled[name] for name in names if name in spelled and spelled[name] not in chosen), None
                )
                if column and field not in self.options.columns:
                    chosen[column] = field
            self._mappings[columns] = chosen
        return self._mappings[columns]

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

    def record(self, row: Any, pictures: ImageFiles) -> Record:
        if not isinstance(row, dict):
            raise ValueError("it is not an object with an image and a prompt")
        mapping, fields, others = self.mapping(row), {}, {}
        for column, value in row.items():
            if value is None or value == "":
                continue
            field = mapping.get(column)
            if field in _NESTED and isinstance(value, str):
                with suppress(ValueError):
                    parsed = json.loads(value.lower() if _NESTED[field] is bool else value)
                    value = parsed if isinstance(parsed, _NESTED[field]) else value
            # A column that only shares a field's name, such as free-text tags, is ordinary data.
            if field in ("annotations", "predictions"):
                fields[field] = _without_nulls(value)
            elif field and isinstance(value, _NESTED.get(field, object)):
                fields[field] = value
            else:
                others[column] = value
        if "image" not in fields:
            raise ValueError("it names no image")
        if others:
            fields["meta"] = json.loads(json.dumps(others, default=_as_text)) | fields.get("meta", {})
        fields["image"] = self.picture(fields["image"], pictures)
        if "references" in fields:
            fields["references"] = [self.picture(value, pictures) for value in fields["references"]]
        return Record.model_validate(fields)

    def picture(self, value: Any, pictures: ImageFiles) -> str:
        """A path, or the bytes themselves as Hugging Face parquet files hold them."""
        data, name = (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, None)
        if isinstance(data, bytes):
            return pictures.embed(data, name or "The image")
        if not isinstance(name or data, str):
            raise ValueError("its image is neither a path nor a picture")
        return self.locator.find(name or data)

    def grid(self, rows: Iterable[tuple[int, Sequence[Any]]], unit: str) -> Iterator[Entry]:
        """Numbered rows of cells, with the header somewhere near the top."""
        rows = iter(rows)
        top = list(islice(rows, _HEADER_WITHIN))
        at = next((i for i, (_, cells) in enumerate(top) if self.is_header(map(str, cells))), None)
        if at is None:
            raise self.no_header(top[0][1] if top else [])
        header = [str(cell or "").strip() for cell in top[at][1]]
        if repeated := [
            name for name in self.mapping(header) if [_plain(other) for other in header].count(_plain(name)) > 1
        ]:
            raise RedmarkError(f'{self.path.name} has two columns named "{repeated[0]}".')
        for number, cells in chain(top[at + 1 :], rows):
            texts = ["" if cell is None else str(cell).strip() for cell in cells]
            if any(texts) and texts[: len(header)] != header:
                yield Entry(f"{unit} {number}", partial(self._cells, header, texts))

    def _cells(self, header: list[str], cells: list[str], pictures: ImageFiles) -> Record:
        require_decoded("".join(header + cells))
        if any(cells[len(header) :]):
            raise ValueError("it has more cells than the header, as when a prompt with a comma is not in quotes")
        return self.record(
            {name or f"column {i + 1}": cell for i, (name, cell) in enumerate(zip(header, cells, strict=False))},
            pictures,
        )


def _as_text(value: object) -> str:
    return f"{len(value)} bytes" if isinstance(value, bytes) else str(value)


def _parses(rows: Iterable[list[str]]) -> bool:
    try:
        deque(rows, maxlen=0)
    except csv.Error:
        return False
    return True


def read_csv(path: Path, options: ReadOptions) -> Iterator[Entry]:
    reader = RowReader(path, options)
    with open_text(path, options) as file:
        top = [file.readline(10_000).strip("\r\n") for _ in range(_HEADER_WITHIN)]
        # The separator is whichever makes a header of some line.
        splits = (
            (mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), []))
            for line in top
            for mark in ",\t;|"
        )
        delimiter = next((mark for mark, cells in splits if reader.is_header(cells)), ",")

        def parsed(**dialect: Any) -> Any:
            file.seek(0)
            return csv.reader(
                iter(lambda: file.readline(2**22), ""), delimiter=delimiter, skipinitialspace=True, **dialect
            )

        # A tab-separated file is as often written with no quoting at all, and then its quotes are only text.
        rows = (
            parsed(quoting=csv.QUOTE_NONE)
            if delimiter == "\t" and not _parses(parsed(strict=True))
            else parsed(strict=True)
        )
        broken: list[Entry] = []

        def numbered() -> Iterator[tuple[int, list[str]]]:
            while True:
                line = rows.line_num + 1
                try:
                    yield line, next(rows)
                except StopIteration:
                    return
                except csv.Error as error:
                    span = f"lines {line} to {rows.line_num}" if rows.line_num > line else f"line {line}"
                    broken.append(refusal(span, f"a quote is unclosed or a cell too long ({describe(error)})"))

        yield from reader.grid(numbered(), "line")
        yield from broken


def read_xlsx(path: Path, options: ReadOptions) -> Iterator[Entry]:
    import openpyxl

    require_unpackable(path)
    reader, found = RowReader(path, options), False
    book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    try:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly
            try:
                yield from reader.grid(enumerate(sheet.iter_rows(values_only=True), 1), f"sheet {sheet.title}, row")
                found = True
            except Unrecognised:
                if not found and sheet is book.worksheets[-1]:
                    raise
    finally:
        book.close()


def parquet_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        rows = (row for batch in file.iter_batches(batch_size=32) for row in batch.to_pylist())
        yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))


def read_rows(path: Path, options: ReadOptions, rows: Iterable[tuple[str, Any]]) -> Iterator[Entry]:
    reader, rows = RowReader(path, options), iter(rows)
    top = list(islice(rows, _HEADER_WITHIN))
    if top and not any(isinstance(row, dict) and reader.is_header(row) for _, row in top):
        raise reader.no_header(top[0][1] if isinstance(top[0][1], dict) else [top[0][1]])
    return (reader.entry(where, row) for where, row in chain(top, rows))
