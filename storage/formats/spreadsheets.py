"""CSV, TSV and xlsx: rows of cells, with a header somewhere near the top."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from redmark.models.errors import RedmarkError, describe
from redmark.storage.formats.table import HEADER_WITHIN, RowReader, plain_name
from redmark.storage.importing.archives import require_unpackable
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import ReadOptions, Unrecognised, open_text, refusal, require_decoded
from redmark.storage.records import Record

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",\t;|"
_MAX_LINE = 2**22  # characters read at once


def read_csv(path: Path, options: ReadOptions) -> Iterator[Entry]:
    reader = RowReader(path, options)
    with open_text(path, options) as file:
        delimiter = _find_delimiter(file, reader)
        # A tab-separated file is often written with no quoting at all, and then its quotes are only text.
        quoted = delimiter != "\t" or _quotes_are_valid(file, delimiter)
        broken: list[Entry] = []
        rows = _numbered(_csv_rows(file, delimiter, quoted=quoted), broken)
        yield from _entries(reader, rows, "line")
        yield from broken


def _find_delimiter(file: IO[str], reader: RowReader) -> str:
    """Whichever makes a header of one of the first lines."""
    top = [file.readline(10_000).strip("\r\n") for _ in range(HEADER_WITHIN)]
    for line in top:
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if reader.is_header(cells):
                return delimiter
    return ","


def _csv_rows(file: IO[str], delimiter: str, *, quoted: bool) -> "Reader":
    """From the start of the file."""
    file.seek(0)
    lines = iter(partial(file.readline, _MAX_LINE), "")
    if quoted:
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=csv.QUOTE_NONE)


def _quotes_are_valid(file: IO[str], delimiter: str) -> bool:
    try:
        for _ in _csv_rows(file, delimiter, quoted=True):
            pass
    except csv.Error:
        return False
    return True


def _numbered(rows: "Reader", broken: list[Entry]) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on. A row that cannot be parsed adds a refusal to `broken`."""
    while True:
        line = rows.line_num + 1
        try:
            yield line, next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            span = f"lines {line} to {rows.line_num}" if rows.line_num > line else f"line {line}"
            broken.append(refusal(span, f"a quote is unclosed or a cell too long ({describe(error)})"))


def read_xlsx(path: Path, options: ReadOptions) -> Iterator[Entry]:
    """Every sheet that has a header. The file is unrecognised only if none has."""
    import openpyxl

    require_unpackable(path)
    reader = RowReader(path, options)
    found_header = False
    book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    try:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            try:
                yield from _entries(reader, rows, f"sheet {sheet.title}, row")
                found_header = True
            except Unrecognised:
                if not found_header and sheet is book.worksheets[-1]:
                    raise
    finally:
        book.close()


def _entries(reader: RowReader, rows: Iterable[tuple[int, Sequence[object]]], unit: str) -> Iterator[Entry]:
    """The rows below the header, without blank ones and repeats of the header. `unit` goes before a row's number."""
    rows = iter(rows)
    top = list(islice(rows, HEADER_WITHIN))
    top_cells = [cells for _, cells in top]
    header_at = next((index for index, cells in enumerate(top_cells) if reader.is_header(map(str, cells))), None)
    if header_at is None:
        raise reader.no_header(top_cells[0] if top_cells else [])
    header = [str(cell or "").strip() for cell in top_cells[header_at]]
    _require_distinct(reader, header)
    for number, cells in chain(top[header_at + 1 :], rows):
        texts = ["" if cell is None else str(cell).strip() for cell in cells]
        if any(texts) and texts[: len(header)] != header:
            yield Entry(f"{unit} {number}", partial(_record, reader, header, texts))


def _require_distinct(reader: RowReader, header: list[str]) -> None:
    """Only the columns that are fields need distinct names."""
    plain_names = [plain_name(name) for name in header]
    for name in reader.mapping(header):
        if plain_names.count(plain_name(name)) > 1:
            raise RedmarkError(f'{reader.path.name} has two columns named "{name}".')


def _record(reader: RowReader, header: list[str], cells: list[str], image_files: ImageFiles) -> Record:
    require_decoded("".join(header + cells))
    if any(cells[len(header) :]):
        raise ValueError("it has more cells than the header, as when a prompt with a comma is not in quotes")
    named_cells = enumerate(zip(header, cells, strict=False), 1)
    row = {name or f"column {number}": cell for number, (name, cell) in named_cells}
    return reader.record(row, image_files)
