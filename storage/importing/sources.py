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
from redmark.storage.formats import coco, jsonl, label_studio, table, viverbench
from redmark.storage.formats.embedded_prompts import prompt_for
from redmark.storage.image_store import StoredImage
from redmark.storage.importing import archives
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import IMAGE_SUFFIXES, ReadOptions, Unrecognised, read_json, refusal, walk
from redmark.storage.records import Record

_TABLES = {
    ".jsonl": jsonl.read,
    ".ndjson": jsonl.read,
    ".csv": table.read_csv,
    ".tsv": table.read_csv,
    ".xlsx": table.read_xlsx,
}
_LISTS = {*_TABLES, ".json", ".parquet"}
_MOST_SURVEYED = 20_000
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
    notes: list[str] = field(default_factory=list)
    runs: dict[str, RunDescription] = field(default_factory=dict)  # as an export's manifest describes them
    _scratch: list[tempfile.TemporaryDirectory[str]] = field(default_factory=list)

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
        if suffix not in {*_LISTS, ".zip", ".txt"}:
            raise Unrecognised(f"{path.name} is not an image, a zip or a table ({', '.join(sorted(_LISTS))}).")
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
                yield from _TABLES.get(suffix, table.read_csv)(path, options)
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
            if error.msg != "Extra data":
                raise
            return jsonl.read(path, options)  # JSON Lines under the shorter suffix
        if label_studio.recognises(data):
            return label_studio.read(path, options, data)
        if coco.recognises(data):
            return coco.read(path, options, data)
        if isinstance(data, dict):
            if data and all(Path(key).suffix.lower() in IMAGE_SUFFIXES for key in data):  # file name → prompt
                data = [
                    {"image": key} | (value if isinstance(value, dict) else {"prompt": value})
                    for key, value in data.items()
                ]
            elif not table.RowReader(path, options).is_header(data):
                data = next((value for value in data.values() if isinstance(value, list) and value), data)
        rows = data if isinstance(data, list) else [data]
        return self._rows(path, options, ((f"item {number}", row) for number, row in enumerate(rows, 1)))

    def _rows(self, path: Path, options: ReadOptions, rows: Iterator[tuple[str, Any]]) -> Iterator[Entry]:
        top = list(islice(rows, 1))
        reader = viverbench.read if top and viverbench.recognises(top[0][1]) else table.read_rows
        return reader(path, options, chain(top, rows))

    def _folder(self, folder: Path, options: ReadOptions, *, inside: str = "") -> Iterator[Entry]:
        """Its tables first, then each image that no table named. `inside` names the zip that it came out of."""
        files, rows = list(walk(folder)), 0
        for path in files:
            suffix, name = path.suffix.lower(), path.relative_to(folder).as_posix()
            if (suffix in _LISTS and path.name != MANIFEST) or (suffix == ".zip" and not inside):
                try:
                    for entry in self._file(path, options):
                        rows += 1
                        yield Entry(f"{name}, {entry.where}", entry.read)
                except Unrecognised as error:
                    self.notes.append(f"Passed over: {error}")
                except RedmarkError as error:
                    rows += 1
                    yield refusal(name, str(error))
            elif suffix not in {*IMAGE_SUFFIXES, ".txt", ".md", ".xml", ".json"}:
                self.notes.append(f"Passed over: {name} is not an image or a table.")
        for path in files:
            if path.suffix.lower() in IMAGE_SUFFIXES and not (
                options.named and os.path.realpath(path) in options.named
            ):
                rows += 1
                yield self._lone_image(path, inside + path.relative_to(folder).as_posix(), options)
        if not rows:
            cause = (
                self.notes[0].removeprefix("Passed over: ") if self.notes else "There are no images or tables in it."
            )
            raise RedmarkError(f"Nothing to import. {cause}")

    def _lone_image(self, path: Path, name: str, options: ReadOptions) -> Entry:
        return Entry(name, partial(_prompted, path, name, options))

    def images_without_prompts(self, limit: int) -> list[str]:
        """Reads every row, and stores no picture."""
        names = []
        for entry in islice(self, _MOST_SURVEYED):
            try:
                entry.read(_NoPictures())
            except _NoPrompt as lacking:
                names.append(str(lacking.name))
            except (RedmarkError, *_UNREADABLE, IndexError, AttributeError):
                continue  # the import itself reports these
        return names[:limit]


class _NoPrompt(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__("it has no prompt: put one in a .txt file of the same name, or type one on the Data tab")
        self.name = name


class _NoPictures(ImageFiles):
    def __init__(self) -> None:
        self._seen = {}

    def from_bytes(self, data: bytes, filename: str) -> StoredImage:
        return StoredImage(filename, 1, 1)


def _prompted(path: Path, name: str, options: ReadOptions, _: object) -> Record:
    prompt = options.prompts.get(name, "").strip() or prompt_for(path, options) or options.default_prompt.strip()
    if not prompt:
        raise _NoPrompt(name)
    return Record(image=str(path), prompt=prompt)
