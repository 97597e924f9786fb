"""What every writer needs: the items, their split, their images, and files that close themselves."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

import pydantic_core
from pydantic import JsonValue
from sqlalchemy import ColumnElement, Connection, func, select

from redmark.models.errors import RedmarkError
from redmark.models.image_metadata import without_metadata
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Box, Judgement, Labels, RequestKind, Size, implied_action
from redmark.storage.exporting.manifest import Manifest, RunDescription
from redmark.storage.exporting.splits import Splitter
from redmark.storage.image_store import BadImage, ImageStore
from redmark.storage.records import StoredItem, Truth
from redmark.storage.rows import item_pages
from redmark.storage.runs import read_runs
from redmark.storage.selection import has_all_answers
from redmark.storage.settings import Settings
from redmark.storage.tables import items, training_images

WithItem = TypeVar("WithItem", bound=tuple[Any, ...])  # an item's row comes first
_LEFT_OUT = {
    "awaiting_answers": "still lack answers or a review, at this overlap",
    "unlocated": "have an error with no box, which would read as no error",
}
_NAMED_IMAGES = 20  # in a message


def describe_left_out(counts: Mapping[str, int]) -> str:
    return " ".join(f"Left out {count:,} items that {_LEFT_OUT[cause]}." for cause, count in counts.items())


class TrainingDialect(Protocol):
    """How requests, replies and boxes are written for the model that will be trained."""

    def request(self, task: RequestKind, prompt: str, question: str, references: int) -> str: ...
    def lesson(self, truth: Judgement, size: Size, prompt: str, question: str, references: int) -> tuple[str, str]: ...
    def encode(self, box: Box, size: Size) -> list[int]: ...
    def training_size(self, size: Size) -> Size: ...
    def recorded(self) -> dict[str, JsonValue]: ...


@dataclass
class Export:
    connection: Connection
    store: ImageStore
    folder: Path
    dialect: TrainingDialect
    progress: Progress
    manifest: Manifest
    where: ColumnElement[bool]
    settings: Settings
    val_share: float = 0
    run: str | None = None
    counts: Counter[str] = field(default_factory=Counter)  # items by split
    sources: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)  # by a key of _LEFT_OUT

    def __post_init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}
        self._copies: dict[str, Future[Any]] = {}
        self._copier = ThreadPoolExecutor(2)
        self._bad_images: dict[str, BadImage] = {}

    @property
    def labels(self) -> Labels:
        return self.settings.labels

    @property
    def active(self) -> list[ColumnElement[bool]]:
        return [self.where, ~items.c.archived]

    @property
    def splits(self) -> list[str]:
        return ["train", "val"] if self.val_share else ["train"]

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.connection, self.val_share)

    def split(self, item: StoredItem) -> str:
        return self._splitter(item.image) if self.val_share else "train"

    def _count(self, item: StoredItem) -> None:
        self.counts[self.split(item)] += 1
        self.progress.update("Exporting", self.progress.done + 1, self.progress.total)

    def counted(self, entries: Iterable[WithItem]) -> Iterator[WithItem]:
        for entry in entries:
            self._count(entry[0])
            yield entry

    def truth_of(self, item: StoredItem) -> Truth:
        """As `with_actions` gives it, without that method's copy of every box."""
        stored: Any = item.stored_truth
        for region in stored.get("boxes", ()):
            region.setdefault("action", implied_action(region.get("label", ""), self.labels))
        return Truth.model_validate(stored)

    def truths(self, split: str | None = None, *, only_located: bool = False) -> Iterator[tuple[StoredItem, Truth]]:
        """Those fit to learn from. `only_located` is for formats in which an error is nothing but its box."""
        with_truth = [*self.active, items.c.truth.is_not(None)]
        if self.settings.overlap > 1:
            is_final = has_all_answers(self.settings.overlap)
            counting = select(func.count()).select_from(items).where(*with_truth, ~is_final)
            if waiting := self.connection.scalar(counting):
                self.left_out["awaiting_answers"] = waiting
            with_truth.append(is_final)
        for page in item_pages(self.connection, *with_truth):
            for item in page:
                if split and split != self.split(item):
                    continue
                truth = self.truth_of(item)
                if only_located and not (truth.answer or truth.boxes):
                    self.left_out["unlocated"] += 1
                    continue
                self._count(item)
                self.sources[truth.source] += 1
                yield item, truth

    def runs(self) -> dict[str, RunDescription]:
        """Oldest first."""
        trained = select(training_images.c.image).order_by(training_images.c.image)
        return {
            run.name: RunDescription(
                settings=dict(run.settings),
                archived=run.archived,
                trained_on=list(self.connection.scalars(trained.where(training_images.c.run_pk == run.pk))),
            )
            for run in reversed(read_runs(self.connection))
        }

    def image(self, name: str, size: Size | None = None) -> str:
        """The picture's path in the export. It is copied meanwhile, on another thread."""
        relative = f"images/{name}"
        if size:
            stem = name.partition(".")[0]
            width, height = size
            relative = f"images/{stem}-{width}x{height}.png"
        if relative not in self._copies:
            if not self._copies:
                (self.folder / "images").mkdir(exist_ok=True)
            self._copies[relative] = self._copier.submit(self._copy, name, self.folder / relative, size)
        return relative

    def image_bytes(self, name: str) -> bytes:
        """Without its metadata. Empty for a bad image: the export goes on, so that it can name them all, and fails."""
        try:
            return without_metadata(self.store.checked(name))
        except BadImage as error:
            self._bad_images[name] = error.with_traceback(None)
            return b""

    def _copy(self, name: str, target: Path, size: Size | None) -> None:
        data = self.image_bytes(name)
        if data and size:
            Picture(name, size, data, name).load(size).save(target, compress_level=1)
        else:
            target.write_bytes(data)

    def images(self, item: StoredItem) -> list[str]:
        return [self.image(name) for name in (*item.references, item.image)]

    def training_images(self, item: StoredItem) -> list[str]:
        """At the size that the dialect's boxes are in."""
        references = [self._training_image(name, self.store.picture(name).size) for name in item.references]
        return [*references, self._training_image(item.image, item.size)]

    def _training_image(self, name: str, size: Size) -> str:
        wanted = self.dialect.training_size(size)
        return self.image(name, None if wanted == size else wanted)

    def copied(self, relative: str) -> Path:
        self._copies[relative].result()
        return self.folder / relative

    def line(self, filename: str, row: Any) -> None:
        """Append to a JSON Lines file."""
        self._file(filename).write(pydantic_core.to_json(row) + b"\n")

    def element(self, filename: str, row: Any) -> None:
        """Append to a JSON list."""
        opening = b",\n" if filename in self._files else b"[\n"
        self._file(filename).write(opening + pydantic_core.to_json(row))

    def _file(self, filename: str) -> IO[bytes]:
        if filename not in self._files:
            self._files[filename] = (self.folder / filename).open("wb", buffering=2**20)
        return self._files[filename]

    def __enter__(self) -> "Export":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._copier.shutdown(cancel_futures=bool(failure))
        for filename, file in self._files.items():
            with file:
                if filename.endswith(".json"):
                    file.write(b"\n]\n")
        if not failure:
            for copy in self._copies.values():
                copy.result()  # raises if the copy failed
            self._require_sound_images()

    def _require_sound_images(self) -> None:
        if not self._bad_images:
            return
        from redmark.storage.integrity import HOW_TO_MEND, describe_bad_images, images_in_use  # slow to load

        problems = sorted(describe_bad_images(self._bad_images.values(), images_in_use(self.connection)))
        if len(problems) > _NAMED_IMAGES:
            problems[_NAMED_IMAGES:] = [f"So are {len(problems) - _NAMED_IMAGES:,} more"]
        raise RedmarkError(f"Nothing was exported. {'. '.join(problems)}. {HOW_TO_MEND}")
