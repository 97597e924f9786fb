"""What the benchmarks share. Each prints one JSON line a result, so that runs can be compared."""

import json
import time
from contextlib import contextmanager
from statistics import quantiles


def report(name, **values):
    rounded = {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in values.items()}
    print(json.dumps({"measure": name, **rounded}), flush=True)


def percentiles(samples):
    cuts = quantiles(samples, n=100, method="inclusive")
    return {"p50": cuts[49], "p95": cuts[94]}


class Stopwatch:
    seconds = 0.0


@contextmanager
def timed():
    watch, start = Stopwatch(), time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - start
