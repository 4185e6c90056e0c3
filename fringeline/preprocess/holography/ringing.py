"""Estimate the error that a frame's edges ring into its phase.

The demodulator undoes it for an even field. What is left grows with the field's slope at the edge,
and with how it differs from the opposite edge, which is its neighbour to the transform.
"""

import numpy as np

from fringeline.common.angles import cos_sin
from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.preprocess.holography.phase_noise import RANDOM

# Fitted to simulated set-ups. Lengths are in resolution cells.
_AT_THE_EDGE = 0.15  # the ringing's RMS over the field's change in one
_OPPOSITE = 0.5  # what a difference from the opposite edge counts for, beside such a change
_FADES = 14.0  # the aperture's soft edge damps it over this distance
_ALONG = 3  # px to each side, over which it is averaged
_F = np.float32


def add_ringing(uncertainty: Float, phase: Float, light: Float, resolution: float) -> None:
    """Raise `uncertainty`, which is C-ordered, in place in a margin round the frame.

    Parameters
    ----------
    uncertainty, phase, light : (rows, columns) float32 arrays
        One sigma and the phase in radians, and the amplitude in any unit.
    resolution : float
        The size of the finest detail that the aperture passes, in px.
    """
    rows, columns = uncertainty.shape
    if min(rows, columns) <= 2 * round(resolution := max(resolution, 1.0)):
        return
    images = uncertainty.ravel(), np.asarray(phase, _F).ravel(), np.asarray(light, _F).ravel()
    depths = np.arange(int(1.5 * _FADES * resolution)) / resolution
    shares = np.square(_AT_THE_EDGE / (1 + depths) * np.exp(-np.square(depths / _FADES)), dtype=_F)
    spare = np.empty(max(rows, columns) + 1)
    # Each edge's first pixel, the steps inwards and along it, and the frame's size in those.
    for first, inward, along, depth, length in (
        (columns - 1, columns, -1, rows, columns),
        ((rows - 1) * columns, -columns, 1, rows, columns),
        ((rows - 1) * columns, 1, -columns, columns, rows),
        (columns - 1, -1, columns, columns, rows),
    ):
        _from_edge(*images, first, inward, along, depth, length, resolution, shares, spare)


@inline
def _apart(phase: Float, light: Float, one: int, other: int) -> float:
    """Return the squared distance between two pixels' phasors, or 0 if one is missing."""
    a, b, sine = light[one], light[other], cos_sin((phase[one] - phase[other]) * _F(0.5))[1]
    square = (a - b) * (a - b) + 4 * a * b * sine * sine
    return square if square == square else 0.0


@inner_loop
def _from_edge(
    uncertainty: Float,
    phase: Float,
    light: Float,
    first: int,
    inward: int,
    along: int,
    depth: int,
    length: int,
    resolution: float,
    shares: Float,
    running: np.ndarray,
) -> None:
    step, running[0] = round(resolution), 0
    for x in range(length):
        own = first + x * along + step * inward
        slope = _apart(phase, light, own, own + step * inward)
        slope += _apart(phase, light, own, own + (step if x < step else -step) * along) / 2
        opposite = _apart(phase, light, own, own + (depth - 1 - 2 * step) * inward)
        slope *= resolution * resolution / (step * step)
        running[x + 1] = running[x] + slope + _OPPOSITE * _OPPOSITE * opposite
    for x in range(length):
        low, high = max(x - _ALONG, 0), min(x + _ALONG + 1, length)
        source = _F(max(running[high] - running[low], 0.0) / (high - low))
        for y in range(min(depth, shares.size)):
            at = np.uint64(first + x * along + y * inward)
            ringing = shares[y] * source / (light[at] * light[at] + _F(1e-12))
            uncertainty[at] = np.sqrt(min(uncertainty[at] * uncertainty[at] + ringing, RANDOM))
