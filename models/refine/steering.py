"""What a person says to a loop: a verdict, an instruction or a choice of image. No model's word replaces any of it."""

from collections.abc import Sequence
from typing import Literal

from redmark.models.metrics import iou
from redmark.models.refine.trace import Edit, Rewrite, Trace
from redmark.models.targets import EditTarget
from redmark.models.verdict import Box, Judgement, Region

LONGEST_INSTRUCTION = 2000  # characters
_SAME_BOX = 0.5  # IoU


def choose(trace: Trace, index: int) -> None:
    """Makes a step the result."""
    trace.finished_step(index)
    trace.best = index
    trace.is_chosen = True
    if trace.stage == "done":
        trace.message = "You chose this image as the result."


def correct(trace: Trace, index: int, correction: Judgement) -> None:
    """The loop goes on from this step, with this in place of its verdict."""
    trace.branch(index)
    step = trace.steps[index]
    before = step.judgement
    step.correction = correction
    step.is_annotated = False
    trace.stage = "crop"
    _carry_rewrites(trace, before.boxes if before else [], correction.boxes)
    if correction.answer:
        choose(trace, index)
        trace.end("passed", "You accepted this image.")
    elif index == trace.best and before and before.answer:  # it was the result because it passed
        standing = [at for at, other in enumerate(trace.steps) if other.improved and not other.is_rejected]
        accepted = [at for at, other in enumerate(trace.steps) if other.is_accepted]
        trace.best = (accepted or standing or [0])[-1]
        trace.is_chosen = bool(accepted)


def start_from_truth(trace: Trace, truth: Judgement) -> None:
    """A failing image is still verified first, so that the loop can tell whether its edits break anything."""
    first = trace.steps[0]
    first.correction = truth
    first.is_annotated = True
    if truth.answer:
        trace.end("passed", "This image is annotated as matching, so it stays as it is.")


def ruling_on(trace: Trace, error: Region) -> Region | Literal["dismissed"] | None:
    """What a person made of this error of the verifier's, in an earlier image: their own box for it, or none."""
    for step in trace.lineage:
        if not (step.verdict and step.correction and step.correction.boxes):
            continue
        for found, theirs in _paired(step.verdict.boxes, step.correction.boxes):
            if found.label == error.label and iou(found.bbox, error.bbox) > _SAME_BOX:
                is_moved = theirs and (theirs.label, theirs.action) == (found.label, found.action)
                return theirs if theirs and (is_moved or theirs.bbox.overlap(found.bbox)) else "dismissed"
    return None


def _paired(old: Sequence[Region], new: Sequence[Region]) -> list[tuple[Region, Region | None]]:
    """What became of each old box. Those that overlap pair up first, and the rest were moved or deleted."""
    left = list(new)
    partners: dict[int, Region] = {}
    for at, region in enumerate(old):
        nearest = max(left, key=lambda other: iou(other.bbox, region.bbox), default=None)
        if nearest and nearest.bbox.overlap(region.bbox):
            partners[at] = nearest
            left.remove(nearest)
    unpaired = [at for at in range(len(old)) if at not in partners]
    partners |= dict(zip(unpaired, left, strict=False))
    return [(region, partners.get(at)) for at, region in enumerate(old)]


def rewrite(trace: Trace, region: Box, text: str) -> None:
    """Gives the planned edit of this region a person's words."""
    edit = next((edit for edit in trace.plan if edit.region == region), None)
    if edit is None:
        raise ValueError("the plan has changed since that instruction was written")
    if text == edit.text:
        return
    earlier = rewrite_for(trace, edit)
    trace.rewrites = [other for other in trace.rewrites if other is not earlier]
    if text.strip():
        errors = [*(earlier.errors if earlier else []), *map(EditTarget.as_error, edit.errors)]
        trace.rewrites.append(Rewrite(errors=list(dict.fromkeys(errors)), text=text))
    edit.text = text


def rewrite_for(trace: Trace, edit: Edit) -> Rewrite | None:
    """The newest that is about one of its errors."""
    errors = list(map(EditTarget.as_error, edit.errors))
    return next((one for one in reversed(trace.rewrites) if _is_about(one, errors)), None)


def _is_about(rewrite: Rewrite, errors: Sequence[Region]) -> bool:
    if not errors or not rewrite.errors:
        return not errors and not rewrite.errors
    return any(_is_same_error(one, other) for one in rewrite.errors for other in errors)


def _is_same_error(one: Region, other: Region) -> bool:
    if one.span and other.span and one.span != other.span:
        return False
    if one.span and one.span == other.span and one.suggested and other.suggested:  # a guessed place changes freely
        return True
    return one.bbox.overlap(other.bbox) > 0.3 * min(one.bbox.area, other.bbox.area)


def note_use_of_rewrites(trace: Trace) -> None:
    for edit in trace.plan:
        if used := rewrite_for(trace, edit):
            used.was_used = True


def _carry_rewrites(trace: Trace, old: Sequence[Region], new: Sequence[Region]) -> None:
    """An instruction follows its box. One that has had its turn gives way to a box's new action or fix."""
    for one in list(trace.rewrites):
        pairs = [(before, after) for before, after in _paired(old, new) if after and _is_about(one, [before])]
        if one.was_used and any((before.action, before.fix) != (after.action, after.fix) for before, after in pairs):
            trace.rewrites.remove(one)
        elif not one.was_used and _is_about(one, old) and not (old and new):  # between boxes and the whole image
            one.errors = list(new)
        else:
            one.errors += [after for _, after in pairs if after not in one.errors]
