"""What every reader needs: its options, its text, and the image files that its rows name."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, NoReturn
from urllib.parse import unquote

from redmark.models.errors import RedmarkError
from redmark.storage.importing.importer import Entry

MAX_JSON_BYTES = 512 * 2**20  # a JSON file is read whole; the other formats stream
IMAGE_SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".webp",
    ".avif",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
    ".jp2",
    ".ppm",
    ".tga",
    ".qoi",
    ".heic",
}
_UNDECODED = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of bytes that it cannot decode
_REMOTE = re.compile(r"\w\w+://|/data/")  # a URL, or a path on a Label Studio server
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before an uploaded file's name


class Unrecognised(RedmarkError):
    """The file is not a list of items at all."""


@dataclass
class ReadOptions:
    images: Path | None = None  # where else to look for pictures
    columns: dict[str, str] = field(default_factory=dict)  # a record's field → the column that holds it
    encoding: str | None = None
    prompts: dict[str, str] = field(default_factory=dict)  # typed for images that have none, by relative path
    default_prompt: str = ""
    root: Path | None = None  # of an upload or a zip: nothing outside it is read
    named: set[str] = field(default_factory=set)  # the image files that rows have named so far


def refusal(where: str, cause: str) -> Entry:
    """An entry that the import will refuse for this cause."""

    def refuse(_: object) -> NoReturn:
        raise ValueError(cause)

    return Entry(where, refuse)


def open_text(path: Path, options: ReadOptions) -> IO[str]:
    """UTF-8, or what a byte order mark says. Other bytes are kept for `require_decoded` to refuse with their line."""
    with path.open("rb") as file:
        encoding = options.encoding or json.detect_encoding(file.read(4))
    try:
        return path.open(encoding=encoding, errors="surrogateescape", newline="")
    except LookupError as error:
        raise RedmarkError(f'There is no text encoding "{encoding}".') from error


def require_decoded(text: str) -> str:
    if not text.isascii() and _UNDECODED.search(text):
        raise ValueError("it is not UTF-8: save the file as UTF-8, or name its encoding, such as --encoding cp1252")
    return text


def read_json(path: Path, options: ReadOptions) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise RedmarkError(f"{path.name} is over the limit of {MAX_JSON_BYTES >> 20} MB for JSON: use JSON Lines.")
    with open_text(path, options) as file:
        return json.loads(require_decoded(file.read()))


def walk(folder: Path) -> Iterator[Path]:
    """Files in a steady order, without the hidden ones that systems leave behind."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names, key=_natural) if not name.startswith((".", "~$")))


def _natural(name: str) -> list[int | str]:
    """A sort key that puts 2.png before 10.png."""
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(re.split(r"(\d+)", name))]


class Locator:
    """Turns the way a file names a picture into that picture's path."""

    def __init__(self, source: Path, options: ReadOptions, *, by_name: bool = False) -> None:
        """`by_name` is for formats whose paths belong to another program, where only the file's name tells."""
        self.options = options
        self.by_name = by_name
        self.bases = [base.resolve() for base in (options.images, source.parent) if base]
        self._searched = options.images or options.root  # the folder to search when a path leads nowhere
        if by_name and not self._searched:
            self._searched = source.parent
        self.find = lru_cache(maxsize=4096)(self._find)

    def _find(self, reference: str) -> str:
        written = reference.strip().replace("\\", "/")
        found = self._as_written(written) or self._search(written)
        if found and self._may_read(found):
            self.options.named.add(os.path.realpath(found))
            return os.path.normpath(found)
        if _REMOTE.match(written):
            raise RedmarkError(
                f"The image {reference} is not fetched: put the files in a folder and give it as --images."
            )
        if self.options.root:
            raise RedmarkError(f"There is no image file {reference} in the upload.")
        raise RedmarkError(f"There is no image file {reference}.")

    def _as_written(self, written: str) -> Path | None:
        if "\0" in written:
            return None
        candidates = (base / written for base in self.bases)
        return next((path for path in candidates if self._may_read(path) and path.is_file()), None)

    def _may_read(self, path: Path) -> bool:
        if not self.options.root:
            return True
        allowed = [base.resolve() for base in (self.options.root, self.options.images) if base]
        return any(path.resolve().is_relative_to(base) for base in allowed)

    def _search(self, written: str) -> Path | None:
        """The file of this name whose folders are most like the written ones."""
        if not self._searched:
            return None
        *folders, name = self._parts(written)
        matches = {path: _shared_folders(path, folders) for path in self._files_named(name)}
        if not self.by_name:
            # Every folder that both paths have must match: a/1.png is not b/1.png, though either may be a bare 1.png.
            matches = {
                path: count for path, count in matches.items() if count == min(len(path.parts) - 1, len(folders))
            }
        if not matches:
            return None
        most = max(matches.values())
        best = [path for path, count in matches.items() if count == most]
        if len(best) > 1:
            raise RedmarkError(f"The image {written} could be {best[0]} or {best[1]}.")
        return self._searched / best[0]

    def _parts(self, written: str) -> list[str]:
        """Its folders and then its name, in lower case."""
        if self.by_name:
            written = written.split("?d=")[-1]  # Label Studio's /data/local-files/?d=PATH
            written = written.split("?")[0]
        return unquote(written).lower().split("/")

    def _files_named(self, name: str) -> list[Path]:
        if self.by_name and name not in self._files:
            name = _UPLOAD_PREFIX.sub("", name)
        return self._files.get(name, [])

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """By lower-case name, each relative to the searched folder."""
        files = defaultdict(list)
        if self._searched:
            for path in walk(self._searched):
                files[path.name.lower()].append(path.relative_to(self._searched))
        return files


def _shared_folders(path: Path, folders: list[str]) -> int:
    """How many folders match, counting outwards from the file."""
    count = 0
    for actual, written in zip(reversed(path.parts[:-1]), reversed(folders), strict=False):
        if actual.lower() != written:
            break
        count += 1
    return count
