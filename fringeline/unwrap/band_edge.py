"""Doubt the parts of a field whose light lies at the aperture's edge, and so mostly beyond it."""

import numpy as np

from fringeline.common.angles import TURN, atan2
from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import kernel

_BLOCK = 4  # px a side that share one slope
# How far towards the aperture's edge a slope is at half confidence: in full light, in light that
# has faded, and in the frame's outermost pixels, which show the phase of those further in.
_BRIGHT_EDGE, _FADED_EDGE, _OUTERMOST_EDGE = 0.88, 0.68, 0.35
_FULL_LIGHT = 0.6  # of the frame's bright level
_SPAN = 0.16  # from full confidence to none
_F = np.float32


@kernel
def doubt_band_edge(confidence: Float, field: Complex, steepest: Float, bright: float) -> None:
    """Lower the confidence, in place, where the field is as steep as its aperture can pass.

    A steeper phase does not show as such. It fades, and what is left has the slope of the edge.

    Parameters
    ----------
    steepest : (2 + directions,) array
        The two sides of a pixel, in any unit; then the aperture's radii at even angles from the
        columns' axis towards the rows', in radians per that unit.
    bright
        The amplitude of the frame's bright parts.
    """
    rows, columns = field.shape
    high, wide, radii = steepest[0], steepest[1], steepest[2:]
    least = radii.min() * _F(_FADED_EDGE - _SPAN / 2)
    for top in range(0, rows if min(rows, columns) > _BLOCK else 0, _BLOCK):
        y = min(top, rows - 1 - _BLOCK)
        for left in range(0, columns, _BLOCK):
            x, down, across = min(left, columns - 1 - _BLOCK), np.complex64(0), np.complex64(0)
            for k in range(_BLOCK):
                down += field[y + k + 1, x + 2] * np.conj(field[y + k, x + 2])
                across += field[y + 2, x + k + 1] * np.conj(field[y + 2, x + k])
            v, u = atan2(down.imag, down.real) / high, atan2(across.imag, across.real) / wide
            outermost = min(top, left) == 0 or top + _BLOCK >= rows or left + _BLOCK >= columns
            if v * v + u * u <= least * least and not outermost:
                continue
            direction = int(np.rint(atan2(v, u) / TURN * radii.size)) % radii.size
            depth = np.sqrt(v * v + u * u) / radii[direction]
            light = min(abs(field[y + 2, x + 2]) / (_FULL_LIGHT * bright + 1e-30), 1.0)
            inner = _FADED_EDGE + (_BRIGHT_EDGE - _FADED_EDGE) * light
            for i in range(top, min(top + _BLOCK, rows)):
                for j in range(left, min(left + _BLOCK, columns)):
                    edge = inner if 0 < i < rows - 1 and 0 < j < columns - 1 else _OUTERMOST_EDGE
                    confidence[i, j] = min(confidence[i, j], max(0.5 + (edge - depth) / _SPAN, 0))
