"""Images on disk, once each, named by the hash of their bytes."""

import hashlib
import io
import os
import re
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import uuid4

from PIL import Image

from redmark.models.errors import RedmarkError
from redmark.models.image_metadata import without_metadata
from redmark.models.images import (
    BROWSER_FORMATS,
    MAX_PIXELS,
    is_plain,
    load_image,
    opened,
    png_bytes,
    read_bytes,
    upright,
)
from redmark.models.pictures import Picture
from redmark.models.verdict import Size

_THUMBNAIL_SIDE = 360  # pixels
_NAME = re.compile(r"[0-9a-f]{64}\.(png|jpg|webp)")
_LONGEST_WRITE_SECONDS = 600


def is_stored_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


class BadImage(RedmarkError):
    def __init__(self, name: str, fault: Literal["missing", "damaged"]) -> None:
        super().__init__(f"The image {name} is {fault}: run redmark check.")
        self.name = name
        self.fault = fault


class StoredImage(NamedTuple):
    name: str
    width: int
    height: int

    @property
    def size(self) -> Size:
        return self.width, self.height


class ImageStore:
    """Every stored file is plain (see `is_plain`), so the browser, the models and exports all read it as it is."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.max_pixels = MAX_PIXELS

    def path(self, name: str) -> Path:
        if not is_stored_name(name):
            raise RedmarkError("That is not the name of a stored image.")
        return self.folder / name[:2] / name

    def load(self, name: str) -> Image.Image:
        return load_image(self.path(name))

    def picture(self, name: str, size: Size | None = None) -> Picture:
        """For a model. If the file is missing, that shows on loading, where this one item fails alone."""
        path = self.path(name)
        if size is None:
            with suppress(OSError), Image.open(path) as image:
                size = image.size
        return Picture(name, size or (1, 1), path, name)

    def add(self, image: Image.Image) -> str:
        data = png_bytes(image)
        return self._write(data, f"{hashlib.sha256(data).hexdigest()}.png")

    def add_file(self, data: bytes, filename: str, sha256: str | None = None) -> StoredImage:
        """A plain file is kept as it is, without its metadata; any other becomes a PNG of the upright picture.

        `sha256` is that of `data`, where the caller has it.
        """
        with opened(data, filename, self.max_pixels) as image:
            size = image.size
            if not is_plain(image):
                with closing(upright(image)) as picture:  # its memory is free before the next thread's turn
                    return StoredImage(self.add(picture), *picture.size)
            bare = without_metadata(data)
            if self._is_copy_of(filename, bare):
                return StoredImage(filename, *size)
            # Find a cut or damaged file now, at a fraction of a full decode's cost.
            if image.format == "PNG":
                image.verify()
            else:
                image.draft("L", (1, 1))
                image.load()
        if not sha256 or bare != data:
            sha256 = hashlib.sha256(bare).hexdigest()
        return StoredImage(self._write(bare, f"{sha256}.{BROWSER_FORMATS[str(image.format)]}"), *size)

    def _is_copy_of(self, name: str, bare: bytes) -> bool:
        """A file that was stored with its metadata is exported without, so its name is not the copy's hash."""
        return is_stored_name(name) and self.holds(name) and self.bare(name) == bare

    def put_back(self, name: str, data: bytes) -> None:
        """Mend a missing file, with the bytes that its name is the hash of."""
        self._write(data, name)

    def add_path(self, path: Path) -> StoredImage:
        return self.add_file(read_bytes(path), path.name)

    def holds(self, name: str, size: int | None = None) -> bool:
        path = self.path(name)
        return path.is_file() and size in (None, path.stat().st_size)

    def bare(self, name: str) -> bytes:
        """The file as it may leave the workspace. Release 0.1.0 stored files with their metadata."""
        return without_metadata(self.path(name).read_bytes())

    def checked(self, name: str) -> bytes:
        """The stored bytes. Raises BadImage unless they are those that the name is the hash of."""
        try:
            data = self.path(name).read_bytes()
        except FileNotFoundError:
            raise BadImage(name, "missing") from None
        if not name.startswith(hashlib.sha256(data).hexdigest()):
            raise BadImage(name, "damaged")
        return data

    def thumbnail(self, name: str) -> bytes:
        """A small JPEG, made on first use. Its folder can be deleted at any time."""
        source = self.path(name)
        path = self._thumbnail_path(name)
        if not path.exists():
            with opened(read_bytes(source), name) as image:
                image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
                image.save(buffer := io.BytesIO(), "JPEG", quality=80)
            _write_whole(path, buffer.getvalue())
            if not source.exists():  # it was deleted meanwhile
                self.remove(name)
        return without_metadata(path.read_bytes())  # Pillow carries a JPEG's comment over

    def _thumbnail_path(self, name: str) -> Path:
        return self.folder.with_name("thumbnails") / name[:2] / f"{self.path(name).stem}.jpg"

    def remove(self, name: str) -> None:
        for path in (self._thumbnail_path(name), self.path(name).with_suffix(".damaged"), self.path(name)):
            path.unlink(missing_ok=True)

    def clear_abandoned(self) -> None:
        """Remove the half-written files of killed processes."""
        for staged in self.folder.glob("*/*.part"):
            with suppress(FileNotFoundError):  # it has just been finished
                if time.time() - staged.stat().st_mtime > _LONGEST_WRITE_SECONDS:
                    staged.unlink()

    def _write(self, data: bytes, name: str) -> str:
        if not (self.holds(name, len(data)) and self.path(name).read_bytes() == data):  # or it is damaged
            _write_whole(self.path(name), data)
        return name


def _write_whole(path: Path, data: bytes) -> None:
    """The file is complete and on disk before it has its name, and so before any row names it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f"{uuid4().hex}.part")
    try:
        with staged.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
