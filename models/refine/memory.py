"""A loop's images, for a caller that wants nothing written to disk."""

from PIL import Image

from redmark.models.pictures import Picture
from redmark.models.verdict import Size


class ImagesInMemory:
    def __init__(self) -> None:
        self._pictures: dict[str, Picture] = {}

    def add(self, image: Image.Image) -> str:
        picture = Picture.of(image.copy())
        self._pictures[picture.key] = picture
        return picture.key

    def load(self, name: str) -> Image.Image:
        return self._pictures[name].load().copy()

    def picture(self, name: str, size: Size | None = None) -> Picture:
        return self._pictures[name]
