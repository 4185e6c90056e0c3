"""Put a sweep's A-scans where the mirror pointed when they were taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Sweep:
    """How a mirror crossed the sample.

    Attributes
    ----------
    count
        The number of A-scans, which are evenly spaced in time.
    lag
        By how many of them the mirror was behind. A flipped return sweep has the opposite sign.
    duty
        For a mirror that swings as a sine, the share of the half period that they span; else None.
    """

    count: int
    lag: float = 0.0
    duty: float | None = None

    @cached_property
    def _times(self) -> np.ndarray:
        """When the mirror passed the edges and the middles of even columns, in A-scans."""
        places = np.linspace(-1, 1, 2 * self.count + 1)
        if self.duty:
            half = np.pi / 2 * self.duty
            places = np.arcsin((places * np.sin(half)).clip(-1, 1)) / half
        return (places + 1) / 2 * self.count + self.lag

    @cached_property
    def _nearest(self) -> np.ndarray:
        return np.floor(self._times[1::2]).astype(int)

    def nearest(self, scan: np.ndarray) -> np.ndarray:
        """Return a scan with even columns, each the A-scan nearest to it, or NaN if none is."""
        out = np.take(scan, self._nearest, 1, mode="clip")
        out[:, (self._nearest < 0) | (self._nearest >= self.count)] = np.nan
        return out

    def even(self, scan: np.ndarray) -> np.ndarray:
        """Do as `nearest`, but average where the mirror was slow and left several in a column."""
        out, edges = self.nearest(scan), np.rint(self._times[::2]).clip(0, self.count).astype(int)
        for column in np.flatnonzero(np.diff(edges) > 1):
            out[:, column] = scan[:, edges[column] : edges[column + 1]].mean(1)
        return out
