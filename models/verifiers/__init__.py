"""Verifiers turn a batch of queries into verdicts."""

from redmark.models.progress import Progress
from redmark.models.verifiers.base import Verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm import load_chat
from redmark.models.vlm.checkpoints import read_checkpoint


def load_verifier(spec: str, options: VerifierOptions | None = None, progress: Progress | None = None) -> Verifier:
    """`spec` is `checklist`, or any VLM that `load_chat` takes."""
    options = options or VerifierOptions()
    progress = progress or Progress()
    if spec == "checklist":
        progress.update("Loading the checklist")
        from redmark.models.verifiers.checklist import Checklist

        return Checklist(options, progress)

    from redmark.models.verifiers.m1 import VlmVerifier

    checkpoint = read_checkpoint(spec)
    dialect = options.dialect_for(checkpoint)  # an unknown family is refused before any weights are fetched
    chat = load_chat(spec, progress, options.concurrency, options.timeout)
    return VlmVerifier(chat, checkpoint, dialect, options)
