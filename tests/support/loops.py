"""Running a loop on an image."""

from redmark.models.progress import Progress
from redmark.models.refine.trace import LoopSettings, Trace
from redmark.models.verdict import DEFAULT_LABELS
from redmark.storage.image_store import ImageStore
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.refining import drive
from tests.support.data import noise
from tests.support.scripted import ScriptedGenerator, ScriptedHost


class Loop:
    def __init__(self, trace, images, verifier, generator):
        self.trace = trace
        self.images = images
        self.progress = Progress()
        self.use(verifier, generator)

    def use(self, verifier, generator):
        self.models = ModelChoice(ScriptedHost(verifier, generator), DEFAULT_LABELS)

    def advance(self, stages=1):
        drive(self.trace, self.images, self.models, self.progress, stages=stages)


def new_loop(folder, image, verifier, generator, prompt="a cup, with no spoon", **settings):
    images = ImageStore(folder / "loop")
    trace = Trace.starting_from(
        image and images.add(image), image and image.size, prompt=prompt, settings=LoopSettings(**settings)
    )
    return Loop(trace, images, verifier, generator)


def seeded_noise():
    return ScriptedGenerator(lambda job, progress: noise(job.crop.size, job.seed + 1))


def outcomes(loop):
    return [step.outcome for step in loop.trace.steps[1:]]


def finish(loop):
    """The best image."""
    loop.advance(stages=None)
    return loop.images.load(loop.trace.steps[loop.trace.best].image)
