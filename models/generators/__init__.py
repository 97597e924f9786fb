"""Generators turn a crop, a mask and an instruction into a patch."""

from redmark.models.generators.base import Generator
from redmark.models.progress import Progress
from redmark.models.vlm.checkpoints import ENDPOINT_PREFIX


def load_generator(spec: str, progress: Progress | None = None) -> Generator:
    """`spec` is a Hub id, a local folder, `openai:MODEL` or `retouch`."""
    progress = progress or Progress()
    if spec == "retouch":
        from redmark.models.generators.retouch import Retouch

        return Retouch(progress)
    if spec.startswith(ENDPOINT_PREFIX):
        from redmark.models.generators.endpoint import EndpointGenerator

        return EndpointGenerator(spec.removeprefix(ENDPOINT_PREFIX))

    from redmark.models.generators.diffusion import Diffusion

    progress.start_loading(spec)
    return Diffusion.load(spec)
