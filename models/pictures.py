"""An image as models are handed it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from redmark.models.image_metadata import without_metadata
from redmark.models.images import MAX_PIXELS, is_plain, opened, read_bytes, upright
from redmark.models.verdict import Size


@dataclass(frozen=True)
class Picture:
    """It is decoded only where it is needed. Models cache by `key`, which always comes from the content."""

    key: str
    size: Size
    source: Path | bytes | Image.Image = field(compare=False, repr=False)  # a plain file, its bytes, or the pixels
    name: str = field(default="The image", compare=False)  # for error messages

    @classmethod
    def of(cls, image: Image.Image) -> "Picture":
        """`image` is upright RGB, and must not be changed afterwards."""
        return cls(f"{hashlib.sha256(image.tobytes()).hexdigest()}-{image.width}", image.size, image)

    @classmethod
    def from_file(cls, path: Path, max_pixels: int = MAX_PIXELS) -> "Picture":
        """The file as it is now, even if it is overwritten later."""
        data = read_bytes(path)
        with opened(data, path.name, max_pixels) as image:
            if is_plain(image):
                return cls(hashlib.sha256(data).hexdigest(), image.size, data, path.name)
            return cls.of(upright(image))

    def file_bytes(self) -> bytes | None:
        """The file without its metadata, fit to send elsewhere. None where there are only pixels."""
        if isinstance(self.source, Image.Image):
            return None
        return without_metadata(read_bytes(self.source) if isinstance(self.source, Path) else self.source)

    def load(self, size: Size | None = None) -> Image.Image:
        if isinstance(self.source, Image.Image):
            return _resized(self.source, size)
        data = read_bytes(self.source) if isinstance(self.source, Path) else self.source
        with opened(data, self.name) as encoded:
            return _resized(upright(encoded), size)


def _resized(image: Image.Image, size: Size | None) -> Image.Image:
    if size is None or size == image.size:
        return image
    return image.resize(size, Image.Resampling.BICUBIC)
