"""What refining many images did to them."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from redmark.models.refine.ranking import compare
from redmark.models.refine.trace import Ending, Step, Trace
from redmark.models.verdict import Verdict

RepairOutcome = Literal["fixed", "unchanged", "harmed", "unjudged", "to_do"]


class RepairCase(BaseModel):
    id: str
    prompt: str
    folder: str
    outcome: RepairOutcome
    label: str  # of the first error that a person or the verifier found
    ending: Ending | None
    message: str  # how it ended, or why it is still to do
    rounds: int
    wasted: int  # rounds that found no better image
    passes: list[tuple[int, bool]]  # the round of each new best image, and whether it passes

    def passes_after(self, rounds: int) -> bool:
        return [passed for at, passed in self.passes if at <= rounds][-1]


class RepairTotals(BaseModel):
    n: int
    fixed: int
    unchanged: int
    harmed: int
    unjudged: int
    to_do: int  # an error came between, so these have no result yet
    rounds: int
    rounds_wasted: int


class RepairReport(RepairTotals):
    verifier: str
    generator: str
    referee: str | None
    pass_rate_by_round: list[float]
    endings: dict[str, int]
    by_label: dict[str, RepairTotals]
    problems: dict[str, int]  # how many items each cause has left to do

    @property
    def failure(self) -> str:
        if not self.to_do:
            return ""
        cause = max(self.problems, key=self.problems.__getitem__)
        return f"{self.to_do:,} of {self.n:,} items are still to do: {cause.rstrip('.')}. Start it again to resume."


def milestones(trace: Trace) -> list[Step]:
    """The first image, and each that was the best so far."""
    return [trace.steps[0], *(step for step in trace.steps if step.improved)]


def case_of(trace: Trace, referee: str | None, item_id: str, folder: str, problem: str = "") -> RepairCase:
    """With a `problem`, the item is still to do."""
    steps = milestones(trace)
    first = steps[0]
    grades = [step.referees.get(referee) if referee else step.verdict for step in steps]
    # A grader that passes what a person failed cannot see that error, so it cannot see it mended either.
    is_blind = first.is_rejected and bool(grades[0] and grades[0].answer)
    passes = [first.is_accepted or bool(grade and grade.answer and not is_blind) for grade in grades]
    rounds = max(step.round for step in trace.steps)
    return RepairCase(
        id=item_id,
        prompt=trace.prompt or trace.question,
        folder=folder,
        outcome="to_do" if problem else _outcome(first, grades, is_blind),
        label=_first_label(first),
        ending=trace.ending,
        message=problem or trace.message,
        rounds=rounds,
        wasted=rounds - (len(steps) - 1),
        passes=[(step.round, passed) for step, passed in zip(steps, passes, strict=True)],
    )


def _outcome(first: Step, grades: list[Verdict | None], is_blind: bool) -> RepairOutcome:
    before, after = grades[0], grades[-1]
    if first.is_accepted:
        return "unchanged"
    if before is None or after is None or before.answer is None or after.answer is None:
        return "unjudged"
    if after.answer and not before.answer:
        return "fixed"
    if compare(after, before) < 0:
        return "harmed"
    return "unjudged" if is_blind and len(grades) > 1 else "unchanged"


def _first_label(step: Step) -> str:
    for judgement in (step.correction, step.verdict):
        if judgement and judgement.boxes:
            return judgement.boxes[0].label
    return "none" if step.judgement and step.judgement.answer else "whole image"


def _totals(cases: list[RepairCase]) -> RepairTotals:
    outcomes = Counter(case.outcome for case in cases)
    return RepairTotals(
        n=len(cases),
        fixed=outcomes["fixed"],
        unchanged=outcomes["unchanged"],
        harmed=outcomes["harmed"],
        unjudged=outcomes["unjudged"],
        to_do=outcomes["to_do"],
        rounds=sum(case.rounds for case in cases),
        rounds_wasted=sum(case.wasted for case in cases),
    )


def report_on(
    cases: list[RepairCase], rounds: int, *, verifier: str, generator: str, referee: str | None
) -> RepairReport:
    finished = [case for case in cases if case.outcome != "to_do"]
    by_label = defaultdict(list)
    for case in cases:
        by_label[case.label].append(case)
    return RepairReport(
        **dict(_totals(cases)),
        verifier=verifier,
        generator=generator,
        referee=referee,
        pass_rate_by_round=[
            fmean(case.passes_after(limit) for case in finished) for limit in range(rounds + 1) if finished
        ],
        endings=Counter(str(case.ending) for case in finished),
        problems=Counter(case.message for case in cases if case.outcome == "to_do"),
        by_label={label: _totals(group) for label, group in sorted(by_label.items())},
    )
