"""The crop stage: which errors to act on, a window around each, and words for the generator."""

from functools import partial

from redmark.models.generators.base import Generator
from redmark.models.refine import caution, regions, steering
from redmark.models.refine.tools import Tools, query_for_step
from redmark.models.refine.trace import Edit, Ending, Step, Trace
from redmark.models.targets import EditTarget
from redmark.models.verdict import Box, Region

_HOW_TO_CONFIRM = "If the verifier is right, confirm its boxes, or give your own."


def plan(trace: Trace, tools: Tools) -> bool:
    """False, with the loop ended, where nothing can be done, or nothing should be without asking."""
    images, models, progress = tools
    generator = models.generator(progress)
    step = trace.steps[trace.current]
    errors, doubts = _errors_to_mend(trace, generator, tools)
    questions = [f"It was left alone, since {doubt}." for doubt in dict.fromkeys(doubts)]
    if doubts and not errors:
        assert step.verdict
        question = " ".join(filter(None, [step.verdict.explanation, *questions, _HOW_TO_CONFIRM]))
        return _dead_end(trace, tools, "unsure", question)

    picture = images.picture(str(step.image), trace.size)
    progress.update("Planning")
    aiming = partial(generator.aim, errors, picture, trace.prompt, trace.fruitless)
    targets, refusals = models.in_turn(generator, aiming, progress)
    if not errors and generator.whole_image_refusal:
        refusals = [generator.whole_image_refusal]
    trace.message = " ".join(dict.fromkeys(refusals))
    if refusals and not targets:
        return _dead_end(trace, tools, "cannot", trace.message)

    assert trace.size
    groups = regions.merge(_fewer_after_a_rollback(trace, targets), trace.size) or [(Box.whole(trace.size), [])]
    trace.plan = [_edit(trace, region, members, generator) for region, members in groups]
    trace.planned_for = generator.name
    return True


def _dead_end(trace: Trace, tools: Tools, ending: Ending, message: str) -> bool:
    """Where the loop's own half-way step has led to it, that step is undone. Otherwise the loop ends."""
    step = trace.steps[trace.current]
    if not trace.fruitless or step.improved or step.correction or step.parent is None or step.outcome != "kept":
        trace.end(ending, message)
        return False
    step.outcome = "rolled_back"
    step.note = "It mends no claim, and leads nowhere."
    trace.current = step.parent
    return plan(trace, tools)


def is_outdated(trace: Trace, tools: Tools) -> bool:
    """Another generator has taken over, or a person has cleared an instruction and so wants the usual one."""
    return not all(edit.text.strip() for edit in trace.plan) or trace.planned_for not in (
        "",
        tools.models.generator(tools.progress).name,
    )


def _errors_to_mend(trace: Trace, generator: Generator, tools: Tools) -> tuple[list[Region], list[str]]:
    """Those that are safe to act on, and the doubt about each of the others. A person's are never doubted."""
    step = trace.steps[trace.current]
    labels = tools.models.labels
    if step.correction:
        # An annotation with no box often says only that the image fails, and the verifier may know where.
        may_borrow = step.is_annotated or bool(generator.whole_image_refusal)
        if step.correction.boxes or not (may_borrow and step.verdict and step.verdict.answer is False):
            return step.correction.with_actions(labels).boxes, []
    assert step.verdict
    found = step.verdict.with_actions(labels).boxes or _deletions_that_fell_short(step)
    if step.correction and (words := step.correction.wrong_words):
        found = [error for error in found if error.span is None or any(_meet(error.span, span) for span in words)]

    verifier = tools.models.verifier(tools.progress)
    asking = partial(verifier.doubts, query_for_step(trace, step, tools.images), found, tools.progress)
    own_doubts = tools.models.in_turn(verifier, asking, tools.progress)
    errors: list[Region] = []
    doubts = []
    for error, own_doubt in zip(found, own_doubts, strict=True):
        ruling = steering.ruling_on(trace, error)
        if ruling == "dismissed":
            doubts.append("a person overruled that box")
        elif ruling:
            errors += [ruling] if ruling not in errors else []
        elif doubt := caution.doubt_about(error, found, trace, own_doubt):
            doubts.append(doubt)
        else:
            errors.append(error)
    return errors, doubts


def _deletions_that_fell_short(step: Step) -> list[Region]:
    """What is left of an object may still fail its claim, and be too faint to get a box of its own."""
    assert step.verdict
    failing = {claim.span for claim in step.verdict.claims if claim.fails and claim.kind == "absence"}
    deleted = [target for edit in step.edits for target in edit.errors if target.action == "delete"]
    return [target.as_error() for target in deleted if target.span in failing]


def _meet(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _fewer_after_a_rollback(trace: Trace, targets: list[EditTarget]) -> list[EditTarget]:
    """One bad edit costs a round its good ones too, so the next rounds take the claims one at a time."""
    spans = list(dict.fromkeys(target.span for target in targets))
    if len(spans) < 2 or not trace.fruitless or trace.steps[-1].outcome == "kept":
        return targets
    span = spans[(trace.fruitless - 1) % len(spans)]
    return [target for target in targets if target.span == span]


def _edit(trace: Trace, region: Box, targets: list[EditTarget], generator: Generator) -> Edit:
    assert trace.size
    window = regions.window_around(region, generator.context, trace.size)
    sources = [target.source for target in targets if target.source]
    window = Box.around([window, *(source.grown(regions.margin(source), trace.size) for source in sources)])
    size = regions.size_of(window)
    judgement = trace.steps[trace.current].judgement
    assert judgement
    goal = trace.prompt or trace.question
    wording = generator.wording(regions.in_crop(targets, window, size), size, goal, judgement.explanation)
    edit = Edit(errors=targets, region=region, window=window, text=wording[: steering.LONGEST_INSTRUCTION])
    if rewrite := steering.rewrite_for(trace, edit):
        edit.text = rewrite.text
    return edit
