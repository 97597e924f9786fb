"""The image files that an import names."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlalchemy import Connection, insert, select

from redmark.models.errors import RedmarkError
from redmark.models.images import read_bytes
from redmark.models.verdict import Size
from redmark.storage import tables
from redmark.storage.image_store import StoredImage
from redmark.storage.workspace import Workspace

_REMEMBERED_FILES = 20_000


class ImageFiles:
    """Stores each file, reading it once. A reference is a file's path, or what `embed` or `adopt` returned."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._seen: dict[str, StoredImage] = {}
        self._new: dict[str, StoredImage] = {}  # by the file's hash, until the next commit

    def __getitem__(self, reference: str) -> StoredImage:
        stored = self._seen.get(reference)
        if stored is None:
            path = Path(reference)
            stored = self.from_bytes(read_bytes(path), path.name)
            self._seen[reference] = stored
        return stored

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
        return stored.name

    def adopt(self, name: str, size: Size) -> str:
        """A reference for a picture that is already in the store."""
        self._seen[name] = StoredImage(name, *size)
        return name

    def prefetch(self, references: Iterable[str]) -> dict[str, str]:
        """Store these on several threads. Returns the cause for each that cannot be."""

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
