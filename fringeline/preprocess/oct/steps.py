"""Sample the steps between a B-scan's pixels, which show its speckle, in parts of like level."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.speckle import step_when_clipped

LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32])  # px
SOME, MANY = 1000, 5000  # pixels in a sample
_TILE = 8, 16  # px
_EVEN = 0.6180339887, 0.7548776662, 0.5698402910  # strides that match no period
_EDGE = 3  # times the median step: a larger one is more likely an edge, and counts only this much
_CUT = 0.96  # of speckle's mean step is left then
_FALLS = 0.85  # of the largest step at a shorter lag; chance leaves more
_SETTLED = 1.12  # the growth of the steps as the lag doubles, beyond the grain
_UNSETTLED = 1.4  # the least growth in a smooth picture


class Tiles:
    """A scan's tiles, from the darkest to the brightest, without those that have a NaN pixel."""

    def __init__(self, scan: Float) -> None:
        self.scan = scan = np.ascontiguousarray(scan)
        self._size = np.minimum(_TILE, scan.shape)
        (down, across), (rows, columns) = self._size, scan.shape // self._size
        whole = scan[: rows * down, : columns * across]
        bands = whole.reshape(rows, down, -1)[:, ::2].mean(1)
        means = bands.reshape(rows, columns, across) @ np.full(across, 1 / across, np.float32)
        order = np.argsort(means, None, "stable")[: np.count_nonzero(np.isfinite(means))]
        self.means: Float = means.ravel()[order]
        self._corners = np.array(np.divmod(order, columns)) * self._size[:, None]

    def pixels(self, first: int, last: int, count: int) -> "Pixels":
        """Return some pixels of the tiles from `first` to `last`."""
        shares = _even_shares(count)
        tiles = first + (shares[0] * (last - first)).astype(int)
        y, x = self._corners.take(tiles, 1) + (shares[1:] * self._size[:, None]).astype(int)
        return Pixels(self.scan, y, x, self.scan.take(y * self.scan.shape[1] + x))

    def darker(self) -> "Pixels":
        """Return pixels of the darker half."""
        return self.pixels(0, (self.means.size + 1) // 2, MANY)


@lru_cache(4)
def _even_shares(count: int) -> np.ndarray:
    return np.asarray(np.multiply.outer(_EVEN, np.arange(count)) % 1)


class Pixels(NamedTuple):
    scan: Float
    y: np.ndarray
    x: np.ndarray
    values: Float

    def beside(self, axis: int, lag: int) -> Float:
        """Return the pixels that lie up to half a side on, or as far back where the frame ends."""
        at, width = self[1 + axis], self.scan.shape[1]
        step = lag if axis else lag * width
        moved = np.where(at < self.scan.shape[axis] - lag, step, -step)
        return self.scan.take(self.y * width + self.x + moved)

    def share_at_most(self, limit: float | None) -> float:
        return 0.0 if limit is None else int(np.count_nonzero(self.values <= limit)) / self.y.size

    def speckle(self, axis: int, lag: int, black: float | None) -> float:
        """Return the standard deviation that the steps over this lag imply, were none clipped."""
        steps = np.abs(self.beside(axis, lag) - self.values)
        if not (moved := steps[steps > 0]).size:
            return 0
        most = _EDGE * np.partition(moved, moved.size // 2)[moved.size // 2]
        mean = np.minimum(moved, most).sum(dtype=float) / np.count_nonzero(steps >= 0)
        return float(mean / _CUT / step_when_clipped(np.array(self.share_at_most(black))))

    def growth(self, axis: int, black: float | None) -> "Growth":
        lags = LAGS[self.scan.shape[axis] // 3 >= LAGS]
        return Growth(np.array([self.speckle(axis, lag, black) for lag in lags]))


class Growth:
    """How the steps along one axis grow with the lag: quickly within a grain, and then hardly.

    Attributes
    ----------
    lag, speckle
        The first lag at which they settle, and what they imply there. If they never do, that is 1.
    clear
        Whether they settle as well as speckle alone would.
    most
        What they fall back to, if they do. Only a periodic sample's fall, down to its speckle.
    """

    def __init__(self, speckles: np.ndarray) -> None:
        self.speckles = speckles
        lags = LAGS[: speckles.size]
        halves = np.flatnonzero((2 * lags[:, None] == lags).any(1))
        growth = speckles[np.searchsorted(lags, 2 * lags[halves])] / (speckles[halves] + 1e-30)
        # Structure makes them grow again, so the first slow stretch is the one to go by.
        turning = np.append(growth[1:] > growth[:-1], True)[: growth.size]
        knees = np.flatnonzero((growth <= _SETTLED) | (turning & (growth < _UNSETTLED)))
        self.clear = bool(knees.size and growth[knees[0]] <= _SETTLED)
        at = halves[knees[0]] + self.clear if knees.size else 0
        self.lag, self.speckle = (int(lags[at]), float(speckles[at])) if lags.size else (0, 0.0)
        fallen = speckles < _FALLS * np.maximum.accumulate(speckles)
        self.most = float(min(speckles[fallen], default=np.inf))

    def grain(self, speckle: float) -> float:
        """Return twice the lag at which the steps show half of the speckle's variance."""
        share = np.maximum.accumulate(np.r_[0, self.speckles / speckle]) ** 2
        return max(2 * float(np.interp(0.5, share, np.r_[0, LAGS[: self.speckles.size]])), 1)
