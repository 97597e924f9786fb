"""From a file, folder or zip to its entries: the rows of its tables, and then each image that no row is about."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from redmark.models.errors import RedmarkError, describe
from redmark.storage.exporting.manifest import MANIFEST, Manifest, RunDescription
from redmark.storage.importing import archives
from redmark.storage.importing.answers import stated_meanings
from redmark.storage.importing.batch import Batch
from redmark.storage.importing.image_files import ImageFiles, UnstoredImageFiles
from redmark.storage.importing.importer import ROW_ERRORS, Entry, refusal
from redmark.storage.importing.listing import Listed, Listing, listed_in
from redmark.storage.importing.prompts import PromptFinder
from redmark.storage.importing.readers import TABLE_SUFFIXES, Reading, explained, open_file
from redmark.storage.importing.reading import (
    IMAGE_SUFFIXES,
    ReadOptions,
    Unrecognised,
    folded,
    is_image_name,
    open_text,
)
from redmark.storage.importing.report import NeedsPrompt
from redmark.storage.records import Record
from redmark.storage.scratch import Scratch

_QUIETLY_SKIPPED = {*IMAGE_SUFFIXES, ".txt", ".caption", ".md", ".xml", ".json"}  # expected, so they get no note
_FOR_TRAINERS = ("sft", "m1", "llama-factory", "ms-swift")
_MOST_SURVEYED = 20_000  # rows searched for images without a prompt
_MOST_SEARCHED = 2**25  # characters of an unread table, for the images that it mentions
_LIST_REACH = 2  # folders below a lone list of prompts, in which its images are looked for


@dataclass
class Source:
    """Iterate over it for the entries, and read each before taking the next. The other fields fill in meanwhile."""

    path: Path
    options: ReadOptions
    most_unpacked: int = archives.MAX_UNPACKED_BYTES
    runs: dict[str, RunDescription] = field(default_factory=dict)  # as an export's manifest describes them
    manifests: list[Manifest] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _unpacked: dict[Path, Scratch] = field(default_factory=dict)  # by zip

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        while self._unpacked:
            self._unpacked.popitem()[1].close()

    def require_readable(self) -> None:
        """The faults that show without reading anything."""
        if not self.path.exists():
            raise RedmarkError(f"There is no file or folder {self.path}.")
        if self.options.images and not self.options.images.is_dir():
            raise RedmarkError(f"There is no folder {self.options.images}.")
        stated_meanings(self.options)

    def __iter__(self) -> Iterator[Entry]:
        self.require_readable()
        self.notes = []
        batch = Batch(self.options, notes=self.notes)
        finder = PromptFinder(batch)
        file = Listed(self.path.parent.resolve() / self.path.name, fence=self.options.root)
        if self.path.is_dir() or self.path.suffix.lower() == ".zip":
            entries = self._folder(finder)
        elif is_image_name(self.path.name):
            entries = iter([_lone_image(file, finder)])
        else:
            entries = self._lone_table(file, finder)
        is_empty = True
        for entry in entries:
            is_empty = False
            yield Entry(entry.where, partial(self._read, entry, batch))
        self.notes += finder.lists.notes()
        if is_empty:
            cause = self.notes[-1].removeprefix("Passed over: ") if self.notes else "There are no images or rows in it."
            raise RedmarkError(f"Nothing to import. {cause}")

    def _read(self, entry: Entry, batch: Batch, image_files: ImageFiles) -> Record:
        try:
            record = entry.read(image_files)
        except ROW_ERRORS as error:
            if entry.text and batch.listing.images:
                batch.refused.add(_text_of(entry.text), f"{entry.where} was refused ({describe(error).rstrip('.')})")
            raise
        if batch.listing.images:
            batch.mark_named(record.image, record.prompt)
            for reference in record.references:
                batch.mark_named(reference)
        if self.options.meta:
            for key in self.options.meta.keys() & record.meta.keys():
                batch.note(f'--meta replaces the "{key}" that the source gives.')
            record.meta |= self.options.meta
        if self.options.tags:
            record.tags = list(dict.fromkeys([*record.tags, *self.options.tags]))
        return record

    def _lone_table(self, file: Listed, finder: PromptFinder) -> Iterator[Entry]:
        if file.path.suffix.lower() not in {*TABLE_SUFFIXES, ".txt"}:
            raise Unrecognised(f"{file.name} is not an image, a zip or a table ({', '.join(sorted(TABLE_SUFFIXES))}).")
        self._read_manifest(file.path.with_name(MANIFEST))
        batch = finder.batch
        with explained(file):
            reading = open_file(file, finder)
            if reading.lists_prompts:
                folder = file.path.parent
                batch.listing = batch.other_images or Listing(listed_in(folder, depth=_LIST_REACH), folder.name)
            yield from reading.entries
        for image in batch.listing.images:
            with suppress(ValueError):  # a doubt is reported when the entry is read
                if not finder.lists.for_image(image, None):
                    continue
            yield _lone_image(image, finder)

    def _read_manifest(self, path: Path) -> None:
        try:
            manifest = Manifest.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return  # there is none, or it is another program's
        if manifest.format in _FOR_TRAINERS:
            raise RedmarkError(f"This is a {manifest.format} export, which only trainers read: import a jsonl one.")
        self.manifests.append(manifest)
        self.runs |= manifest.runs or {}

    def _folder(self, finder: PromptFinder) -> Iterator[Entry]:
        batch = finder.batch
        files = []
        if self.path.is_dir():
            folder = self.path.resolve()
            for file in listed_in(folder, fence=self.options.root):
                try:
                    files += self._unzipped(file) if file.path.suffix.lower() == ".zip" else [file]
                except RedmarkError as error:
                    yield refusal(file.name, str(error))
            batch.listing = Listing(files, "" if self.options.root else folder.name)
        else:
            batch.listing = Listing(self._unzipped(Listed(self.path)))
        yield from self._tables(finder)
        for image in batch.listing.images:
            if finder.lists.is_contact_sheet(image):
                batch.note("Passed over: each grid.png, which shows the samples beside it.")
            elif not batch.is_named(str(image.path)):
                yield _lone_image(image, finder)

    def _unzipped(self, file: Listed) -> list[Listed]:
        if file.path not in self._unpacked:
            scratch = Scratch()
            try:
                with explained(file):
                    archives.unpack(file.path, scratch.path, self.most_unpacked)
            except BaseException:
                scratch.close()
                raise
            self._unpacked[file.path] = scratch
        folder = self._unpacked[file.path].path
        return list(listed_in(folder, (*file.folders, file.path.name), fence=folder))

    def _tables(self, finder: PromptFinder) -> Iterator[Entry]:
        batch = finder.batch
        for file in batch.listing.files:
            if file.path.name == MANIFEST:
                self._read_manifest(file.path)
        waiting = []
        for file in batch.listing.files:
            suffix = file.path.suffix.lower()
            if suffix in TABLE_SUFFIXES and file.path.name != MANIFEST:
                reading = _opened(file, finder)
                if reading.waits:
                    waiting.append((file, reading))
                else:
                    yield from _entries_of(file, reading, batch)
            elif _is_an_unread_list(file, batch.listing):
                batch.passed_over.cause_for_all = f"{file.name} may have its prompt, and names no images"
                batch.note(f"Passed over: {file.name}. Save it as a CSV with an image and a prompt on each line.")
            elif suffix not in _QUIETLY_SKIPPED:
                batch.note(f"Passed over: {file.name} is not an image or a table.")
        for file, reading in waiting:
            yield from _entries_of(file, reading, batch)

    def held_back(self, limit: int) -> list[NeedsPrompt]:
        """The images that need a prompt. It reads every row, and stores no picture."""
        held: dict[str, NeedsPrompt] = {}
        for entry in islice(self, _MOST_SURVEYED):
            try:
                entry.read(UnstoredImageFiles())
            except NeedsPrompt as lacking:
                held.setdefault(lacking.name, lacking.with_traceback(None))
            except ROW_ERRORS:
                continue  # the import itself reports these
        return list(held.values())[:limit]


def _is_an_unread_list(file: Listed, listing: Listing) -> bool:
    """Such as prompts.txt. Which line goes with which image would be a guess."""
    is_about_one_image = is_image_name(file.path.name) or folded(file.path.stem) in listing.images_by_stem
    return file.path.stem.lower() in ("prompts", "captions") and not is_about_one_image


def _lone_image(image: Listed, finder: PromptFinder) -> Entry:
    path = str(image.path)
    return Entry(image.name, lambda _: Record(image=path, **finder.fields_for(path)))


def _text_of(cells: object) -> str:
    """A row's values, without the names of its columns."""
    return "\n".join(map(str, cells.values())) if isinstance(cells, dict) else str(cells)


def _opened(file: Listed, finder: PromptFinder) -> Reading:
    """In a folder, a file that cannot be read fails alone."""
    try:
        with explained(file):
            return open_file(file, finder)
    except RedmarkError as error:
        return Reading(iter(_unread(file, error, finder.batch)))


def _entries_of(file: Listed, reading: Reading, batch: Batch) -> Iterator[Entry]:
    name = file.name
    try:
        with explained(file):
            for entry in reading.entries:
                yield Entry(f"{name}, {entry.where}" if entry.where else name, entry.read, entry.text)
    except RedmarkError as error:
        yield from (entry._replace(where=name) for entry in _unread(file, error, batch))


def _unread(file: Listed, error: RedmarkError, batch: Batch) -> list[Entry]:
    """Holds back the images that the file may be about, and returns its refusal if it deserves one."""
    is_refused = not isinstance(error, Unrecognised)
    cause = f"{file.name} may be about it, and {'was refused' if is_refused else 'was not understood'}"
    if file.path.suffix.lower() in (".xlsx", ".parquet"):
        batch.passed_over.cause_for_all = cause
    else:
        with suppress(RedmarkError, OSError, ValueError), open_text(file.path, batch.options) as text:
            (batch.refused if is_refused else batch.passed_over).add(text.read(_MOST_SEARCHED), cause)
    if is_refused:
        batch.refused.add(file.path.stem, cause)  # it may go with the image of its name
        return [refusal("", str(error))]
    batch.note(f"Passed over: {error}")
    return []
