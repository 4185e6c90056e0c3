"""Measure the noise in a B-scan's darkest parts, which gives its floor and the size of a dB."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.speckle import SKEW, SPECKLE_DB

_TILE = 8, 64  # rows and A-scans, whose mean is known to a sixteenth of one pixel's noise
_ALIKE = 0.25  # of one pixel's noise: tiles so little over the darkest hold nothing more
_MOST = 48  # tiles, which give the noise's strength to about 1%
_MOST_CLIPPED = 0.15  # the share of the noise, beyond which what is left no longer tells its law
_LEAST_SKEW = 0.25  # which stands clear of its own error, and is that of about 20 looks
# Evenly likely values of the noise in dB, for one look and for two.
_LAWS = 10 * np.log10(special.gammaincinv([[1], [2]], (np.arange(2000) + 0.5) / 2000))


class Floor(NamedTuple):
    """The darkest parts of a B-scan.

    Attributes
    ----------
    pixels
        Some of their values.
    share
        How much of the scan they fill.
    spread, skew
        The standard deviation and the skewness of their noise.
    grain
        The width at half height of its autocorrelation in depth, in rows.
    """

    pixels: Float
    share: float = 0.0
    spread: float = 0.0
    skew: float = 0.0
    grain: float = 1.0

    def per_db(self) -> tuple[float, bool]:
        """Return how many of the scan's values one dB spans, or 0, and whether that is certain.

        The noise of one look has a known law. Averaging lessens its spread and its skewness
        alike, which gives an estimate within about 15%.
        """
        if not self.spread:
            return 0.0, False
        clipped = np.count_nonzero(self.pixels == self.pixels.min()) / self.pixels.size
        if clipped > _MOST_CLIPPED:
            return 0.0, False
        laws = np.maximum(_LAWS, _LAWS[:, int(clipped * _LAWS.shape[1]), None])
        laws -= laws.mean(1, keepdims=True)
        one, two = (laws * laws * laws).mean(1) / (spreads := laws.std(1)) ** 3
        if abs(self.skew - one) < (two - one) / 2:
            return self.spread / float(spreads[0]), True
        averaged = one < self.skew < -_LEAST_SKEW
        return self.spread / SPECKLE_DB * SKEW / self.skew if averaged else 0.0, False


def find_floor(level: Float) -> Floor:
    """Return the darkest parts of a B-scan.

    Parameters
    ----------
    level : (depth, A-scans) float32 array
        The B-scan on any logarithmic scale. Parts with NaN pixels are left out.

    Returns
    -------
    Floor
        It has no pixels if no part is free of NaN.
    """
    rows, columns = (min(pair) for pair in zip(_TILE, level.shape, strict=True))
    down, across = len(level) // rows, level.shape[1] // columns
    tiles = level[: down * rows, : across * columns].reshape(down, rows, across, columns)
    means = tiles.sum(1).sum(2).ravel() / (rows * columns)
    if not (order := np.argsort(means)[: np.isfinite(means).sum()]).size:
        return Floor(level[:0, 0])
    darkest = order[order.size // 100]
    limit = means[darkest] + _ALIKE * tiles[darkest // across, :, darkest % across].std()
    empty = order[means[order] <= limit]
    some = empty[:: math.ceil(empty.size / _MOST)]
    pixels = tiles[some // across, :, some % across]
    noise = pixels - pixels.mean(2, keepdims=True)
    squares, share = noise * noise, empty.size / order.size
    if not (variance := float(squares.mean())) or rows < 2:
        return Floor(pixels.ravel(), share)
    skew = float((squares * noise).mean()) / variance**1.5
    alike = float(np.clip((noise[:, 1:] * noise[:, :-1]).mean() / variance, 1 / 16, 0.99))
    grain = 2 * math.sqrt(math.log(0.5) / math.log(alike))  # that of a Gaussian
    return Floor(pixels.ravel(), share, math.sqrt(variance * columns / (columns - 1)), skew, grain)
