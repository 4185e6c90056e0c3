"""The one rule by which a frame's tilt is told from its carrier."""

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Complex

RULE = "median slope"
_LONGEST = 1 / 4  # of the lit width: most such pairs lie on one side of a step
_LINES, _LAGS, _PLACES = 40, 24, 96  # the pairs are a sample of this many, at most
_DARK = 0.02  # of the bright parts' power, below which a pixel may hold only leakage
_SLIPPERY = 5  # px about a vortex, where a line may slip by a turn
_EDGE = 2  # px of the frame's rim, which are less accurate


def median_slope(field: Complex, noise: float) -> np.ndarray:
    """Return the median slope of a field's phase, between points up to a quarter of it apart.

    This is the Theil-Sen estimate. Cells, steps and gratings tilt as many pairs up as down, or
    only a minority, so a flat background comes out level. A curved wavefront is level in the
    middle of its light, since each pair counts by its power.

    Parameters
    ----------
    field : (rows, columns) complex array
        The demodulated field.
    noise : float
        The RMS of its noise, in the field's unit. Pairs with dark ground between them are left out.

    Returns
    -------
    (2,) array
        The slope down the rows and along them, in rad/px.
    """
    inner = np.s_[_EDGE:-_EDGE, _EDGE:-_EDGE] if min(field.shape) > 4 * _EDGE else np.s_[:, :]
    power = ndimage.uniform_filter(np.abs(field[inner]) ** 2, 3)
    bright = float(np.quantile(power, 0.99))
    lit = power >= min(max(3 * noise**2, _DARK * bright), bright / 4)
    # Noise makes a line slip by whole turns, so faint fringes are smoothed first.
    smooth = ndimage.gaussian_filter(field, min(8 * noise / np.sqrt(bright or 1), 2))[inner]
    lit &= ~_near_vortices(smooth)
    return np.array([_along_rows(smooth.T, lit.T), _along_rows(smooth, lit)])


def _near_vortices(field: Complex) -> np.ndarray:
    down, across = (
        np.angle(field[1:] * field[:-1].conj()),
        np.angle(field[:, 1:] * field[:, :-1].conj()),
    )
    vortices = np.abs(np.diff(down, axis=1) - np.diff(across, axis=0)) > np.pi
    return ndimage.maximum_filter(np.pad(vortices, (0, 1)), _SLIPPERY)


def _along_rows(field: Complex, lit: np.ndarray) -> float:
    lines = np.flatnonzero(lit.any(1))
    if not lines.size:
        return 0.0
    lines = lines[:: -(-lines.size // _LINES)]
    field, lit = field[lines], lit[lines]
    phase, amplitude = np.unwrap(np.angle(field).astype(float)), np.abs(field).astype(float)
    length = lit.shape[1]
    lags = np.unique(np.linspace(1, max(_LONGEST * lit.sum(1).max(), 1), _LAGS).astype(int))
    start = np.arange(0, length, -(-length // _PLACES))[:, None] - lags // 2
    inside = (start >= 0) & (start + lags < length)
    start, end = start * inside, (start + lags) * inside
    dark_before = np.cumsum(~lit, 1)
    whole = inside & lit[:, start] & (dark_before[:, start] == dark_before[:, end])
    whole &= amplitude[:, start] * amplitude[:, end] > 0
    if not whole.any():
        return 0.0
    # A place counts by its light, also where vortices leave it only the short pairs.
    weights = amplitude[:, start] * amplitude[:, end] * inside.sum(1, keepdims=True)
    weights = (weights / np.maximum(whole.sum(2, keepdims=True), 1))[whole]
    slopes = ((phase[:, end] - phase[:, start]) / lags)[whole]
    return float(np.quantile(slopes, 0.5, weights=weights, method="inverted_cdf"))
