"""Doubt the parts of a field whose light lies at the aperture's edge, and so mostly beyond it."""

import numpy as np

from fringeline.common.angles import TURN, atan2
from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import kernel

_BLOCK = 4  # px a side that share one slope
_SAFE, _LOST = 0.8, 0.96  # of the way to the aperture's edge, for a confidence of 1 and of 0
_F = np.float32


@kernel
def doubt_band_edge(confidence: Float, field: Complex, steepest: Float) -> None:
    """Lower the confidence, in place, where the field is as steep as its aperture can pass.

    A steeper phase does not show as such. It fades, and what is left has the slope of the edge.

    Parameters
    ----------
    steepest : (2 + directions,) array
        The two sides of a pixel, in any unit; then the aperture's radii at even angles from the
        columns' axis towards the rows', in radians per that unit.
    """
    rows, columns = field.shape
    high, wide, radii = steepest[0], steepest[1], steepest[2:]
    least = radii.min() * _F(_SAFE)
    for top in range(0, rows if min(rows, columns) > _BLOCK else 0, _BLOCK):
        y = min(top, rows - 1 - _BLOCK)
        for left in range(0, columns, _BLOCK):
            x, down, across = min(left, columns - 1 - _BLOCK), np.complex64(0), np.complex64(0)
            for k in range(_BLOCK):
                down += field[y + k + 1, x + 2] * np.conj(field[y + k, x + 2])
                across += field[y + 2, x + k + 1] * np.conj(field[y + 2, x + k])
            v, u = atan2(down.imag, down.real) / high, atan2(across.imag, across.real) / wide
            if v * v + u * u <= least * least:
                continue
            direction = int(np.rint(atan2(v, u) / TURN * radii.size)) % radii.size
            depth = np.sqrt(v * v + u * u) / radii[direction]
            trust = max((_F(_LOST) - depth) / _F(_LOST - _SAFE), _F(0))
            for i in range(top, min(top + _BLOCK, rows)):
                for j in range(left, min(left + _BLOCK, columns)):
                    confidence[i, j] = min(confidence[i, j], trust)
