"""Whatever a script calls an image, as a Picture. Where it has two readings, it is refused."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from redmark.models.errors import RedmarkError, describe
from redmark.models.images import MAX_PIXELS, upright
from redmark.models.pictures import Picture

if TYPE_CHECKING:
    from torch import Tensor

AnyImage: TypeAlias = "str | os.PathLike[str] | Image.Image | NDArray[Any] | Tensor"
_CHANNELS = (1, 3, 4)  # grey, RGB, RGBA
_OVERSHOOT = 0.02  # a decoder's output can stray this far from 0 to 1


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    return bool(torch and isinstance(value, torch.Tensor))


def is_one_image(value: object) -> bool:
    """As opposed to a list or a batch of them."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":  # of paths
        return False
    if isinstance(value, np.ndarray) or _is_tensor(value):
        return len(getattr(value, "shape", ())) < 4
    return isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable)


def picture_from(image: AnyImage) -> Picture:
    """A copy, so the caller is free to change or overwrite theirs."""
    if isinstance(image, str | os.PathLike):
        path = Path(image).expanduser()
        if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long, as a prompt is
            raise RedmarkError(f"There is no image file {image}. The image comes first, and then its prompt.")
        return Picture.from_file(path)
    if isinstance(image, Image.Image) and image.mode == "F":
        image = np.asarray(image)
    if isinstance(image, np.ndarray):
        image = _from_array(image, channels_first=False)
    elif _is_tensor(image):
        image = _from_tensor(image)
    if not isinstance(image, Image.Image):
        raise RedmarkError(f"An image is a path, a PIL image, an array or a tensor, not a {type(image).__name__}.")
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise RedmarkError(f"An image has 1 to {MAX_PIXELS:,} pixels, and this one is {image.width}×{image.height}.")
    try:
        return Picture.of(upright(image))
    except (OSError, ValueError, AssertionError) as error:  # PIL reads a file only now
        raise RedmarkError(f"The image is damaged, or its file has been closed: {describe(error)}.") from error


def _from_tensor(tensor: Any) -> Image.Image:
    values = tensor.detach().cpu()
    return _from_array((values.float() if values.is_floating_point() else values).numpy(), channels_first=True)


def _from_array(array: NDArray[Any], *, channels_first: bool) -> Image.Image:
    """`channels_first` is the library's habit, which settles a shape that could be either."""
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and len(array) in _CHANNELS and (channels_first or array.shape[2] not in _CHANNELS):
        if len(array) == 4 and array.dtype.kind == "f":
            raise RedmarkError(f"Floats of shape {shape} look like latents: decode them, or give three channels.")
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in _CHANNELS or not array.size:
        raise RedmarkError(f"An image is (height, width, 3) or (3, height, width), and this one is {shape}.")
    pixels = _as_bytes(array)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    if array.dtype == np.uint8:
        return array
    expected = "An image is uint8, or floats from 0 to 1"
    if array.dtype.kind != "f":
        raise RedmarkError(f"{expected}, and this one is {array.dtype}.")
    low, high = array.min(), array.max()
    if not (low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT):  # also true for NaN
        raise RedmarkError(f"{expected}, and this one runs from {low:.3g} to {high:.3g}: rescale or clamp it first.")
    return np.asarray(np.round(array.astype(np.float32).clip(0, 1) * 255), np.uint8)
