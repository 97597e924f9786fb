"""Where models run, and the default pair that fits there."""

import shutil
import sys
import threading
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import torch

GIB = 2**30
WORKING_GIB = 3.5  # activations and the KV cache, for one model at a time
# bf16 weights in GiB. Offloaded, klein keeps only its largest part, the text encoder, on the card.
VERIFIER_GIB = {"Qwen/Qwen3-VL-8B-Instruct": 16.4, "Qwen/Qwen3-VL-4B-Instruct": 8.3}
GPU_GENERATOR, GENERATOR_OFFLOADED_GIB = "black-forest-labs/FLUX.2-klein-4B", 7.5
_CPU_ONLY = threading.Event()


class ModelPair(NamedTuple):
    verifier: str
    generator: str


def pair_for(gpu_gib: float) -> ModelPair:
    """The largest verifier that leaves the generator room, or the CPU pair."""
    if not gpu_gib:
        return ModelPair("checklist", "retouch")
    fitting = [name for name, size in VERIFIER_GIB.items() if size + GENERATOR_OFFLOADED_GIB + WORKING_GIB <= gpu_gib]
    return ModelPair(fitting[0] if fitting else list(VERIFIER_GIB)[-1], GPU_GENERATOR)


@cache
def default_pair() -> ModelPair:
    if sys.platform == "linux" and not any(map(shutil.which, ("nvidia-smi", "rocm-smi", "amd-smi"))):
        return pair_for(0)  # known without the seconds that importing torch takes

    import torch

    if device() == "cuda":
        return pair_for(gpu_gib())
    # Apple's memory is shared, so offloading frees nothing, and both models must fit whole.
    shared = torch.mps.recommended_max_memory() / GIB if device() == "mps" else 0
    return pair_for(shared - GENERATOR_OFFLOADED_GIB if shared >= 27 else 0)


def gpu_gib() -> float:
    import torch

    return float(torch.cuda.get_device_properties(0).total_memory / GIB)


def keep_to_cpu() -> None:
    """Models that load from now on stay on the CPU, though torch reports a GPU."""
    _CPU_ONLY.set()


def device() -> str:
    import torch

    if _CPU_ONLY.is_set():
        return "cpu"
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def dtype() -> "torch.dtype":
    import torch

    if device() == "cpu":
        return torch.float32
    return torch.float16 if device() == "cuda" and not torch.cuda.is_bf16_supported() else torch.bfloat16


def has_bf16_cpu() -> bool:
    """Models run on a CPU that multiplies large matrices over twice as fast in bf16. Any other is far slower in it."""
    import torch

    return device() == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fast_products() -> "torch.autocast":
    """Inside it, an fp32 model multiplies in bf16 where that is fast."""
    import torch

    return torch.autocast(device(), torch.bfloat16, enabled=fast_dtype() == torch.bfloat16)


def fast_dtype() -> "torch.dtype":
    import torch

    return torch.bfloat16 if has_bf16_cpu() else dtype()
