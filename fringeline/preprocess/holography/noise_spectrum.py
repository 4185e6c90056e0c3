"""Recognise noise that an aperture has cut off, by its spectrum: level, and then an edge.

A sample's own texture falls off on the way there.
"""

from functools import cache

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float

SIDE = 64  # px, of the squares that are transformed
_FLATTEST = 8  # of them
_LAG = 4  # px, over which their slopes are taken
_EDGES = np.geomspace(0.1, 0.54, 26)  # those that are tried, in cycles per pixel
_RINGS = np.array([(0.3, 0.6), (0.6, 0.9), (1.1, 1.4)])  # as shares of the edge
# Across the edge, the log of the power falls by this, and by this many times its change before.
# A Gaussian spectrum falls by 3 times that change.
_LEAST_FALL, _PER_CHANGE = 1.1, 6
_MOST_CHANGE = 0.3
_MOST_SCATTER = 1.5  # of the log of a ring's bins: 1.28 for noise, and more for lines or fringes
_LOG_BIAS = 0.5772  # by which the mean log of a bin's power lies under the log of its mean
_MEAN_OVER_TYPICAL = 1.12  # of the cells' sums of the finest band


def band_limited_share(wrapped: Float, bands: Float, corners: np.ndarray) -> float:
    """Return such noise's variance over the finest band's typical one, or 0 if none shows.

    Parameters
    ----------
    wrapped : (rows, columns) float32 array
        The phase in radians.
    bands : float32 array
        Its `phase_bands`.
    corners : (n, 2) integer array
        The first row and column of each square to look at.
    """
    if min(bands.shape[1:]) < SIDE:
        return 0
    some = corners[np.argsort(_slopes(wrapped, corners), kind="stable")[:_FLATTEST]]
    parts = np.stack([bands[:4, y : y + SIDE, x : x + SIDE] for y, x in some.tolist()])
    window, rings, radii = _layout()
    power = np.square(np.abs(fft.rfft2(parts.sum(1) * window))).reshape(len(some), -1)
    each = np.log(power + np.float32(1e-20))
    logs = each.mean(0)
    inner, inside, outside = (logs @ rings).reshape(3, -1)
    change = np.abs(inner - inside)
    margin = np.where(change < _MOST_CHANGE, inside - outside - _PER_CHANGE * change, 0)
    if margin[best := margin.argmax()] < _LEAST_FALL:
        return 0
    within = rings[:, len(_EDGES) + best] > 0
    if np.median(each[:, within].std(1)) > _MOST_SCATTER:
        return 0
    typical = np.exp(logs + _LOG_BIAS)
    level = np.exp(min(inner[best], inside[best]) + _LOG_BIAS)
    variance = np.where(radii < _RINGS[1, 1] * _EDGES[best], level, typical).mean()
    finest = np.exp(np.log(np.square(parts[:, 0]).mean((1, 2)) + 1e-20).mean())
    return float(_MEAN_OVER_TYPICAL * variance / finest)


def _slopes(wrapped: Float, corners: np.ndarray) -> Float:
    """Return a rank of each square's slope, which shifts the noise and so blurs its edge."""
    steps = np.arange(0, SIDE, _LAG)
    rows, columns = (
        np.minimum(starts[:, None] + steps, side - 1)
        for starts, side in zip(corners.T, wrapped.shape, strict=True)
    )
    points = wrapped[rows[:, :, None], columns[:, None]]
    down, across = (np.nansum(np.cos(np.diff(points, axis=axis)), (1, 2)) for axis in (1, 2))
    return np.asarray(-down - across)


@cache
def _layout() -> tuple[Float, Float, Float]:
    """Return a window, the weights that average each edge's rings, and each bin's frequency."""
    taper = np.hanning(SIDE + 2)[1:-1]
    window = np.outer(taper, taper) / np.sum(taper**2)
    radii = np.hypot(fft.fftfreq(SIDE)[:, None], fft.rfftfreq(SIDE)).ravel()
    shares = (radii[:, None] / _EDGES)[:, None]
    rings = (shares > _RINGS[:, :1]) & (shares <= _RINGS[:, 1:])
    weights = (rings / rings.sum(0)).reshape(len(radii), -1)
    return window.astype(np.float32), weights.astype(np.float32), radii.astype(np.float32)
