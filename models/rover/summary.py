"""From 1–5 scores to the paper's tables, paired gains, and how well a judge agrees with people."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import StatisticsError, correlation, fmean
from typing import Any, NamedTuple

from redmark.models.rover.tasks import METRICS, Kind
from redmark.models.statistics import mcnemar, mean_interval

PAIRED = ("RV", "VC", "IQ")  # RP and RA score 1 with no reasoning, so their gain would mean nothing


class Scored(NamedTuple):
    id: str
    kind: Kind
    dimension: str
    reasoning_type: str
    scores: dict[str, float | None]  # by short name; None is missing, and a metric that does not apply is left out


def points(score: float) -> float:
    return (score - 1) * 25


def _grouped(rows: Iterable[Scored], key: str, summarise: Callable[[list[Scored]], Any]) -> dict[str, Any]:
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row, key)].append(row)
    return {name: summarise(group) for name, group in sorted(groups.items())}


def _tables(rows: list[Scored], kind: Kind) -> dict[str, Any]:
    def given(group: list[Scored]) -> dict[str, list[float]]:
        return {
            metric: [points(score) for row in group if (score := row.scores.get(metric))] for metric in METRICS[kind]
        }

    def means(group: list[Scored]) -> dict[str, float | None]:
        values = given(group)
        pooled = {"AVG": [value for some in values.values() for value in some]} if kind == "IG" else {}
        return {metric: fmean(some) if some else None for metric, some in (values | pooled).items()}

    return {
        "n": len(rows),
        "overall": means(rows),
        "dimensions": _grouped(rows, "dimension", means),
        "reasoning_types": _grouped(rows, "reasoning_type", means),
        "intervals": {metric: mean_interval(values) for metric, values in given(rows).items()},
        "missing": {metric: sum(row.scores.get(metric, 1) is None for row in rows) for metric in METRICS[kind]},
    }


def summarise(rows: Sequence[Scored], baseline: Sequence[Scored] | None = None) -> dict[str, Any]:
    """IG's tables, with TG's under `text`. With a baseline, also what was gained over it on the same tasks."""
    by_kind = {kind: [row for row in rows if row.kind == kind] for kind in METRICS}
    result = _tables(by_kind["IG"], "IG") | ({"text": _tables(by_kind["TG"], "TG")} if by_kind["TG"] else {})
    if baseline is None:
        return result
    before = {(row.kind, row.id): row.scores for row in baseline}

    def gain(metric: str, group: list[Scored]) -> dict[str, Any]:
        pairs = ((row.scores.get(metric), before.get((row.kind, row.id), {}).get(metric)) for row in group)
        changes = [points(new) - points(old) for new, old in pairs if new and old]
        helped, hurt = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
        counts = {"n": len(changes), "helped": helped, "hurt": hurt, "p_value": mcnemar(helped, hurt)}
        return counts | {"gain": fmean(changes) if changes else None, "interval": mean_interval(changes)}

    if by_kind["IG"]:
        result["reasoning_gain"] = {metric: gain(metric, by_kind["IG"]) for metric in PAIRED}
    if by_kind["TG"]:
        result["image_gain"] = {"all": gain("ACC", by_kind["TG"])} | _grouped(
            by_kind["TG"], "reasoning_type", lambda group: gain("ACC", group)
        )
    return result


def agreement(pairs: Sequence[tuple[float, float]]) -> dict[str, Any]:
    """Of (judge, person) scores. A correlation is None where either side never varies."""
    judged, rated = [judge for judge, _ in pairs], [person for _, person in pairs]
    try:
        from scipy.stats import rankdata

        pearson, spearman = correlation(judged, rated), correlation(rankdata(judged).tolist(), rankdata(rated).tolist())
    except StatisticsError:
        pearson, spearman = None, None
    return {
        "n": len(pairs),
        "pearson": pearson,
        "spearman": spearman,
        "mae": fmean(abs(a - b) for a, b in pairs) if pairs else None,
    }
