"""Running a loop on an image."""

from redmark.models.progress import Progress
from redmark.models.refine.loop import Loop
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.storage.image_store import ImageStore


def new_loop(folder, image, verifier, generator, prompt="a cup, with no spoon", **settings):
    images = ImageStore(folder / "loop")
    trace = Trace.starting_from(
        image and images.add(image), image and image.size, prompt=prompt, settings=LoopSettings(**settings)
    )
    return Loop(trace, images, lambda: verifier, lambda: generator, Progress())


def finish(loop):
    """The best image."""
    while loop.trace.stage != "done":
        loop.advance()
    return loop.images.load(loop.trace.steps[loop.trace.best].image)
