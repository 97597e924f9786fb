"""Which image is the better one, and when the loop should stop."""

import math
from typing import NamedTuple

from redmark.models.refine.trace import Step, Trace
from redmark.models.verdict import Claim, Judgement, Verdict

STALL_ROUNDS = 3
_NOISE = 0.05  # a smaller change in p_false means nothing
_HEADWAY = 1.5  # times the chance that a failing claim holds


class ClaimChanges(NamedTuple):
    """What became of the claims."""

    mended: list[Claim]
    broken: list[Claim]  # they held, and now fail or can no longer be checked
    is_nearer: bool  # a claim that still fails has fewer boxes, or has become likelier


def change_in_claims(new: Judgement, old: Judgement) -> ClaimChanges | None:
    """None unless both went through the same claims."""
    if not old.claims or list(map(_subject, new.claims)) != list(map(_subject, old.claims)):
        return None
    pairs = list(zip(old.claims, new.claims, strict=True))

    def is_nearer(before: Claim, after: Claim) -> bool:
        was = [region.action for region in old.boxes if region.span == before.span]
        now = [region.action for region in new.boxes if region.span == before.span]
        if was and set(now) - set(was):  # too few have become too many
            return False
        return 0 < len(now) < len(was) or (after.holds or 0) > _HEADWAY * (before.holds or 0)

    return ClaimChanges(
        mended=[before for before, after in pairs if before.fails and after.holds is not None and not after.fails],
        broken=[before for before, after in pairs if _holds(before) and not _holds(after)],
        is_nearer=any(is_nearer(before, after) for before, after in pairs if before.fails and after.fails),
    )


def _subject(claim: Claim) -> Claim:
    return claim.model_copy(update={"holds": None})


def _holds(claim: Claim) -> bool:
    return claim.holds is not None and claim.holds > 0.5  # exactly a half is a dispute


def compare(new: Judgement | None, old: Judgement | None) -> int:
    """1 if the new one rates its image better, -1 if worse, 0 if there is no telling them apart.

    Better is to mend a claim and break none.
    """
    if new and old and (change := change_in_claims(new, old)):
        return -1 if change.broken else int(bool(change.mended))
    if new is None or old is None or new.answer is not False or old.answer is not False:
        return _sign(_rank(new), _rank(old))
    return _compare_failures(new, old)


def _compare_failures(new: Judgement, old: Judgement) -> int:
    """With no claims, boxes stand in for them. Fewer count for nothing if one of those is a new error."""
    has_new_error = any(
        not any(before.label == after.label and before.bbox.overlap(after.bbox) for before in old.boxes)
        for after in new.boxes
    )
    fewer_errors = _sign(_error_count(old), _error_count(new))
    if has_new_error and old.boxes:
        fewer_errors = min(fewer_errors, 0)
    new_p_false = new.p_false if isinstance(new, Verdict) else None
    old_p_false = old.p_false if isinstance(old, Verdict) else None
    if new_p_false is None or old_p_false is None or abs(new_p_false - old_p_false) <= _NOISE:
        return fewer_errors
    if new_p_false > old_p_false:
        return -1
    return 1 if fewer_errors >= 0 else 0


def _rank(judgement: Judgement | None) -> int:
    """A pass beats a failure, which beats no answer."""
    if judgement is None or judgement.answer is None:
        return 0
    return 2 if judgement.answer else 1


def _error_count(judgement: Judgement) -> float:
    return len(judgement.boxes) or math.inf  # no box: all of it is wrong


def _sign(left: float, right: float) -> int:
    return (left > right) - (left < right)


def keep_or_roll_back(trace: Trace) -> bool:
    """Keeps the round's best candidate, unless there is an objection. True if the loop has seen it before."""
    candidates = trace.pending
    if not candidates:
        return False
    source = trace.steps[trace.current]
    winner = max(candidates, key=lambda step: _merit(trace, step, source))
    is_repeat = any(step.image == winner.image and step.outcome != "pending" for step in trace.steps)
    for step in candidates:
        step.outcome = "outvoted"
    trace.fruitless += 1
    winner.note = _objection(trace, winner, source)
    if winner.note and _defies_the_verifier(winner, source):
        _keep(trace, winner)
        trace.end("unsure", f"Your edit is made, and the loop stops here, since it would undo it. {winner.note}")
    elif winner.note:
        winner.outcome = "rolled_back"
    else:
        _keep(trace, winner)
    return is_repeat


def _defies_the_verifier(step: Step, source: Step) -> bool:
    """A person at the loop boxed this edit, and it makes the verifier fail something that it had passed."""
    if not (source.correction and source.correction.boxes and step.verdict and source.verdict) or source.is_annotated:
        return False
    change = change_in_claims(step.verdict, source.verdict)
    return bool(change.broken) if change else bool(source.verdict.answer and step.verdict.answer is False)


def _merit(trace: Trace, step: Step, source: Step) -> tuple[float, ...]:
    verdict = step.verdict
    assert verdict
    change = change_in_claims(verdict, source.verdict) if source.verdict else None
    gain = len(change.mended) if change else compare(verdict, source.verdict)
    return not _objection(trace, step, source), _rank(verdict), gain, verdict.score or 0, -len(verdict.boxes)


def _objection(trace: Trace, step: Step, source: Step) -> str:
    """Where a person asked for the edit, it need only do no harm: the verifier may be blind to their error."""
    if step.verdict is None or source.verdict is None:
        return ""
    change = change_in_claims(step.verdict, source.verdict)
    if change and change.broken:
        words = [trace.prompt[slice(*claim.span)] if claim.span else claim.text for claim in change.broken]
        return f"It breaks what held before: {', '.join(dict.fromkeys(words))}."
    if compare(step.verdict, source.verdict) < 0:
        return "The verifier rates it worse than the image before."
    if change and not (change.mended or change.is_nearer or source.is_rejected):
        return "It mends no claim."
    return ""


def _keep(trace: Trace, winner: Step) -> None:
    best = trace.steps[trace.best]
    source = trace.steps[trace.current]
    gain = compare(winner.verdict, best.verdict)
    # Where the person gave only a verdict, the boxes were the verifier's, and so is the say on whether they are mended.
    was_asked_for = bool(source.correction and (source.correction.boxes or not any(e.errors for e in winner.edits)))
    winner.outcome = "kept"
    trace.current = next(index for index, step in enumerate(trace.steps) if step is winner)
    if gain > 0 or (was_asked_for and (gain == 0 or best.is_rejected)):
        winner.improved = True
        trace.fruitless = 0
        if not (trace.is_chosen or best.is_accepted):
            trace.best = trace.current


def count_failed_round(trace: Trace) -> None:
    """For a round in which the generator gave no candidate."""
    trace.fruitless += 1
    cause = f"{trace.steps[-1].note.rstrip('.')}. The image stays as it was."
    trace.message = f"{cause} {trace.message}" if end_if_finished(trace) else cause


def end_if_finished(trace: Trace, *, is_repeat: bool = False) -> bool:
    judgement = trace.steps[trace.current].judgement
    if trace.ending:
        return True
    if judgement is None or judgement.answer is None:
        reason = judgement.explanation if judgement else ""
        more = "more " if trace.current else ""
        trace.end("no_answer", f"The verifier gave no answer, so nothing {more}was edited. {reason}".strip())
    elif judgement.answer:
        trace.end("passed", _whose_pass(trace))
    elif trace.spent >= trace.settings.rounds:
        trace.end("budget", f"Stopped at the budget of {trace.settings.rounds} rounds.{_hint(trace)}")
    elif trace.fruitless >= STALL_ROUNDS:
        trace.end("stall", f"Stopped: {STALL_ROUNDS} rounds in a row found no better image.{_hint(trace)}")
    elif is_repeat:
        trace.end("cycle", "Stopped: this round gave an image that the loop had already seen.")
    return trace.stage == "done"


def _hint(trace: Trace) -> str:
    step = trace.steps[trace.current]
    is_half_way = step.outcome == "kept" and not step.improved
    if is_half_way:
        return f" Round {step.round} is not the result, though it may be nearer."
    last = trace.steps[-1]
    return f" The last was rolled back. {last.note}" if last.outcome == "rolled_back" else ""


def _whose_pass(trace: Trace) -> str:
    step, *earlier = trace.lineage
    if step.is_accepted:
        return "This image is annotated as matching." if step.is_annotated else "You accepted this image."
    if trace.best != trace.current:
        whose = "the image that you chose" if trace.is_chosen else "an earlier image"
        return f"The verifier passes round {step.round}. The result is still {whose}."
    if earlier and earlier[0].verdict and earlier[0].verdict.answer:
        return "The edit is made. The verifier passed the image before it too, so only you can tell if it is mended."
    return "The verifier passes this image. That is its opinion, so look for yourself."
