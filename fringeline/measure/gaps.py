"""Stand in for missing pixels in a sum, by what lies on each side of them."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.measure.shapes import Cover
from fringeline.unwrap.runs import Runs

_ONE_SIDED = 1e-6  # the weight of a gap that is open at one end, beside one that is not


def mean_over_gaps(values: Float, cover: Cover, fallback: float) -> float:
    """Return a region's mean, with each NaN taken from the ends of its gap, the narrower way.

    A pixel that has no value in its row or its column counts as `fallback`.
    """
    part = values[cover.box]
    missing = np.isnan(part)
    y, x = np.nonzero(missing & (cover.shares > 0))
    if not y.size:
        return fallback
    across, down = _ends(part, missing, y, x), _ends(part.T, missing.T, x, y)
    sums, weights = across + down
    guesses = np.divide(sums, weights, out=np.full(y.size, fallback), where=weights > 0)
    filled = part.copy()
    filled[y, x] = guesses
    total = np.sum(filled * cover.shares, where=cover.shares > 0, dtype=float)
    return float(total / cover.shares.sum(dtype=float))


def _ends(part: Float, missing: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the weighted sum of the two ends of these pixels' gaps along rows, and its weight."""
    gaps, columns = Runs.of(missing), part.shape[1]
    own = np.searchsorted(gaps.starts, y * columns + x, "right") - 1
    ends = np.array([gaps.starts[own] - 1, gaps.ends[own]]) - y * columns
    inside = (ends >= 0) & (ends < columns)
    weights = inside / np.abs(ends - x) * np.where(inside.all(0), 1, _ONE_SIDED)
    found = np.where(inside, part[y, ends.clip(0, columns - 1)], 0)
    return np.array([(weights * found).sum(0), weights.sum(0)]) / (ends[1] - ends[0])
