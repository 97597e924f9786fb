"""Verifiers turn a batch of queries into verdicts."""

from typing import TYPE_CHECKING

from redmark.models.progress import Progress
from redmark.models.verifiers.base import Verifier, VerifierOptions

if TYPE_CHECKING:
    from redmark.models.vlm.chat import Chat

SMALL_VLM = "HuggingFaceTB/SmolVLM-500M-Instruct"  # the best that a CPU runs in seconds


def load_chat(spec: str, options: VerifierOptions, progress: Progress) -> "Chat":
    """`spec` is a Hub id, a local folder or `openai:MODEL`."""
    from redmark.models.vlm.checkpoints import ENDPOINT_PREFIX, read_checkpoint

    if spec.startswith(ENDPOINT_PREFIX):
        from redmark.models.vlm.endpoint import EndpointChat

        return EndpointChat(spec.removeprefix(ENDPOINT_PREFIX), options)

    progress.update(f"Loading {spec}")
    from redmark.models.vlm.local import load_local

    return load_local(read_checkpoint(spec))


def load_verifier(spec: str, options: VerifierOptions | None = None, progress: Progress | None = None) -> Verifier:
    """`spec` is `checklist`, or any VLM that `load_chat` takes."""
    options, progress = options or VerifierOptions(), progress or Progress()
    if spec == "checklist":
        progress.update("Loading the checklist")
        from redmark.models.verifiers.checklist import Checklist

        return Checklist(options, progress)

    from redmark.models.verifiers.m1 import VlmVerifier
    from redmark.models.vlm.checkpoints import read_checkpoint

    checkpoint = read_checkpoint(spec)
    dialect = checkpoint.dialect(options)  # an unknown family is refused before any weights are fetched
    return VlmVerifier(load_chat(spec, options, progress), checkpoint, dialect, options)
