"""Estimate the error that a frame's edges ring into its phase.

The demodulator undoes it for an even field. What is left grows with the field's slope at the edge,
and with how it differs from the opposite edge, which is its neighbour to the transform.
"""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import kernel
from fringeline.preprocess.holography.phase_noise import RANDOM

# Fitted to simulated set-ups. Lengths are in resolution cells.
_AT_THE_EDGE = 0.15  # the ringing's RMS over the field's change in one
_OPPOSITE = 0.5  # what a difference from the opposite edge counts for, beside such a change
_FADES = 14.0  # the aperture's soft edge damps it over this distance
_ALONG = 3  # px to each side, over which it is averaged
_F = np.float32


def add_ringing(uncertainty: Float, phase: Float, light: Float, resolution: float) -> None:
    """Raise `uncertainty` in place, in a margin round the frame.

    Parameters
    ----------
    uncertainty, phase, light : (rows, columns) float32 arrays
        One sigma and the phase in radians, and the amplitude in any unit.
    resolution : float
        The size of the finest detail that the aperture passes, in px.
    """
    _add(uncertainty, phase, light, max(resolution, 1.0))


@kernel
def _add(uncertainty: Float, phase: Float, light: Float, resolution: float) -> None:
    _from_top(uncertainty[:, ::-1], phase[:, ::-1], light[:, ::-1], resolution)
    _from_top(uncertainty[::-1], phase[::-1], light[::-1], resolution)
    _from_top(uncertainty[::-1].T, phase[::-1].T, light[::-1].T, resolution)
    _from_top(uncertainty[:, ::-1].T, phase[:, ::-1].T, light[:, ::-1].T, resolution)


@kernel
def _apart(a: _F, one: _F, b: _F, other: _F) -> float:
    """Return the squared distance between two phasors, or 0 if one is missing."""
    square = (a - b) ** 2 + 4 * a * b * np.sin((one - other) / 2) ** 2
    return 0.0 if np.isnan(square) else square


@kernel
def _from_top(uncertainty: Float, phase: Float, light: Float, resolution: float) -> None:
    (rows, columns), step = phase.shape, round(resolution)
    if min(rows, columns) <= 2 * step:
        return
    running = np.zeros(columns + 1)
    for x in range(columns):
        a, own, beside = light[step, x], phase[step, x], x + step if x < step else x - step
        slope = _apart(a, own, light[2 * step, x], phase[2 * step, x])
        slope += _apart(a, own, light[step, beside], phase[step, beside]) / 2
        opposite = _apart(a, own, light[rows - 1 - step, x], phase[rows - 1 - step, x])
        running[x + 1] = running[x] + slope * (resolution / step) ** 2 + _OPPOSITE**2 * opposite
    source = np.empty(columns, np.float32)
    for x in range(columns):
        first, last = max(x - _ALONG, 0), min(x + _ALONG + 1, columns)
        source[x] = max(running[last] - running[first], 0) / (last - first)
    for y in range(min(rows, int(1.5 * _FADES * resolution))):
        depth = y / resolution
        share = _F((_AT_THE_EDGE / (1 + depth) * np.exp(-((depth / _FADES) ** 2))) ** 2)
        for x in range(columns):
            variance = uncertainty[y, x] ** 2 + share * source[x] / (light[y, x] ** 2 + _F(1e-12))
            uncertainty[y, x] = np.sqrt(RANDOM if variance > RANDOM else variance)
