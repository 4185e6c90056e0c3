"""Notice cheaply when a stream's B-scans are no longer of the form that was measured."""

from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.form import ScanForm

_CHANGE = 0.15  # in a scan's steps, from which its form is measured anew


@dataclass(frozen=True)
class Glance:
    """A few figures of a B-scan's level that are quick to take, and change when its form does."""

    steps: tuple[float, ...]  # the mean ones, over 1 and 8 px along each axis
    levels: tuple[float, ...]  # the median and a high one
    lowest: float

    @classmethod
    def at(cls, scan: Float, form: ScanForm) -> "Glance":
        rows = np.arange(0, len(scan), max(len(scan) // 32, 1))
        some = [form.level(scan[(rows + lag).clip(max=len(scan) - 1)]) for lag in (0, 1, 8)]
        pairs = [(some[0], other) for other in some[1:]]
        pairs += [(some[0][:, lag:], some[0][:, :-lag]) for lag in (1, 8)]
        sizes = (np.abs(a - b) for a, b in pairs)
        steps = (np.fmax(size, 0).sum() / max(np.count_nonzero(size >= 0), 1) for size in sizes)
        values = np.sort(some[0][:, :: max(scan.shape[1] // 64, 1)], None)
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
