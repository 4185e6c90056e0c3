"""Measure the noise in a B-scan's darkest parts, which gives its floor and the size of a dB."""

import math
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.speckle import SKEW

_TILE = 8, 64  # rows and A-scans, whose mean is known to a sixteenth of one pixel's noise
_ALIKE = 0.25  # of one pixel's noise: tiles so little over the darkest hold nothing more
_MOST = 48  # tiles, which give the noise's strength to about 1%
_SKEW_ERROR = 0.17  # halfway to the skewness of two looks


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

    @property
    def single_look(self) -> bool:
        """Whether the noise was neither averaged nor clipped, so that it spreads by 5.57 dB."""
        return abs(self.skew - SKEW) < _SKEW_ERROR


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
