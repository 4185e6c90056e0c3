"""Doubt the parts of a field whose light lies at the aperture's edge, and so mostly beyond it."""

import numpy as np

from fringeline.common.angles import TURN, atan2
from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop
from fringeline.unwrap.strips import ROW_MULTIPLE

_BLOCK = ROW_MULTIPLE  # px a side that share one slope
# How far towards the aperture's edge a slope is at half confidence: in full light, in light that
# has faded, and in the frame's outermost pixels, which show the phase of those further in.
_BRIGHT_EDGE, _FADED_EDGE, _OUTERMOST_EDGE = 0.88, 0.68, 0.35
_FULL_LIGHT = 0.6  # of the frame's bright level
_SPAN = 0.16  # from full confidence to none
_F, _U = np.float32, np.uint64


def doubt_band_edge(
    confidence: Float, field: Complex, steepest: Float, bright: float, top: int, bottom: int
) -> None:
    """Lower the confidence, in place, where the field is as steep as its aperture can pass.

    A steeper phase does not show as such. It fades, and what is left has the slope of the edge.

    Parameters
    ----------
    steepest : (2 + directions,) array
        The two sides of a pixel, in any unit; then the aperture's radii at even angles from the
        columns' axis towards the rows', in radians per that unit.
    bright
        The amplitude of the frame's bright parts.
    top, bottom
        The strip of rows to work on.
    """
    if min(field.shape) > _BLOCK:
        blocks = np.empty((5, -(-field.shape[1] // _BLOCK)), np.float32)
        parts = np.ascontiguousarray(field, np.complex64).view(np.float32)
        _doubt(confidence, parts, steepest, _F(_FULL_LIGHT * bright + 1e-30), top, bottom, blocks)


@inner_loop
def _doubt(
    confidence: Float,
    field: Float,
    steepest: Float,
    full: np.float32,
    first: int,
    last: int,
    blocks: Float,
) -> None:
    """`field` has real and imaginary parts in turn. `blocks` is room for one row of them."""
    rows, columns = confidence.shape
    radii = steepest[2:]
    least = radii[0]
    for radius in radii:
        least = min(least, radius)
    least *= _F(_FADED_EDGE - _SPAN / 2)
    slopes, directions, powers = blocks[0], blocks[1], blocks[4]
    for top in range(first, last, _BLOCK):
        _slopes(field, min(top, rows - 1 - _BLOCK), steepest[0], steepest[1], blocks)
        bottom = min(top + _BLOCK, rows)
        for block in range(slopes.size):
            left, right = _BLOCK * block, min(_BLOCK * (block + 1), columns)
            outermost = top == 0 or left == 0 or bottom == rows or right == columns
            if not (slopes[block] > least or (outermost and slopes[block] >= 0)):  # or it is NaN
                continue
            direction = int(np.rint(directions[block] * _F(radii.size)))
            depth = slopes[block] / radii[direction]  # from the end, if it is negative
            light = min(np.sqrt(powers[block]) / full, _F(1))
            inner = _trust(_F(_FADED_EDGE) + _F(_BRIGHT_EDGE - _FADED_EDGE) * light, depth)
            outer = _trust(_F(_OUTERMOST_EDGE), depth) if outermost else inner
            for i in range(top, bottom):
                for j in range(left, right):
                    most = inner if 0 < i < rows - 1 and 0 < j < columns - 1 else outer
                    confidence[_U(i), _U(j)] = min(confidence[_U(i), _U(j)], most)


@inner_loop
def _trust(edge: np.float32, depth: np.float32) -> np.float32:
    return max(_F(0.5) + (edge - depth) / _F(_SPAN), _F(0))


@inner_loop
def _slopes(field: Float, y: int, high: np.float32, wide: np.float32, out: Float) -> None:
    """Put each block's slope in `out[0]`, its direction in turns in `[1]`, its power in `[4]`."""
    middle, last = field[y + 2], field.shape[1] // 2 - 1 - _BLOCK
    down_real, down_imag, real, imag, power = out[0], out[1], out[2], out[3], out[4]
    for block in range(power.size):
        x = 2 * min(_BLOCK * block, last)
        a = b = c = d = _F(0)
        for k in range(_BLOCK):
            p, q = field[_U(y + k), _U(x + 4)], field[_U(y + k), _U(x + 5)]
            r, s = field[_U(y + k + 1), _U(x + 4)], field[_U(y + k + 1), _U(x + 5)]
            a, b = a + r * p + s * q, b + s * p - r * q
            p, q = middle[_U(x + 2 * k)], middle[_U(x + 2 * k + 1)]
            r, s = middle[_U(x + 2 * k + 2)], middle[_U(x + 2 * k + 3)]
            c, d = c + r * p + s * q, d + s * p - r * q
        down_real[block], down_imag[block], real[block], imag[block] = a, b, c, d
        p, q = middle[_U(x + 4)], middle[_U(x + 5)]
        power[block] = p * p + q * q
    for block in range(power.size):
        v = atan2(down_imag[block], down_real[block]) / high
        u = atan2(imag[block], real[block]) / wide
        down_real[block], down_imag[block] = np.sqrt(v * v + u * u), atan2(v, u) / TURN
