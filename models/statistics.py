"""Intervals, tests and curves. Whatever has nothing behind it is None, never NaN."""

import math
from collections.abc import Sequence
from itertools import cycle, islice
from statistics import fmean, stdev
from typing import TypeVar

from pydantic import BaseModel

T = TypeVar("T")
Interval = tuple[float, float]
Z95 = 1.959964


def share(hits: float, total: float) -> float | None:
    return hits / total if total else None


def balancing_repeats(one: Sequence[T], other: Sequence[T]) -> list[T]:
    """Members of the smaller group, repeated to even the two. Dropping from the larger would throw work away."""
    fewer, more = sorted((one, other), key=len)
    return list(islice(cycle(fewer), len(more) - len(fewer)))


def wilson(hits: int, total: int) -> Interval | None:
    """The 95% interval of a share. Unlike the normal one, it is sound for small counts and at 0 and 1."""
    if not total:
        return None
    centre = (hits + Z95**2 / 2) / (total + Z95**2)
    reach = Z95 * math.sqrt(hits * (total - hits) / total + Z95**2 / 4) / (total + Z95**2)
    return max(centre - reach, 0), min(centre + reach, 1)


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's 95% interval of a mean."""
    if len(values) < 2:
        return None

    from scipy.special import stdtrit

    reach = float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / math.sqrt(len(values))
    return fmean(values) - reach, fmean(values) + reach


def mcnemar(fixed: int, broken: int) -> float:
    """The exact two-sided p-value for two runs being equally often right on the same items."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5))) if fixed + broken else 1.0


class CalibrationBin(BaseModel):
    bin: int
    n: int
    p_false: float  # the mean that was claimed
    share_false: float  # the share that was found


class ConfidenceCurves(BaseModel):
    n_confidence: int
    calibration: list[CalibrationBin]
    ece: float | None
    auc: float | None = None
    auc_ci: Interval | None = None
    roc: list[tuple[float, float]] = []


def confidence_curves(rows: Sequence[Sequence[float]], bins: int = 10) -> ConfidenceCurves:
    """AUC, ROC and calibration, from rows of (p_false, bad images, good images) in rising order of p_false."""
    import numpy as np

    p_false, bad, good = np.array(rows, float).reshape(-1, 3).T
    count = bad + good
    bin_of = np.minimum((p_false * bins + 1e-9).astype(int), bins - 1)
    sizes = np.bincount(bin_of, count, bins)
    claimed = np.bincount(bin_of, p_false * count, bins)
    found = np.bincount(bin_of, bad, bins)
    curves = ConfidenceCurves(
        n_confidence=int(count.sum()),
        calibration=[
            CalibrationBin(bin=index, n=int(n), p_false=claimed[index] / n, share_false=found[index] / n)
            for index, n in enumerate(sizes)
            if n
        ],
        ece=share(float(np.abs(claimed - found).sum()), float(count.sum())),
    )
    if not (bad.sum() and good.sum()):
        return curves

    # DeLong: how each bad image ranks among the good ones, and the reverse. Ties count half.
    beaten = (np.cumsum(good) - good / 2) / good.sum()
    beaten_by = 1 - (np.cumsum(bad) - bad / 2) / bad.sum()
    auc = curves.auc = float(np.average(beaten, weights=bad))
    if min(bad.sum(), good.sum()) > 1:
        variance = sum(
            float(np.average((ranks - auc) ** 2, weights=n) / (n.sum() - 1))
            for ranks, n in ((beaten, bad), (beaten_by, good))
        )
        reach = Z95 * math.sqrt(variance)
        curves.auc_ci = max(auc - reach, 0), min(auc + reach, 1)
    points = np.stack([np.cumsum(n[::-1]) / n.sum() for n in (good, bad)], 1)
    sampled = points[np.unique(np.linspace(0, len(points) - 1, 100).astype(int))]
    curves.roc = [(0, 0), *((across, up) for across, up in sampled.round(4).tolist())]
    return curves
