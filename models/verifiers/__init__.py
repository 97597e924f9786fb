"""Verifiers turn a batch of queries into verdicts."""

from models.progress import Progress
from models.verifiers.base import Verifier, VerifierOptions

ENDPOINT_PREFIX = "openai:"


def load_verifier(spec: str, options: VerifierOptions | None = None, progress: Progress | None = None) -> Verifier:
    """`spec` is a Hub id, a local folder, `openai:MODEL` or `checklist`."""
    options, progress = options or VerifierOptions(), progress or Progress()
    if spec == "checklist":
        from models.verifiers.checklist.verifier import Checklist

        return Checklist(options, progress)

    from models.verifiers.vlm import VlmVerifier

    return VlmVerifier.load(spec, options, progress)
