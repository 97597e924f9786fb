"""What every reader needs: the user's choices, a file's text, and a folder's files."""

import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from redmark.models.errors import RedmarkError

MAX_JSON_BYTES = 512 * 2**20  # a JSON file is read whole; the other formats stream
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".jp2", ".ppm", ".tga", ".qoi", ".heic"),
)
UNDECODED = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of bytes that it cannot decode


# What to do with a row that gives an item another prompt or other meta. "keep_both" makes a new prompt a new item.
OnChange = Literal["offer", "update", "keep_both"]


class Unrecognised(RedmarkError):
    """The file is not a list of items at all."""


@dataclass(frozen=True)
class ReadOptions:
    images: Path | None = None  # where else to look for pictures
    columns: dict[str, str] = field(default_factory=dict)  # a record's field → the column that holds it, or "" for none
    encoding: str | None = None
    meanings: dict[str, str] = field(default_factory=dict)  # a verdict as the file writes it → pass, fail or skip
    prompts: dict[str, str] = field(default_factory=dict)  # typed for images that have none, by their listed names
    default_prompt: str = ""
    meta: dict[str, Any] = field(default_factory=dict)  # for every item
    tags: list[str] = field(default_factory=list)  # for every item
    on_change: OnChange = "offer"
    root: Path | None = None  # of an upload: nothing outside it is read


class Row(NamedTuple):
    where: str  # such as "line 12"
    cells: Any  # by column. With a fault, whatever there is of its text
    fault: str = ""  # why it cannot be read


Rows = Callable[[], Iterator[Row]]  # each call starts from the top


def open_text(path: Path, options: ReadOptions) -> IO[str]:
    """UTF-8, or what a byte order mark says. Other bytes are kept for `require_decoded` to refuse with their line."""
    with path.open("rb") as file:
        encoding = options.encoding or json.detect_encoding(file.read(4))
    try:
        return path.open(encoding=encoding, errors="surrogateescape", newline="")
    except LookupError as error:
        raise RedmarkError(f'There is no text encoding "{encoding}".') from error


def require_decoded(text: str) -> str:
    if not text.isascii() and UNDECODED.search(text):
        raise UnicodeError("it is not UTF-8: save the file as UTF-8, or name its encoding, such as --encoding cp1252")
    return text


def read_json(path: Path, options: ReadOptions) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise RedmarkError(f"{path.name} is over the limit of {MAX_JSON_BYTES >> 20} MB for JSON: use JSON Lines.")
    with open_text(path, options) as file:
        return json.loads(require_decoded(file.read()))


def plain_name(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower())


def folded(name: str) -> str:
    """A file's name without what systems differ in: its case, and whether é is one character or two."""
    return unicodedata.normalize("NFC", name).lower()


def is_image_name(name: object) -> bool:
    return isinstance(name, str) and name.lower().endswith(IMAGE_SUFFIXES)


def stem_of(name: str) -> str:
    """Without an image's extension. Any other ending is part of the name."""
    return name.rpartition(".")[0] if is_image_name(name) else name


def walk(folder: Path, depth: int | None = None) -> Iterator[Path]:
    """Files in a steady order, without the hidden ones that systems leave behind. `depth` counts folders."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if depth is not None and len(Path(parent).parts) - len(folder.parts) >= depth:
            folders.clear()
        yield from (Path(parent, name) for name in sorted(names, key=_natural) if not name.startswith((".", "~$")))


def _natural(name: str) -> list[int | str]:
    """A sort key that puts 2.png before 10.png."""
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(re.split(r"(\d+)", name))]
