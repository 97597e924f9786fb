"""An image model behind an OpenAI-compatible /images API."""

import base64
import math
from typing import Any

from PIL import Image, ImageOps

from redmark.models.errors import RedmarkError
from redmark.models.generators.base import Generator, PaintRequest
from redmark.models.images import opened, png_bytes, upright
from redmark.models.openai_client import connect, explained
from redmark.models.progress import Progress
from redmark.models.verdict import Size

_SIZES = [(1024, 1024), (1536, 1024), (1024, 1536)]  # all that OpenAI's own models take
_TIMEOUT = 300  # seconds
_RETRIES = 2  # a picture that timed out may still be paid for


class EndpointGenerator(Generator):
    is_remote = True

    def __init__(self, model: str) -> None:
        self.name = f"openai:{model}"
        self.model = model
        self.client = connect(_TIMEOUT, _RETRIES)

    def working_size(self, size: Size) -> Size:
        """The size on offer whose aspect ratio is nearest."""
        return min(_SIZES, key=lambda offered: abs(math.log(offered[0] / offered[1] * size[1] / size[0])))

    def paint(self, request: PaintRequest, progress: Progress) -> Image.Image:
        mask = Image.new("RGBA", request.mask.size)
        mask.putalpha(ImageOps.invert(request.mask))  # the API paints what is transparent
        files: dict[str, Any] = {
            "image": ("image.png", png_bytes(request.crop), "image/png"),
            "mask": ("mask.png", png_bytes(mask), "image/png"),
        }
        return self._call(self.client.images.edit, request.text, request.crop.size, progress, **files)

    def create(self, prompt: str, seed: int, progress: Progress) -> Image.Image:
        return self._call(self.client.images.generate, prompt, _SIZES[0], progress)

    def _call(self, route: Any, text: str, size: Size, progress: Progress, **files: Any) -> Image.Image:
        progress.check()
        # The gpt-image models always send the picture itself, and refuse to be asked for it.
        inline = {} if "gpt-image" in self.model else {"response_format": "b64_json"}
        with explained(self.client, self.model, progress):
            response = route(model=self.model, prompt=text, size=f"{size[0]}x{size[1]}", **files, **inline)
        progress.check()
        if not (response.data and response.data[0].b64_json):
            raise RedmarkError("The server's reply holds no image.")
        with opened(base64.b64decode(response.data[0].b64_json), "The server's reply") as image:
            return upright(image)
