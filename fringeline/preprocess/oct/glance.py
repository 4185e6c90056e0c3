"""Notice cheaply when a stream's B-scans are no longer of the form that was measured."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, every, read, total, where
from fringeline.preprocess.oct.form import ScanForm

_CHANGE = 0.15  # in a scan's steps, from which its form is measured anew
_LAGS = 1, 8  # px


@dataclass(frozen=True)
class Glance:
    """A few figures of a B-scan's level that are quick to take, and change when its form does."""

    steps: tuple[float, ...]  # the mean ones, over 1 and 8 px along each axis
    levels: tuple[float, ...]  # the median and a high one
    lowest: float

    @classmethod
    def at(cls, scan: Float, form: ScanForm) -> "Glance":
        some = form.level(scan.take(_rows(len(scan)), 0))
        steps = (_mean_step(some, *step) for step in ((1, 0), (2, 0), (0, _LAGS[0]), (0, _LAGS[1])))
        values = np.sort(some[0, :, :: max(scan.shape[1] // 64, 1)], None)
        if not -np.inf < values[0] <= values[-1] < np.inf:
            values = np.append(values[np.isfinite(values)], np.zeros(int(np.isnan(values[0]))))
        levels = values[values.size // 2], values[values.size * 19 // 20]
        return cls(tuple(map(float, steps)), tuple(map(float, levels)), float(values[0]))

    def like(self, other: "Glance") -> bool:
        step, high = other.steps[-1], other.levels[-1] - other.levels[0]
        most = max(step / 2, 2 * _CHANGE * high)
        return (
            all(abs(a - b) <= _CHANGE * b for a, b in zip(self.steps, other.steps, strict=True))
            and all(abs(a - b) <= most for a, b in zip(self.levels, other.levels, strict=True))
            and self.lowest > other.lowest - 3 * step
        )


@lru_cache(16)
def _rows(depth: int) -> np.ndarray:
    """Return some rows, and those that lie each of `_LAGS` beneath them, as (3, rows)."""
    return np.add.outer((0, *_LAGS), np.arange(0, depth, max(depth // 32, 1))).clip(max=depth - 1)


@inner_loop
def _mean_step(planes: Float, plane: int, lag: int) -> float:
    """Return the mean step from the first plane to another, `lag` A-scans on, where it is known."""
    sums = counts = every(0)
    for y in range(planes.shape[1]):
        for x in range(0, planes.shape[2] - lag, WIDTH):
            size = abs(read(planes, (0, y, x), 0) - read(planes, (plane, y, x + lag), np.nan))
            sums, counts = sums + where(size == size, size, 0), counts + where(size == size, 1, 0)
    return float(total(sums) / max(total(counts), np.float32(1)))
