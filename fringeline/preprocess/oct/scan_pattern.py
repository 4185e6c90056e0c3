"""Put a sweep's A-scans where the mirror pointed when they were taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse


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

    @cached_property
    def _unseen(self) -> np.ndarray:
        return (self._nearest < 0) | (self._nearest >= self.count)

    def nearest(self, scan: np.ndarray) -> np.ndarray:
        """Return a scan with even columns, each the A-scan nearest to it, or NaN if none is."""
        out = np.take(scan, self._nearest, 1, mode="clip")
        out[:, self._unseen] = np.nan
        return out

    @cached_property
    def _shares(self) -> sparse.csr_array:
        """Each column's shares of the A-scans, by the time that the mirror spent in it."""
        edges = self._times[::2].clip(0, self.count)
        cuts = np.union1d(edges, np.arange(np.ceil(edges[0]), edges[-1]))
        columns, spans = edges.searchsorted(cuts[:-1], "right") - 1, np.diff(cuts)
        shares = (spans / np.diff(edges)[columns]).astype(np.float32)
        return sparse.csr_array((shares, (columns, cuts[:-1].astype(int))), (self.count,) * 2)

    def even(self, scan: np.ndarray) -> np.ndarray:
        """Do as `nearest`, but give a swinging mirror's columns the mean of what lay in each."""
        if not self.duty:
            return self.nearest(scan)
        out = np.ascontiguousarray((self._shares @ scan.T).T)
        out[:, self._unseen] = np.nan
        return out
