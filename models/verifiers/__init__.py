"""Verifiers turn a batch of queries into verdicts."""

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.verifiers.base import Verifier
from redmark.models.verifiers.m1 import VlmVerifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm import SMALL_VLM, load_chat
from redmark.models.vlm.checkpoints import read_checkpoint
from redmark.models.vlm.conventions import family_convention

CHECKLIST = "checklist"


def load_verifier(spec: str, options: VerifierOptions | None = None, progress: Progress | None = None) -> Verifier:
    """`spec` is a Hub id, a local folder, `openai:MODEL` or `checklist`, which is the claims method for a CPU."""
    options = options or VerifierOptions()
    progress = progress or Progress()
    if spec == CHECKLIST and options.method == "m1":
        raise RedmarkError("The checklist has only the claims method. For m1, choose a VLM as the verifier.")
    if spec == CHECKLIST or options.method == "claims":
        return _load_checklist(spec, options, progress)
    if options.write_claims:
        raise RedmarkError("--write-claims is for --method claims.")
    checkpoint = read_checkpoint(spec)
    dialect = options.dialect_for(checkpoint)  # an unknown family is refused before any weights are fetched
    chat = load_chat(checkpoint, progress, options.concurrency, options.timeout)
    return VlmVerifier(chat, checkpoint, dialect, options)


def _load_checklist(spec: str, options: VerifierOptions, progress: Progress) -> Verifier:
    progress.update("Loading the checklist")
    from redmark.models.claims.detector import DEFAULT_DETECTOR
    from redmark.models.verifiers.checklist import Checklist

    vlm = SMALL_VLM if spec == CHECKLIST else spec
    checkpoint = read_checkpoint(vlm)
    chat = load_chat(checkpoint, progress, options.concurrency, options.timeout, in_bulk=True)
    # The small VLM cannot draw boxes, and one of an unknown family cannot be understood when it does.
    draws_boxes = vlm != SMALL_VLM and (
        options.over(checkpoint.card).convention or family_convention(checkpoint.family)
    )
    ground = VlmVerifier(chat, checkpoint, options.dialect_for(checkpoint), options).ground if draws_boxes else None
    progress.start_loading(options.detector or DEFAULT_DETECTOR)
    return Checklist(CHECKLIST if spec == CHECKLIST else checkpoint.spec, chat, checkpoint, options, ground)
