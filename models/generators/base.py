"""What every generator takes and gives. Cropping, scaling and pasting are done for it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from redmark.models.errors import RedmarkError
from redmark.models.generators.instructions import instruction
from redmark.models.progress import Progress
from redmark.models.verdict import Region, Size


class PaintRequest(NamedTuple):
    crop: Image.Image
    mask: Image.Image  # mode L: white is to be painted
    text: str
    errors: Sequence[Region]  # in the crop's pixels; none for an edit of the whole image
    seed: int


class Generator(ABC):
    name: str
    context = 0.22  # how much it sees on each side of a region, as a share of the region's longer side

    @abstractmethod
    def paint(self, request: PaintRequest, progress: Progress) -> Image.Image:
        """The crop, repaired. It may come back at any size, and changed outside the mask."""

    def working_size(self, size: Size) -> Size:
        return size

    def wording(self, errors: Sequence[Region], size: Size, prompt: str, explanation: str) -> str:
        """The text for these errors, which are in the pixels of a crop of this size."""
        return instruction(errors, size, prompt, explanation)

    def refusal(self, error: Region | None) -> str | None:
        """Why it cannot repair this error, or the whole image if None."""
        return None

    def create(self, prompt: str, seed: int, progress: Progress) -> Image.Image:
        raise RedmarkError(f"{self.name} cannot draw an image from a prompt alone: start from an image.")
