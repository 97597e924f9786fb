"""What every generator takes and gives. Cropping, scaling and pasting are done for it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from redmark.models.errors import RedmarkError
from redmark.models.generators.instructions import instruction
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.targets import EditTarget
from redmark.models.verdict import Region, Size


def cannot_draw(name: str) -> RedmarkError:
    return RedmarkError(f"{name} cannot draw an image from a prompt alone: start from an image.")


class PaintRequest(NamedTuple):
    crop: Image.Image
    mask: Image.Image  # mode L: white is to be painted
    text: str
    errors: Sequence[EditTarget]  # in the crop's pixels; none for an edit of the whole image
    seed: int


class Aim(NamedTuple):
    targets: list[EditTarget]
    refusals: list[str]  # why it leaves each of the other errors alone


class Generator(ABC):
    name: str
    is_remote = False  # its calls need no turn on this machine's model thread
    whole_image_refusal = ""  # why it cannot edit a whole image, if it cannot
    context = 0.22  # how much it sees on each side of a region, as a share of the region's longer side

    @abstractmethod
    def paint(self, request: PaintRequest, progress: Progress) -> Image.Image:
        """The crop, repaired. It may come back at any size, and changed outside the mask."""

    def working_size(self, size: Size) -> Size:
        return size

    def wording(self, errors: Sequence[EditTarget], size: Size, prompt: str, explanation: str) -> str:
        """The text for these errors, which are in the pixels of a crop of this size."""
        return instruction(errors, size, prompt, explanation)

    def aim(self, errors: Sequence[Region], picture: Picture, prompt: str, attempt: int) -> Aim:
        """Where it will paint. `attempt` counts the rounds in a row that found nothing better."""
        return Aim([EditTarget.of(error) for error in errors], [])

    def create(self, prompt: str, seed: int, progress: Progress) -> Image.Image:
        raise cannot_draw(self.name)
