"""From a file, folder or zip to its rows, whichever format it is in."""

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from redmark.models.errors import RedmarkError, describe
from redmark.storage.exporting.manifest import MANIFEST, Manifest, RunDescription
from redmark.storage.formats import coco, jsonl, label_studio, spreadsheets, table, viverbench
from redmark.storage.formats.embedded_prompts import prompt_for
from redmark.storage.image_store import StoredImage
from redmark.storage.importing import archives
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import IMAGE_SUFFIXES, ReadOptions, Unrecognised, read_json, refusal, walk
from redmark.storage.records import Record

_READERS = {
    ".jsonl": jsonl.read,
    ".ndjson": jsonl.read,
    ".csv": spreadsheets.read_csv,
    ".tsv": spreadsheets.read_csv,
    ".xlsx": spreadsheets.read_xlsx,
}
_TABLE_SUFFIXES = {*_READERS, ".json", ".parquet"}
_QUIETLY_SKIPPED = {*IMAGE_SUFFIXES, ".txt", ".md", ".xml", ".json"}  # expected beside tables, so they get no note
_MOST_SURVEYED = 20_000  # rows searched for images without a prompt
_UNREADABLE = (
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    RecursionError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass
class Source:
    """Iterate over it for the rows. The other fields fill in as it is read."""

    path: Path
    options: ReadOptions
    most_unpacked: int = archives.MAX_UNPACKED_BYTES
    runs: dict[str, RunDescription] = field(default_factory=dict)  # as an export's manifest describes them
    _passed_over: list[str] = field(default_factory=list)  # why, for each file of a folder that was not read
    _scratch: list[tempfile.TemporaryDirectory[str]] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return [f"Passed over: {cause}" for cause in self._passed_over]

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self._scratch:
            folder.cleanup()

    def __iter__(self) -> Iterator[Entry]:
        if not self.path.exists():
            raise RedmarkError(f"There is no file or folder {self.path}.")
        if self.options.images and not self.options.images.is_dir():
            raise RedmarkError(f"There is no folder {self.options.images}.")
        if self.path.is_dir():
            return self._folder(self.path, self.options)
        if self.path.suffix.lower() in IMAGE_SUFFIXES:
            return iter([self._lone_image(self.path, self.path.name, self.options)])
        return self._file(self.path, self.options)

    def _file(self, path: Path, options: ReadOptions) -> Iterator[Entry]:
        suffix = path.suffix.lower()
        if suffix not in {*_TABLE_SUFFIXES, ".zip", ".txt"}:
            raise Unrecognised(f"{path.name} is not an image, a zip or a table ({', '.join(sorted(_TABLE_SUFFIXES))}).")
        try:
            if suffix == ".zip":
                self._scratch.append(tempfile.TemporaryDirectory(prefix="redmark-"))
                folder = Path(self._scratch[-1].name)
                archives.unpack(path, folder, self.most_unpacked)
                yield from self._folder(folder, replace(options, root=folder), inside=f"{path.name}/")
            elif suffix == ".json":
                yield from self._json(path, options)
            elif suffix == ".parquet":
                yield from self._rows(path, options, table.parquet_rows(path))
            else:
                self._read_manifest(path.with_name(MANIFEST))
                yield from _READERS.get(suffix, spreadsheets.read_csv)(path, options)
        except _UNREADABLE as error:
            raise RedmarkError(f"{path.name} cannot be read: {describe(error).rstrip('.')}.") from error

    def _read_manifest(self, path: Path) -> None:
        try:
            self.runs |= Manifest.model_validate_json(path.read_bytes()).runs or {}
        except (OSError, *_UNREADABLE):
            pass  # there is none, or it is another program's

    def _json(self, path: Path, options: ReadOptions) -> Iterator[Entry]:
        try:
            data = read_json(path, options)
        except json.JSONDecodeError as error:
            if not _starts_with_json(error.doc):
                raise
            return jsonl.read(path, options)  # JSON Lines under the shorter suffix
        if label_studio.recognises(data):
            return label_studio.read(path, options, data)
        if coco.recognises(data):
            return coco.read(path, options, data)
        rows = _json_rows(path, options, data)
        return self._rows(path, options, ((f"item {number}", row) for number, row in enumerate(rows, 1)))

    def _rows(self, path: Path, options: ReadOptions, rows: Iterator[tuple[str, Any]]) -> Iterator[Entry]:
        top = list(islice(rows, 1))
        reader = viverbench.read if top and viverbench.recognises(top[0][1]) else table.read_rows
        return reader(path, options, chain(top, rows))

    def _folder(self, folder: Path, options: ReadOptions, *, inside: str = "") -> Iterator[Entry]:
        """Its tables first, then each image that no table named. `inside` names the zip that it came out of."""
        files = list(walk(folder))
        is_empty = True
        for entry in chain(
            self._tables_in(folder, files, options, inside), self._images_in(folder, files, options, inside)
        ):
            is_empty = False
            yield entry
        if is_empty:
            cause = self._passed_over[0] if self._passed_over else "There are no images or tables in it."
            raise RedmarkError(f"Nothing to import. {cause}")

    def _tables_in(self, folder: Path, files: list[Path], options: ReadOptions, inside: str) -> Iterator[Entry]:
        for path in files:
            suffix = path.suffix.lower()
            name = path.relative_to(folder).as_posix()
            is_table = suffix in _TABLE_SUFFIXES and path.name != MANIFEST
            is_outer_zip = suffix == ".zip" and not inside
            if is_table or is_outer_zip:
                try:
                    for entry in self._file(path, options):
                        yield Entry(f"{name}, {entry.where}", entry.read)
                except Unrecognised as error:
                    self._passed_over.append(str(error))
                except RedmarkError as error:
                    yield refusal(name, str(error))
            elif suffix not in _QUIETLY_SKIPPED:
                self._passed_over.append(f"{name} is not an image or a table.")

    def _images_in(self, folder: Path, files: list[Path], options: ReadOptions, inside: str) -> Iterator[Entry]:
        """Those that no row has named."""
        for path in files:
            if path.suffix.lower() not in IMAGE_SUFFIXES:
                continue
            if options.named and os.path.realpath(path) in options.named:
                continue
            yield self._lone_image(path, inside + path.relative_to(folder).as_posix(), options)

    def _lone_image(self, path: Path, name: str, options: ReadOptions) -> Entry:
        return Entry(name, partial(_prompted, path, name, options))

    def images_without_prompts(self, limit: int) -> list[str]:
        """Reads every row, and stores no picture."""
        names = []
        for entry in islice(self, _MOST_SURVEYED):
            try:
                entry.read(_UnstoredImageFiles())
            except _NoPrompt as lacking:
                names.append(str(lacking.name))
            except (RedmarkError, *_UNREADABLE, IndexError, AttributeError):
                continue  # the import itself reports these
        return names[:limit]


def _starts_with_json(text: str) -> bool:
    """Whether one whole JSON value comes first, whatever follows it."""
    try:
        json.JSONDecoder().raw_decode(text.lstrip(" \t\r\n"))
    except json.JSONDecodeError:
        return False
    return True


def _json_rows(path: Path, options: ReadOptions, data: Any) -> list[Any]:
    """The file is a list of rows, a map from file names to prompts, one row, or an object with a list inside it."""
    if isinstance(data, list):
        return data
    if not isinstance(data, dict):
        return [data]
    if data and all(Path(key).suffix.lower() in IMAGE_SUFFIXES for key in data):
        return [
            {"image": key} | (value if isinstance(value, dict) else {"prompt": value}) for key, value in data.items()
        ]
    if table.RowReader(path, options).is_header(data):
        return [data]
    return next((value for value in data.values() if isinstance(value, list) and value), [data])


class _NoPrompt(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__("it has no prompt: put one in a .txt file of the same name, or type one on the Data tab")
        self.name = name


class _UnstoredImageFiles(ImageFiles):
    """Lets rows be read without a workspace, by storing nothing."""

    def __init__(self) -> None:
        self._seen = {}

    def from_bytes(self, data: bytes, filename: str) -> StoredImage:
        return StoredImage(filename, 1, 1)


def _prompted(path: Path, name: str, options: ReadOptions, _: object) -> Record:
    prompt = options.prompts.get(name, "").strip() or prompt_for(path, options) or options.default_prompt.strip()
    if not prompt:
        raise _NoPrompt(name)
    return Record(image=str(path), prompt=prompt)
