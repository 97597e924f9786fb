"""From 1–5 scores to the paper's tables, paired gains, and how well a judge agrees with people."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from statistics import StatisticsError, correlation, fmean
from typing import NamedTuple

from pydantic import BaseModel, Field

from redmark.models.rover.tasks import METRICS, Kind
from redmark.models.statistics import Interval, mcnemar, mean_interval

PAIRED = ("RV", "VC", "IQ")  # RP and RA score 1 with no reasoning, so their gain would mean nothing

Means = dict[str, float | None]  # points by metric; None where nothing was scored


class Scored(NamedTuple):
    id: str
    kind: Kind
    dimension: str
    reasoning_type: str
    scores: dict[str, float | None]  # by short name; None is missing, and a metric that does not apply is left out


class ScoreTables(BaseModel):
    """The paper's tables for one kind of task."""

    n: int
    overall: Means
    dimensions: dict[str, Means]
    reasoning_types: dict[str, Means]
    intervals: dict[str, Interval | None]  # around the overall means
    missing: dict[str, int]


class PairedGain(BaseModel):
    """Points gained over a baseline, on the tasks that have a score in both."""

    n: int
    helped: int
    hurt: int
    p_value: float
    gain: float | None
    interval: Interval | None


def _is_absent(value: object) -> bool:
    return value is None


class RoverSummary(ScoreTables):
    """Its own tables are IG's, and TG's are under `text`. The gains need a baseline."""

    text: ScoreTables | None = Field(default=None, exclude_if=_is_absent)
    reasoning_gain: dict[str, PairedGain] | None = Field(default=None, exclude_if=_is_absent)  # IG's, by metric
    image_gain: dict[str, PairedGain] | None = Field(default=None, exclude_if=_is_absent)  # TG's, by reasoning type


class JudgeAgreement(BaseModel):
    """A correlation is None where either side never varies."""

    n: int
    pearson: float | None
    spearman: float | None
    mae: float | None  # the mean absolute error


def points(score: float) -> float:
    """A score of 1 to 5 on the paper's scale of 0 to 100."""
    return (score - 1) * 25


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _grouped(rows: Iterable[Scored], name_of: Callable[[Scored], str]) -> dict[str, list[Scored]]:
    groups = defaultdict(list)
    for row in rows:
        groups[name_of(row)].append(row)
    return dict(sorted(groups.items()))


def _points_given(rows: list[Scored], metric: str) -> list[float]:
    scores = (row.scores.get(metric) for row in rows)
    return [points(score) for score in scores if score]


def _count_missing(rows: list[Scored], metric: str) -> int:
    return sum(row.scores[metric] is None for row in rows if metric in row.scores)


def _means(rows: list[Scored], kind: Kind) -> Means:
    given = {metric: _points_given(rows, metric) for metric in METRICS[kind]}
    if kind == "IG":
        given["AVG"] = [value for values in given.values() for value in values]
    return {metric: _mean(values) for metric, values in given.items()}


def _tables(rows: list[Scored], kind: Kind) -> ScoreTables:
    by_dimension = _grouped(rows, attrgetter("dimension"))
    by_type = _grouped(rows, attrgetter("reasoning_type"))
    return ScoreTables(
        n=len(rows),
        overall=_means(rows, kind),
        dimensions={name: _means(group, kind) for name, group in by_dimension.items()},
        reasoning_types={name: _means(group, kind) for name, group in by_type.items()},
        intervals={metric: mean_interval(_points_given(rows, metric)) for metric in METRICS[kind]},
        missing={metric: _count_missing(rows, metric) for metric in METRICS[kind]},
    )


def _gain(rows: list[Scored], baseline: Sequence[Scored], metric: str) -> PairedGain:
    before = {(row.kind, row.id): row.scores.get(metric) for row in baseline}
    pairs = ((row.scores.get(metric), before.get((row.kind, row.id))) for row in rows)
    changes = [points(new) - points(old) for new, old in pairs if new and old]
    helped = sum(change > 0 for change in changes)
    hurt = sum(change < 0 for change in changes)
    return PairedGain(
        n=len(changes),
        helped=helped,
        hurt=hurt,
        p_value=mcnemar(helped, hurt),
        gain=_mean(changes),
        interval=mean_interval(changes),
    )


def summarise(rows: Sequence[Scored], baseline: Sequence[Scored] | None = None) -> RoverSummary:
    image_rows = [row for row in rows if row.kind == "IG"]
    text_rows = [row for row in rows if row.kind == "TG"]
    summary = RoverSummary(**dict(_tables(image_rows, "IG")))
    if text_rows:
        summary.text = _tables(text_rows, "TG")
    if baseline is None:
        return summary

    if image_rows:
        summary.reasoning_gain = {metric: _gain(image_rows, baseline, metric) for metric in PAIRED}
    if text_rows:
        groups = {"all": text_rows} | _grouped(text_rows, attrgetter("reasoning_type"))
        summary.image_gain = {name: _gain(group, baseline, "ACC") for name, group in groups.items()}
    return summary


def agreement(pairs: Sequence[tuple[float, float]]) -> JudgeAgreement:
    """Each pair is the judge's score and a person's."""
    from scipy.stats import rankdata

    judged = [judge for judge, _ in pairs]
    rated = [person for _, person in pairs]
    pearson: float | None
    spearman: float | None
    try:
        pearson = correlation(judged, rated)
        spearman = correlation(rankdata(judged).tolist(), rankdata(rated).tolist())
    except StatisticsError:
        pearson = spearman = None
    return JudgeAgreement(
        n=len(pairs),
        pearson=pearson,
        spearman=spearman,
        mae=_mean([abs(judge - person) for judge, person in pairs]),
    )
