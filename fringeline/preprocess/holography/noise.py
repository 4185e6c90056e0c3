"""Read the camera's noise from the part of a hologram's spectrum where nothing else lies."""

import math

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.grid import Axis
from fringeline.preprocess.holography.power import signed

_PROBES = 1024  # empty bins, whose median gives the noise's RMS to 2%


class NoiseProbe:
    """Samples empty bins from the band's rows, which are transformed at full length anyway.

    It looks at them through a Hann window along the rows, or the frame's edges would pass for
    noise in bright light. For a row's transform s and each of its `bins` k, a sample is the power
    of s[k] / 2 - (s[k + 1] x turn + s[k - 1] x conj(turn)) / 4.
    """

    def __init__(self, sideband: Sideband, rows: Axis, columns: Axis) -> None:
        self.bins = _empty_bins(sideband, rows, columns.padded)
        gap = (columns.used - 1 + columns.padded) / 2  # its middle, where the window is 0
        self.turn = np.complex64(np.exp(2j * np.pi * gap / columns.padded))
        window = np.sin(np.pi * (np.arange(columns.used) - gap) / columns.padded) ** 2
        self._gain = float(np.mean(window**2))

    def power(self, samples: Float) -> float:
        """Return the noise's mean power in one bin. Its median is ln 2 of that."""
        middle = samples.size // 2
        return float(np.partition(samples.ravel(), middle)[middle]) / math.log(2) / self._gain


def as_probed(profile: np.ndarray) -> float:
    """Return the mean of something that varies along the rows, as the probe's window weighs it."""
    weights = np.sin(np.pi * (np.arange(profile.size) + 0.5) / profile.size) ** 4
    return float(np.average(profile, weights=weights))


def _empty_bins(sideband: Sideband, rows: Axis, length: int) -> np.ndarray:
    """Return, for each row of the band, columns that lie clear of all three orders.

    Of those it takes the nearest to the carrier's ring, since compression colours the noise.
    """
    count = min(-(-_PROBES // rows.band), length // 4)
    bins = np.arange(0, length, max(length // (8 * count + 32), 1))
    down, across = (rows.frequencies + sideband.carrier[0])[:, None], bins / length
    cost = np.hypot(signed(down), signed(across)) / 10 - clearance(sideband, down, across, 1)
    return np.ascontiguousarray(bins[np.argsort(cost, 1, "stable")[:, :count]])


def clearance(
    sideband: Sideband, down: np.ndarray, across: np.ndarray, enough: float = math.inf
) -> np.ndarray:
    """Return how far frequencies lie from the nearest of the three orders: 1 is well clear."""
    row, column = sideband.carrier
    clear = np.minimum(np.hypot(signed(down), signed(across)) / math.hypot(row, column), enough)
    for side in (1, -1):
        depth = sideband.depth(signed(side * down - row), signed(side * across - column))
        clear = np.minimum(clear, depth / 2)
    return np.asarray(clear)
