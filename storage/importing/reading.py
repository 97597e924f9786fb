"""What every reader needs: its options, its text, and the image files that its rows name."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import takewhile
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
_UNDECODED = re.compile("[\udc80-\udcff]")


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


def _natural(name: str) -> list[Any]:
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(re.split(r"(\d+)", name))]


class Locator:
    """Turns the way a file names a picture into that picture's path."""

    def __init__(self, source: Path, options: ReadOptions, *, by_name: bool = False) -> None:
        """`by_name` is for formats whose paths belong to another program, where only the file's name tells."""
        self.options, self.by_name = options, by_name
        self.bases = [base.resolve() for base in (options.images, source.parent) if base]
        self._searched = options.images or options.root or (source.parent if by_name else None)
        self.find = lru_cache(maxsize=4096)(self._find)

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for path in walk(self._searched) if self._searched else ():
            files[path.name.lower()].append(path.relative_to(self._searched or ""))
        return files

    def _find(self, reference: str) -> str:
        written = reference.strip().replace("\\", "/")
        candidates = [base / written for base in self.bases] if "\0" not in written else []
        found = next((path for path in candidates if self._may_read(path) and path.is_file()), None) or self._search(
            written
        )
        if found is None or not self._may_read(found):
            if re.match(r"\w\w+://|/data/", written):
                raise RedmarkError(
                    f"The image {reference} is not fetched: put the files in a folder and give it as --images."
                )
            raise RedmarkError(
                f"There is no image file {reference}" + (" in the upload." if self.options.root else ".")
            )
        path = os.path.realpath(found)
        self.options.named.add(path)
        return os.path.normpath(found)

    def _may_read(self, path: Path) -> bool:
        allowed = [base.resolve() for base in (self.options.root, self.options.images) if base]
        return not self.options.root or any(path.resolve().is_relative_to(base) for base in allowed)

    def _search(self, written: str) -> Path | None:
        parts = unquote(written.split("?d=")[-1].split("?")[0] if self.by_name else written).lower().split("/")
        # Label Studio puts eight hex digits before an uploaded file's name.
        same_name = self._files.get(parts[-1]) or (
            self._files.get(re.sub(r"^[0-9a-f]{8}-", "", parts[-1]), []) if self.by_name else []
        )

        def shared(path: Path) -> int:
            folders = zip(path.parts[-2::-1], parts[-2::-1], strict=False)
            return len(list(takewhile(lambda pair: pair[0].lower() == pair[1], folders)))

        # a/1.png is not b/1.png, though either may be a bare 1.png.
        fitting = [path for path in same_name if self.by_name or shared(path) == min(len(path.parts), len(parts)) - 1]
        best = [path for path in fitting if shared(path) == max(map(shared, fitting))]
        if len(best) > 1:
            raise RedmarkError(f"The image {written} could be {best[0]} or {best[1]}.")
        return self._searched / best[0] if best and self._searched else None
