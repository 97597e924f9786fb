"""OmniVerifier-M1's repair loop: verify, crop, regenerate, paste back. It keeps the best image, not the last."""

from collections.abc import Iterator

from redmark.models.refine import planning, ranking, stages
from redmark.models.refine.tools import Tools
from redmark.models.refine.trace import Trace


def run(trace: Trace, tools: Tools) -> Iterator[None]:
    """Carries on from wherever the trace stands.

    It pauses after each stage, so that the trace can be stored and a person can step in.
    A stage that raises leaves the trace as it was.
    """
    while trace.stage != "done":
        tools.progress.check()
        match trace.stage:
            case "create":  # only for a prompt that came with no image
                stages.draw_first_image(trace, tools)
                trace.stage = "verify"

            case "verify":  # does the image match, and if not, where is it wrong?
                stages.verify(trace, tools)
                trace.stage = "crop"
                is_repeat = ranking.keep_or_roll_back(trace)
                ranking.end_if_finished(trace, is_repeat=is_repeat)

            case "crop":  # the errors that are safe to act on, a window around each, and words for the generator
                if not ranking.end_if_finished(trace) and planning.plan(trace, tools):
                    trace.stage = "regenerate"

            case "regenerate" if planning.is_outdated(trace, tools):
                trace.stage = "crop"
                continue

            case "regenerate":  # a new patch for each window
                stages.regenerate(trace, tools)
                if trace.pending:
                    trace.stage = "paste"
                else:
                    trace.stage = "crop"
                    ranking.count_failed_round(trace)

            case "paste":  # only the pixels around the errors change
                stages.paste(trace, tools)
                trace.stage = "verify"
        yield
