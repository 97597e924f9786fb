"""What refining many images did to them."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from redmark.models.refine.ranking import compare
from redmark.models.refine.trace import Ending, Step, Trace
from redmark.models.verdict import Verdict

RepairOutcome = Literal["fixed", "unchanged", "harmed", "unjudged"]


class RepairCase(BaseModel):
    id: str
    prompt: str
    folder: str
    outcome: RepairOutcome
    label: str  # of the first error that the verifier found
    ending: Ending | None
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
    rounds: int
    rounds_wasted: int


class RepairReport(RepairTotals):
    verifier: str
    generator: str
    referee: str | None
    pass_rate_by_round: list[float]
    endings: dict[str, int]
    by_label: dict[str, RepairTotals]


def milestones(trace: Trace) -> list[Step]:
    """The first image, and each that was the best so far."""
    return [trace.steps[0], *(step for step in trace.steps if step.improved)]


def case_of(trace: Trace, referee: str | None, item_id: str, folder: str) -> RepairCase:
    steps = milestones(trace)
    grades = [step.referees[referee] if referee else step.verdict for step in steps]
    rounds = max(step.round for step in trace.steps)
    return RepairCase(
        id=item_id,
        prompt=trace.prompt or trace.question,
        folder=folder,
        outcome=_outcome(grades[0], grades[-1]),
        label=_first_label(trace.steps[0].verdict),
        ending=trace.ending,
        rounds=rounds,
        wasted=rounds - (len(steps) - 1),
        passes=[(step.round, bool(grade and grade.answer)) for step, grade in zip(steps, grades, strict=True)],
    )


def _outcome(before: Verdict | None, after: Verdict | None) -> RepairOutcome:
    if before is None or after is None or before.answer is None or after.answer is None:
        return "unjudged"
    if after.answer and not before.answer:
        return "fixed"
    return "harmed" if compare(after, before) < 0 else "unchanged"


def _first_label(verdict: Verdict | None) -> str:
    if verdict and verdict.boxes:
        return verdict.boxes[0].label
    return "none" if verdict and verdict.answer else "whole image"


def _totals(cases: list[RepairCase]) -> RepairTotals:
    outcomes = Counter(case.outcome for case in cases)
    return RepairTotals(
        n=len(cases),
        fixed=outcomes["fixed"],
        unchanged=outcomes["unchanged"],
        harmed=outcomes["harmed"],
        unjudged=outcomes["unjudged"],
        rounds=sum(case.rounds for case in cases),
        rounds_wasted=sum(case.wasted for case in cases),
    )


def report_on(
    cases: list[RepairCase], rounds: int, *, verifier: str, generator: str, referee: str | None
) -> RepairReport:
    by_label = defaultdict(list)
    for case in cases:
        by_label[case.label].append(case)
    return RepairReport(
        **dict(_totals(cases)),
        verifier=verifier,
        generator=generator,
        referee=referee,
        pass_rate_by_round=[fmean(case.passes_after(limit) for case in cases) for limit in range(rounds + 1)],
        endings=Counter(str(case.ending) for case in cases),
        by_label={label: _totals(group) for label, group in sorted(by_label.items())},
    )
