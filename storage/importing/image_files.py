"""The image files that an import names."""

import hashlib
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, insert, select

from redmark.models.errors import RedmarkError
from redmark.models.images import read_bytes
from redmark.models.verdict import Size
from redmark.storage import tables
from redmark.storage.formats.embedded_prompts import generation_in
from redmark.storage.image_store import StoredImage, is_stored_name
from redmark.storage.workspace import Workspace

_REMEMBERED_FILES = 20_000


class ImageFiles:
    """Stores each file, reading it once. A reference is a file's path, or what `embed` or `adopt` returned."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._seen: dict[str, StoredImage] = {}
        self._new: dict[str, StoredImage] = {}  # by the file's hash, until the next commit
        self.made_with: dict[str, dict[str, Any]] = {}  # the model and seed in a file's metadata, which is not stored
        self._described: Collection[str] = ()  # the references whose rows give those already

    def __getitem__(self, reference: str) -> StoredImage:
        stored = self._seen.get(reference)
        if stored is None:
            path = Path(reference)
            data = read_bytes(path)
            stored = self.from_bytes(data, path.name)
            self._note_making(reference, data, path.name)
            self._seen[reference] = stored
        return stored

    def _note_making(self, reference: str, data: bytes, filename: str) -> None:
        if reference in self._described or is_stored_name(filename):  # an export's meta is whole
            return
        with suppress(RedmarkError):  # damaged metadata is no reason to refuse a sound picture
            if made_with := generation_in(data, filename).made_with:
                self.made_with[reference] = made_with

    def from_bytes(self, data: bytes, filename: str) -> StoredImage:
        sha256 = hashlib.sha256(data).hexdigest()
        images = tables.images.c
        with self.workspace.read() as connection:
            row = connection.execute(
                select(images.name, images.width, images.height).where(images.source_sha256 == sha256)
            ).first()
        if row and self.workspace.images.holds(row.name):
            return StoredImage(*row)
        if row and row.name.startswith(sha256):
            self.workspace.images.put_back(row.name, data)
            return StoredImage(*row)
        stored = self.workspace.images.add_file(data, filename, sha256)
        self._new[sha256] = stored
        return stored

    def embed(self, data: bytes, filename: str) -> str:
        """A reference for a picture that is inside the source file."""
        stored = self.from_bytes(data, filename)
        self._seen[stored.name] = stored
        self.made_with.pop(stored.name, None)  # another file with the same pixels may have come before
        self._note_making(stored.name, data, filename)
        return stored.name

    def adopt(self, name: str, size: Size) -> str:
        """A reference for a picture that is already in the store."""
        self._seen[name] = StoredImage(name, *size)
        return name

    def references_of(self, item_id: str, prompt: str) -> list[str]:
        """The paths of the references of a stored item, if it has this id and prompt."""
        item = tables.items.c
        with self.workspace.read() as connection:
            names = connection.scalar(select(item.references).where(item.id == item_id, item.prompt == prompt))
        return [str(self.workspace.images.path(name)) for name in names or []]

    def prefetch(self, references: Iterable[str], described: Collection[str] = ()) -> dict[str, str]:
        """Store these on several threads. Returns the cause for each that cannot be."""
        self._described = described

        def attempt(reference: str) -> str | None:
            try:
                self[reference]
            except RedmarkError as error:
                return str(error)
            return None

        unseen = [reference for reference in dict.fromkeys(references) if reference not in self._seen]
        with ThreadPoolExecutor(4) as pool:
            causes = zip(unseen, pool.map(attempt, unseen), strict=True)
            return {reference: cause for reference, cause in causes if cause}

    def commit(self, connection: Connection) -> None:
        """Record the newly stored files by their hashes, so that no later import decodes them again."""
        if self._new:
            source = tables.images.c.source_sha256
            known = set(connection.scalars(select(source).where(source.in_(self._new))))
            rows = [
                image._asdict() | {"source_sha256": sha256}
                for sha256, image in self._new.items()
                if sha256 not in known
            ]
            if rows:
                connection.execute(insert(tables.images), rows)
            self._new.clear()
        if len(self._seen) > _REMEMBERED_FILES:
            self._seen.clear()
            self.made_with.clear()


class UnstoredImageFiles(ImageFiles):
    """Lets rows be read without a workspace, by storing nothing."""

    def __init__(self) -> None:
        pass

    def __getitem__(self, reference: str) -> StoredImage:
        return StoredImage(reference, 1, 1)

    def embed(self, data: bytes, filename: str) -> str:
        return filename

    def references_of(self, item_id: str, prompt: str) -> list[str]:
        return []
