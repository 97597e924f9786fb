"""With a frozen vision tower, each picture's features are computed once, not once an epoch and rollout."""

import functools
import hashlib
import inspect
from typing import Any

import psutil
import torch

from redmark.models.vlm.vision import VisionCache, joined


def cache_features(model: Any) -> None:
    """Pictures are recognised by their pixels, so the trainer above needs to know nothing of this."""
    # A quarter of the free memory, shared among the processes, of which there is one a GPU.
    processes = max(torch.cuda.device_count(), 1)
    cache = VisionCache(model, budget=psutil.virtual_memory().available // (4 * processes), on_host=True)
    if not cache.usable:
        return
    encode = model.base_model.get_image_features

    @functools.wraps(encode)
    def cached(*arguments: Any, **options: Any) -> Any:
        given = inspect.signature(encode).bind(*arguments, **options).arguments
        tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
        with torch.no_grad():
            found = [cache.features(_digest(part["pixel_values"]), part) for part in _one_by_one(tensors)]
        if None in found:
            return encode(*arguments, **options)
        return joined([features.to(tensors["pixel_values"].device) for features in found if features])

    model.base_model.get_image_features = cached


def _one_by_one(tensors: dict[str, torch.Tensor]) -> list[dict[str, torch.Tensor]]:
    """A batch as one set of inputs for each entry of its first axis."""
    chunk_sizes = {}
    if "image_grid_thw" in tensors:  # Qwen's pixels have no axis of pictures: all their patches are in one sequence
        chunk_sizes["pixel_values"] = tensors["image_grid_thw"].prod(-1).tolist()
    split = {name: torch.split(value, chunk_sizes.get(name, 1)) for name, value in tensors.items()}
    return [dict(zip(split, parts, strict=True)) for parts in zip(*split.values(), strict=True)]


def _digest(pixels: torch.Tensor) -> bytes:
    return hashlib.sha256(pixels.contiguous().view(torch.uint8).cpu().numpy().data).digest()
