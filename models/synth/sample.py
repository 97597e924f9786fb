"""What every source of synthetic data gives."""

from typing import NamedTuple

from PIL import Image

from redmark.models.verdict import Region


class Sample(NamedTuple):
    image: Image.Image | None  # None for the source's own, unchanged
    prompt: str
    error: Region | None = None  # None where the image matches
    explanation: str = ""  # what a model that thinks is taught to think
