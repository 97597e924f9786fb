"""Generators turn a crop, a mask and an instruction into a patch."""

from models.generators.base import Generator
from models.progress import Progress
from models.verifiers.checkpoints import ENDPOINT_PREFIX


def load_generator(spec: str, progress: Progress | None = None) -> Generator:
    """`spec` is a Hub id, a local folder, `openai:MODEL` or `retouch`."""
    progress = progress or Progress()
    if spec == "retouch":
        from models.generators.retouch import Retouch

        return Retouch(progress)
    if spec.startswith(ENDPOINT_PREFIX):
        from models.generators.endpoint import EndpointGenerator

        return EndpointGenerator(spec.removeprefix(ENDPOINT_PREFIX))

    from models.generators.diffusion import Diffusion

    progress.update(f"Loading {spec}")
    return Diffusion.load(spec)
