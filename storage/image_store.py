"""ImageFiles on disk, once each, named by the hash of their bytes."""

import hashlib
import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from PIL import Image

from redmark.models.errors import RedmarkError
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
        if not _NAME.fullmatch(name):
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

    def add_file(self, data: bytes, filename: str, sha256: str) -> StoredImage:
        """A plain file is kept byte for byte; any other becomes a PNG of the upright picture."""
        with opened(data, filename, self.max_pixels) as image:
            if not is_plain(image):
                picture = upright(image)
                return StoredImage(self.add(picture), *picture.size)
            stored = StoredImage(f"{sha256}.{BROWSER_FORMATS[str(image.format)]}", *image.size)
            # Find a cut or damaged file now, at a fraction of a full decode's cost.
            if image.format == "PNG":
                Image.open(io.BytesIO(data)).verify()
            else:
                image.draft("L", (1, 1))
                image.load()
        self._write(data, stored.name)
        return stored

    def add_path(self, path: Path) -> StoredImage:
        data = read_bytes(path)
        return self.add_file(data, path.name, hashlib.sha256(data).hexdigest())

    def holds(self, name: str, size: int | None = None) -> bool:
        path = self.path(name)
        return path.is_file() and size in (None, path.stat().st_size)

    def thumbnail(self, name: str) -> Path:
        """A small JPEG, made on first use. Its folder can be deleted at any time."""
        source = self.path(name)
        path = self.folder.with_name("thumbnails") / name[:2] / f"{source.stem}.jpg"
        if not path.exists():
            with opened(read_bytes(source), name) as image:
                image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
                image.save(buffer := io.BytesIO(), "JPEG", quality=80)
            _write_whole(path, buffer.getvalue())
        return path

    def _write(self, data: bytes, name: str) -> str:
        if not self.holds(name, len(data)):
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
