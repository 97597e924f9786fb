"""Talking to a vision-language model, on this machine or on a server."""

from redmark.models import hardware
from redmark.models.progress import Progress
from redmark.models.vlm.chat import Chat
from redmark.models.vlm.checkpoints import ENDPOINT_PREFIX, Checkpoint

SMALL_VLM = "HuggingFaceTB/SmolVLM-500M-Instruct"  # the best that a CPU runs in seconds
DEFAULT_MAX_PIXELS = 1024 * 1024
DEFAULT_CONCURRENCY = 16
DEFAULT_TIMEOUT = 120.0  # seconds


def load_chat(
    checkpoint: Checkpoint,
    progress: Progress,
    concurrency: int = DEFAULT_CONCURRENCY,
    timeout: float = DEFAULT_TIMEOUT,
    *,
    in_bulk: bool = False,
) -> Chat:
    """`concurrency` and `timeout` are for a server. `in_bulk` is for a local model that mostly reads."""
    if checkpoint.spec.startswith(ENDPOINT_PREFIX):
        from redmark.models.vlm.endpoint import EndpointChat

        return EndpointChat(checkpoint.spec.removeprefix(ENDPOINT_PREFIX), concurrency, timeout)

    progress.start_loading(checkpoint.spec)
    from redmark.models.vlm.local import load_local

    return load_local(checkpoint, hardware.fast_dtype() if in_bulk else hardware.dtype())
