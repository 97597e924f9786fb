"""CSV, TSV and xlsx: rows of cells, with a header somewhere near the top."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import IO, TYPE_CHECKING

from redmark.models.errors import RedmarkError, describe
from redmark.storage.formats.table import HEADER_WITHIN, Columns, no_header
from redmark.storage.importing.archives import require_unpackable
from redmark.storage.importing.reading import ReadOptions, Row, open_text, plain_name, require_decoded

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",\t;|"
_MAX_LINE = 2**22  # characters read at once


def csv_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    columns = Columns(options)
    with open_text(path, options) as file:
        delimiter = _find_delimiter(file, columns)
        # A tab-separated file is often written with no quoting at all, and then its quotes are only text.
        quoted = delimiter != "\t" or _quotes_are_valid(file, delimiter)
        broken: list[tuple[range, str]] = []
        yield from _below_header(path, columns, _numbered(_csv_rows(file, delimiter, quoted=quoted), broken), "line")
        yield from _broken_rows(file, broken)


def _header_rank(columns: Columns, cells: Sequence[object]) -> int:
    """0 for a row that is no header. One cell alone is a title."""
    names = [str(cell) for cell in cells if cell]
    return columns.fullness(names) if len(names) > 1 else 0


def _find_delimiter(file: IO[str], columns: Columns) -> str:
    """Whichever makes the best header of one of the first lines."""
    top = [file.readline(10_000).strip("\r\n") for _ in range(HEADER_WITHIN)]

    def rank(choice: tuple[str, str]) -> int:
        line, delimiter = choice
        return _header_rank(columns, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))

    return max(product(top, _DELIMITERS), key=rank)[1]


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


def _numbered(rows: "Reader", broken: list[tuple[range, str]]) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on. One that cannot be parsed adds its lines and the cause to `broken`."""
    while True:
        line = rows.line_num + 1
        try:
            yield line, next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            broken.append(
                (range(line, rows.line_num + 1), f"a quote is unclosed or a cell too long ({describe(error)})")
            )


def _broken_rows(file: IO[str], broken: list[tuple[range, str]]) -> Iterator[Row]:
    file.seek(0)
    lines = iter(partial(file.readline, _MAX_LINE), "")
    done = 0
    for numbers, cause in broken:
        text = "".join(islice(lines, numbers.start - 1 - done, numbers.stop - 1 - done))
        done = numbers.stop - 1
        yield Row(f"lines {numbers.start} to {done}" if len(numbers) > 1 else f"line {done}", text, cause)


def xlsx_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    """Of the sheets with the best headers. The file is unrecognised only if none has one."""
    import openpyxl

    require_unpackable(path)
    columns = Columns(options)
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        ranks = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly
            top = islice(sheet.iter_rows(values_only=True), HEADER_WITHIN)
            ranks[sheet] = max((_header_rank(columns, cells) for cells in top), default=0)
        for sheet, rank in ranks.items():
            if rank == max(ranks.values()):
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                yield from _below_header(path, columns, rows, f"sheet {sheet.title}, row")


def _below_header(
    path: Path, columns: Columns, rows: Iterable[tuple[int, Sequence[object]]], unit: str
) -> Iterator[Row]:
    """Without blank rows and repeats of the header. `unit` goes before a row's number."""
    rows = iter(rows)
    top = list(islice(rows, HEADER_WITHIN))
    ranks = [_header_rank(columns, cells) for _, cells in top]
    if not any(ranks):
        raise no_header(path, top[0][1] if top else [])
    header_at = ranks.index(max(ranks))
    header = [str(cell or "").strip() for cell in top[header_at][1]]
    _require_distinct(path, columns, header)
    names = _column_names(header)
    for number, cells in chain(top[header_at + 1 :], rows):
        texts = ["" if cell is None else str(cell).strip() for cell in cells]
        if any(texts) and texts[: len(header)] != header:
            yield _row(f"{unit} {number}", names, texts)


def _require_distinct(path: Path, columns: Columns, header: list[str]) -> None:
    """Only the columns that are fields need distinct names."""
    plain_names = [plain_name(name) for name in header]
    for name in columns.fields_of(tuple(header)):
        if plain_names.count(plain_name(name)) > 1:
            raise RedmarkError(f'{path.name} has two columns named "{name}".')


def _column_names(header: list[str]) -> list[str]:
    """A column with no name, or with an earlier one's, is known by its number."""
    return [
        name if name and header.index(name) == position else f"{name or 'column'} {position + 1}"
        for position, name in enumerate(header)
    ]


def _row(where: str, names: list[str], cells: list[str]) -> Row:
    try:
        require_decoded("".join(names + cells))
        if any(cells[len(names) :]):
            raise ValueError("it has more cells than the header, as when a prompt with a comma is not in quotes")
    except ValueError as error:
        return Row(where, "\n".join(cells), str(error))
    return Row(where, dict(zip_longest(names, cells[: len(names)], fillvalue="")))
