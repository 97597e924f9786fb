"""From a file to its rows, whichever format it is in."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from redmark.models.errors import RedmarkError, describe
from redmark.storage.formats import coco, json_tables, jsonl, label_studio, labelme, spreadsheets
from redmark.storage.formats.table import Columns, parquet_rows
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.listing import Listed
from redmark.storage.importing.prompts import PromptFinder
from redmark.storage.importing.reading import Row, Rows, read_json
from redmark.storage.importing.tables import Table

_ROW_READERS = {
    ".jsonl": jsonl.rows,
    ".ndjson": jsonl.rows,
    ".csv": spreadsheets.csv_rows,
    ".tsv": spreadsheets.csv_rows,
    ".xlsx": spreadsheets.xlsx_rows,
}
TABLE_SUFFIXES = {*_ROW_READERS, ".json", ".parquet"}
_UNREADABLE = (
    *(ValueError, KeyError, TypeError, AttributeError, EOFError, RecursionError, NotImplementedError),
    *(zipfile.BadZipFile, zlib.error),
)


class Reading(NamedTuple):
    entries: Iterator[Entry]
    waits: bool = False  # it may take prompts from the other files, so they are read first
    lists_prompts: bool = False  # its entries are only refusals; the images come by themselves


@contextmanager
def explained(file: Listed) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise RedmarkError(f"{file.path.name} cannot be read: {describe(error).rstrip('.')}.") from error


def open_file(file: Listed, finder: PromptFinder) -> Reading:
    """Raises Unrecognised for a table that is about something else."""
    options = finder.batch.options
    suffix = file.path.suffix.lower()
    if suffix == ".json":
        return _open_json(file, finder)
    if suffix == ".parquet":
        return _open_table(Table(file, partial(parquet_rows, file.path), finder))
    rows: Rows = partial(_ROW_READERS.get(suffix, spreadsheets.csv_rows), file.path, options)
    return _open_table(Table(file, rows, finder))


def _open_table(table: Table) -> Reading:
    if {"annotation_id", "lead_time"} <= table.column_names:
        return Reading(label_studio.read_csv(table.file, table.finder, table.all_rows()), waits=True)
    if {"image_id", "bbox", "score"} <= table.column_names and not table.names_images:
        raise RedmarkError(
            f"{table.file.name} holds COCO results, which name no files: make them the "
            '"annotations" of a copy of the COCO file that lists their images.'
        )
    if table.gives_items:
        return Reading(table.entries(), waits=table.is_benchmark)
    if table.names_images:
        return Reading(table.entries(), waits=True)
    if table.lists_prompts:
        return Reading(table.list_prompts(), lists_prompts=True)
    raise table.unrecognised()


def _open_json(file: Listed, finder: PromptFinder) -> Reading:
    options = finder.batch.options
    try:
        data = read_json(file.path, options)
    except json.JSONDecodeError as error:
        if not _starts_with_json(error.doc):
            raise
        return _open_table(Table(file, partial(jsonl.rows, file.path, options), finder))  # under the shorter suffix
    if label_studio.recognises(data):
        return Reading(label_studio.read(file, finder, data), waits=True)
    if coco.recognises(data):
        return Reading(coco.read(file, finder, data), waits=True)
    if labelme.recognises(data):
        return Reading(labelme.read(file, finder, data), waits=True)
    rows = partial(_numbered, json_tables.rows_in(data, Columns(options)))
    return _open_table(Table(file, rows, finder, is_benchmark=json_tables.is_prompt_to_path(data)))


def _numbered(rows: list[Any]) -> Iterator[Row]:
    return (Row(f"item {number}", row) for number, row in enumerate(rows, 1))


def _starts_with_json(text: str) -> bool:
    """Whether one whole JSON value comes first, whatever follows it."""
    try:
        json.JSONDecoder().raw_decode(text.lstrip(" \t\r\n"))
    except json.JSONDecodeError:
        return False
    return True
