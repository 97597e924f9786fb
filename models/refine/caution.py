"""When a verifier's word is not enough. A wrong deletion looks like a repair to the verifier that asked for it."""

from collections import Counter
from collections.abc import Sequence

from redmark.models.generators.instructions import removes
from redmark.models.refine.trace import Trace
from redmark.models.verdict import Box, Region, Verdict

_SURE = 0.75  # the chance that an error is real
_MOST_DELETIONS = 12  # a round
_MOST_ALIKE = 5  # boxes of one size; a VLM that is stuck repeats its last box, a step further each time
_ALIKE = 0.03  # of a side
_NEARLY_ALL = 0.9  # of the picture; a VLM that cannot place an error boxes everything


def doubt_about(error: Region, errors: Sequence[Region], trace: Trace, own_doubt: str) -> str:
    """Why this one of the current verdict's errors is left alone, or "". `own_doubt` is the verifier's."""
    verdict = trace.steps[trace.current].verdict
    assert verdict
    assert trace.size
    placed = [one.bbox for one in errors if not one.suggested]
    if (alike := _most_alike(placed)) > _MOST_ALIKE:
        return f"{alike} boxes of one size are more likely the verifier's stutter than errors"
    if not removes(error):
        return own_doubt
    if (deletions := sum(map(removes, errors))) > _MOST_DELETIONS:
        return f"{deletions} deletions at once are too many to take on trust"
    deleted_area = sum(one.bbox.area for one in errors if removes(one))
    if not verdict.claims and deleted_area > _NEARLY_ALL * Box.whole(trace.size).area:
        return "the deletion would take nearly the whole picture"
    if _is_a_remnant(error, trace):
        return ""
    certainty = _certainty(error, verdict)
    if not own_doubt and certainty is not None and certainty < _SURE:
        return f"the verifier is only {certainty:.0%} sure, and a deletion needs {_SURE:.0%}"
    return own_doubt


def _most_alike(boxes: Sequence[Box]) -> int:
    def is_like(box: Box, other: Box) -> bool:
        gaps = (abs(box.width - other.width) / box.width, abs(box.height - other.height) / box.height)
        return max(gaps) <= _ALIKE

    return max(Counter(box for box in set(boxes) for other in boxes if is_like(box, other)).values(), default=0)


def _is_a_remnant(error: Region, trace: Trace) -> bool:
    """It lies where the loop has already deleted something, so there is nothing left there to lose."""
    earlier = [target for step in trace.lineage for edit in step.edits for target in edit.errors if removes(target)]
    return any(target.bbox.overlap(error.bbox) > 0.7 * error.bbox.area for target in earlier)


def _certainty(error: Region, verdict: Verdict) -> float | None:
    """None for a server that gives no probabilities."""
    held = [claim.holds for claim in verdict.claims if claim.span == error.span and claim.holds is not None]
    return 1 - min(held) if held else verdict.p_false
