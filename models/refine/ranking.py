"""Which image is the better one, and when the loop should stop."""

import math

from redmark.models.refine.trace import Step, Trace
from redmark.models.verdict import Judgement, Verdict

STALL_ROUNDS = 3
_NOISE = 0.05  # a smaller change in p_false means nothing


def compare(new: Judgement | None, old: Judgement | None) -> int:
    """1 if the new one rates its image better, -1 if worse, 0 if there is no telling them apart."""
    if new is None or old is None or _rank(new) != _rank(old):
        return _sign(_rank(new), _rank(old))
    fewer_errors = _sign(_error_count(old), _error_count(new))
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
    """Keeps the round's best candidate, unless it rates worse than its source. True if the loop has seen it before."""
    candidates = trace.pending
    if not candidates:
        return False
    winner = _best_of(candidates)
    is_repeat = any(step.image == winner.image and step.outcome != "pending" for step in trace.steps)
    for step in candidates:
        step.outcome = "outvoted"
    trace.fruitless += 1
    # Where a person asked for the edit and the verifier never rated the source, there is nothing to be worse than.
    if compare(winner.verdict, trace.steps[trace.current].verdict) < 0:
        winner.outcome = "rolled_back"
        winner.note = "The verifier rates it worse than the image before."
    else:
        _keep(trace, winner)
    return is_repeat


def _best_of(candidates: list[Step]) -> Step:
    best = candidates[0]
    for step in candidates[1:]:
        if compare(step.verdict, best.verdict) > 0:
            best = step
    return best


def _keep(trace: Trace, winner: Step) -> None:
    gain = compare(winner.verdict, trace.steps[trace.best].judgement)
    was_corrected = trace.steps[trace.current].correction is not None
    was_asked_for = was_corrected and (trace.best == trace.current or gain == 0)
    winner.outcome = "kept"
    trace.current = next(index for index, step in enumerate(trace.steps) if step is winner)
    if was_asked_for or gain > 0:
        winner.improved = True
        trace.best = trace.current
        trace.fruitless = 0


def count_failed_round(trace: Trace) -> None:
    """For a round in which the generator gave no candidate."""
    trace.fruitless += 1
    cause = f"{trace.steps[-trace.settings.candidates].note} The image stays as it was."
    trace.message = f"{cause} {trace.message}" if end_if_finished(trace) else cause


def end_if_finished(trace: Trace, *, is_repeat: bool = False) -> bool:
    judgement = trace.steps[trace.current].judgement
    if judgement is None or judgement.answer is None:
        reason = judgement.explanation if judgement else ""
        trace.end("no_answer", f"The verifier gave no answer, so nothing was edited. {reason}".strip())
    elif judgement.answer:
        trace.end("passed", "The verifier passes this image. That is its opinion, so look for yourself.")
    elif trace.spent >= trace.settings.rounds:
        trace.end("budget", f"Stopped at the budget of {trace.settings.rounds} rounds.")
    elif trace.fruitless >= STALL_ROUNDS:
        trace.end("stall", f"Stopped: {STALL_ROUNDS} rounds in a row found no better image.")
    elif is_repeat:
        trace.end("cycle", "Stopped: this round gave an image that the loop had already seen.")
    return trace.stage == "done"
