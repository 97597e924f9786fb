"""An evaluation's figures. docs/inspecting.md defines each. One with nothing behind it is None."""

from collections import Counter
from typing import get_args

from pydantic import BaseModel, Field

from redmark.models.metrics import Outcome
from redmark.models.statistics import ConfidenceCurves, Interval, share, wilson

CAUGHT: tuple[Outcome, ...] = ("located", "misplaced", "right_fail")  # a bad image that was failed
RIGHT: tuple[Outcome, ...] = ("right_pass", *CAUGHT)


class Metrics(BaseModel):
    n: int
    n_false: int
    n_located: int
    false_pass: int
    false_alarm: int
    no_answer: int
    outcomes: dict[Outcome, int]
    tp: int
    fp: int
    fn: int
    accuracy: float | None
    accuracy_ci: Interval | None
    localisation: float | None
    localisation_ci: Interval | None
    precision: float | None  # of failing verdicts
    precision_ci: Interval | None
    recall: float | None
    recall_ci: Interval | None
    box_precision: float | None
    box_precision_ci: Interval | None
    box_recall: float | None
    box_recall_ci: Interval | None

    @staticmethod
    def of(tally: Counter[str]) -> "Metrics":
        """`tally` counts each outcome, and the rest under the names of our fields. `hit` counts the well located."""
        caught = sum(tally[outcome] for outcome in CAUGHT)
        ratios = {
            "accuracy": (tally["right_pass"] + caught, tally["n"]),
            "localisation": (tally["hit"], tally["n_located"]),
            "precision": (caught, caught + tally["false_alarm"]),
            "recall": (caught, tally["n_false"]),
            "box_precision": (tally["tp"], tally["tp"] + tally["fp"]),
            "box_recall": (tally["tp"], tally["tp"] + tally["fn"]),
        }
        fields: dict[str, object] = {name: tally[name] for name in Metrics.model_fields}
        fields["outcomes"] = {outcome: tally[outcome] for outcome in get_args(Outcome)}
        for name, (hits, total) in ratios.items():
            fields[name] = share(hits, total)
            fields[f"{name}_ci"] = wilson(hits, total)
        return Metrics.model_validate(fields)


class Change(BaseModel):
    """From another run to this one, on the items that both have."""

    n: int
    fixed: int
    broken: int
    both_right: int
    both_wrong: int
    before: float | None
    after: float | None
    p_value: float


class Comparison(Change):
    """Its own figures are those of the verdicts."""

    run: str
    localisation: Change


class ClaimAccuracy(BaseModel):
    """Of the checked claims of one kind."""

    n: int
    false_pass: int
    false_alarm: int
    accuracy: float | None
    accuracy_ci: Interval | None


def _is_absent(value: object) -> bool:
    return value is None


class Evaluation(ConfidenceCurves, Metrics):
    run: str
    localisation_curve: list[tuple[float, float]]  # an IoU threshold, and the share located at it
    n_score: int
    score_auc: float | None
    score_auc_ci: Interval | None
    claims: dict[str, ClaimAccuracy]  # by kind
    primed: int
    unprimed: Metrics
    blind: Metrics
    synthetic: int
    trained: int
    trained_included: bool
    by: str | None = Field(default=None, exclude_if=_is_absent)
    groups: dict[str, Metrics] | None = Field(default=None, exclude_if=_is_absent)
    macro_accuracy: float | None = None
    against: Comparison | None = Field(default=None, exclude_if=_is_absent)
    notes: list[str] = []
