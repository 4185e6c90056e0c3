"""The figures of a live run, in constant memory however long it lasts."""

import math
from collections import Counter, defaultdict
from typing import Any

from fringeline.common.messages import Result

_STEP = math.log(1.002)


class Histogram:
    """Times in bins 0.2% wide."""

    def __init__(self) -> None:
        self._bins: Counter[int] = Counter()
        self._max = 0.0

    def add(self, ms: float) -> None:
        self._bins[round(math.log(max(ms, 1e-3)) / _STEP)] += 1
        self._max = max(self._max, ms)

    def quantile(self, share: float) -> float | None:
        wanted = share * self._bins.total()
        for index in sorted(self._bins):
            wanted -= self._bins[index]
            if wanted <= 0:
                return round(min(math.exp(index * _STEP), self._max), 3)
        return None

    def summary(self) -> dict[str, float | None]:
        quantiles = {"p50": 0.5, "p99": 0.99, "p99.9": 0.999}
        highest = round(self._max, 3) if self._bins else None
        return {name: self.quantile(q) for name, q in quantiles.items()} | {"max": highest}


class RunLog:
    def __init__(self) -> None:
        self.processed = 0
        self._latency = Histogram()
        self._stages: defaultdict[str, Histogram] = defaultdict(Histogram)
        self._flags: Counter[str] = Counter()

    def add(self, result: Result, latency_ms: float | None) -> None:
        self.processed += 1
        if latency_ms is not None:  # a frame of a set may give no result
            self._latency.add(latency_ms)
        self._flags.update(result.flags)
        for name, ms in result.timings_ms.items():
            self._stages[name].add(ms)

    def summary(self) -> dict[str, Any]:
        return {
            "processed": self.processed,
            "latency_ms": self._latency.summary(),
            "stages_ms": {name: times.summary() for name, times in self._stages.items()},
            "flags": dict(self._flags),
        }
