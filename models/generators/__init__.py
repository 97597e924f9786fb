"""Generators turn a crop, a mask and an instruction into a patch."""

from redmark.models.generators.base import Generator
from redmark.models.progress import Progress
from redmark.models.verdict import Region
from redmark.models.vlm.checkpoints import ENDPOINT_PREFIX

RETOUCH = "retouch"


def can_draw(spec: str) -> bool:
    return spec != RETOUCH


def can_mend(spec: str, errors: list[Region], prompt: str) -> bool:
    """As far as their words tell, with no model loaded."""
    if can_draw(spec):
        return True
    from redmark.models.generators.retouch.wishes import Refusal, wish_of

    try:
        return bool([wish_of(error, prompt) for error in errors]) and all(error.label != "missing" for error in errors)
    except Refusal:
        return False


def load_generator(spec: str, progress: Progress | None = None) -> Generator:
    """`spec` is a Hub id, a local folder, `openai:MODEL` or `retouch`."""
    progress = progress or Progress()
    if spec == RETOUCH:
        from redmark.models.generators.retouch.generator import Retouch

        return Retouch(progress)
    if spec.startswith(ENDPOINT_PREFIX):
        from redmark.models.generators.endpoint import EndpointGenerator

        return EndpointGenerator(spec.removeprefix(ENDPOINT_PREFIX))

    from redmark.models.generators.diffusion import Diffusion

    progress.start_loading(spec)
    return Diffusion.load(spec)
