"""What the readers of one import share."""

import json
import os
import re
from dataclasses import dataclass, field
from functools import cached_property

from redmark.storage.importing.listing import Listing, listed_in
from redmark.storage.importing.reading import UNDECODED, ReadOptions, folded, stem_of
from redmark.storage.importing.report import add_note

_BETWEEN_NAMES = re.compile(r"""["',;|\t\r\n/\\=?]""")
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before an uploaded file's name
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


class Mentions:
    """The images that some text may be about, though it could not be read."""

    def __init__(self) -> None:
        self._causes: dict[str, str] = {}
        self._garbled: dict[str, str] = {}  # for names in a wrong encoding, by their skeletons
        self.cause_for_all = ""  # where not even the text could be had

    def add(self, text: str, cause: str) -> None:
        unescaped = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)
        for piece in _BETWEEN_NAMES.split(unescaped):
            if piece.strip() and len(piece) < 300:
                self._causes.setdefault(_name(piece), cause)
                if UNDECODED.search(piece):
                    self._garbled.setdefault(_skeleton(piece), cause)

    def cause_for(self, filename: str) -> str:
        """Empty where nothing mentions it."""
        return self._causes.get(_name(filename)) or self._garbled.get(_skeleton(filename), self.cause_for_all)


def _name(text: str) -> str:
    return stem_of(UPLOAD_PREFIX.sub("", folded(text).strip()))


def _skeleton(name: str) -> str:
    """Only its ASCII, which a wrong encoding leaves alone."""
    return _name(name).encode("ascii", "ignore").decode()


@dataclass
class Batch:
    options: ReadOptions
    listing: Listing = field(default_factory=Listing)  # the folder or zip that is imported; empty for a lone table
    notes: list[str] = field(default_factory=list)
    refused: Mentions = field(default_factory=Mentions)  # in rows that were refused
    passed_over: Mentions = field(default_factory=Mentions)  # in files that could not be read
    _prompts: dict[str, set[str]] = field(default_factory=dict)  # that rows have given each listed image, by its path

    @cached_property
    def other_images(self) -> Listing | None:
        """Those of --images."""
        folder = self.options.images
        return Listing(listed_in(folder.resolve()), folder.resolve().name) if folder else None

    def note(self, text: str) -> None:
        add_note(self.notes, text)

    def mark_named(self, path: str, prompt: str = "") -> None:
        """A row has spoken for this image, so it is no item by itself."""
        if self.listing.images:
            listed_path = path if self.listing.image_at(path) else os.path.realpath(path)
            self._prompts.setdefault(listed_path, set()).update([prompt] if prompt else [])

    def is_named(self, path: str) -> bool:
        return path in self._prompts

    def prompts_given(self, path: str) -> set[str]:
        return self._prompts.get(path, set())
