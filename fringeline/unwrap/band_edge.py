"""Doubt the parts of a field whose light lies at the aperture's edge, and so mostly beyond it."""

import numpy as np

from fringeline.common.angles import TURN, atan2
from fringeline.common.arrays import Float
from fringeline.common.compiled import inline
from fringeline.common.lanes import WIDTH, Lanes, every, read, shuffler, store
from fringeline.unwrap.strips import ROW_MULTIPLE

BLOCK = ROW_MULTIPLE  # px a side that share one slope
# How far towards the aperture's edge a slope is at half confidence: in full light, in light that
# has faded, and in the frame's outermost pixels, which show the phase of those further in.
_BRIGHT_EDGE, _FADED_EDGE, _OUTERMOST_EDGE = 0.88, 0.68, 0.35
_FULL_LIGHT = 0.6  # of the frame's bright level
_SPAN = 0.16  # from full confidence to none
_F, _U = np.float32, np.uint64
# Of 16 complex numbers, the real parts of every fourth and then their imaginary ones.
_fourths = shuffler([0, 8, 16, 24, 1, 9, 17, 25] * 2)
_paired = shuffler([0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23])
_reals, _imaginaries = (shuffler([*range(k, k + 8), *range(k + 16, k + 24)]) for k in (0, 8))


def room_for_ceilings(columns: int) -> Float:
    """Return the `lines` for `find_ceilings`, which leaves the last one to its caller."""
    return np.ones((6, columns + 2 * WIDTH), np.float32)


@inline
def find_ceilings(field: Float, steepest: Float, bright: float, top: int, lines: Float) -> None:
    """Bound the confidence where the field is as steep as its aperture can pass.

    A steeper phase does not show as such. It fades, and what is left has the slope of the edge.

    Parameters
    ----------
    field : (rows, 2 x columns) array
        Real and imaginary parts in turn.
    steepest : (2 + directions,) array
        The two sides of a pixel, in any unit; then the aperture's radii at even angles from the
        columns' axis towards the rows', in radians per that unit.
    bright
        The amplitude of the frame's bright parts.
    top
        The first of `BLOCK` rows, which share their bounds.
    lines
        The first gets those bounds, and the second those for the frame's first or last row.
    """
    rows, columns, radii = field.shape[0], field.shape[1] // 2, steepest[2:]
    if min(rows, columns) <= BLOCK:
        return
    blocks, least = (columns + BLOCK - 1) // BLOCK, radii[0]
    for direction in range(radii.size):
        least = min(least, radii[direction])
    least *= _F(_FADED_EDGE - _SPAN / 2)
    for group in range(0, blocks - 1 + WIDTH, WIDTH):
        block = min(group, blocks - 1)  # the last is moved in from the frame's edge
        y, x = min(top, rows - 1 - BLOCK), min(BLOCK * block, columns - 1 - BLOCK)
        v, u, power = _slopes(field, y, x)
        v, u = v / steepest[0], u / steepest[1]
        store(lines, (2, block), np.sqrt(v * v + u * u))
        store(lines, (3, block), atan2(v, u) * (radii.size / TURN))
        store(lines, (4, block), min(np.sqrt(power) / (_FULL_LIGHT * bright + 1e-30), 1))
    for x in range(0, columns, WIDTH):
        store(lines, (0, x), every(1))
    outermost = top == 0 or top + BLOCK >= rows
    for block in range(blocks):
        slope = lines[2, block]
        if slope > least or ((outermost or block == 0 or block == blocks - 1) and slope >= 0):
            depth = slope / radii[int(np.rint(lines[3, block]))]  # from the end, if negative
            edge = _F(_FADED_EDGE) + _F(_BRIGHT_EDGE - _FADED_EDGE) * lines[4, block]
            inner, outer = _ceiling(edge, depth), _ceiling(_F(_OUTERMOST_EDGE), depth)
            for x in range(BLOCK * block, BLOCK * block + BLOCK):
                lines[0, _U(x)] = outer if x == 0 or x == columns - 1 else inner
                lines[1, _U(x)] = outer
        elif outermost:
            for x in range(BLOCK * block, BLOCK * block + BLOCK):
                lines[1, _U(x)] = 1


@inline
def _ceiling(edge: np.float32, depth: np.float32) -> np.float32:
    return max(_F(0.5) + (edge - depth) / _F(_SPAN), _F(0))


@inline
def _slopes(field: Float, y: int, x: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return the slopes down and across 16 blocks from this corner on, and their middles' power."""
    down = across = power = every(0)
    for axis in range(2):
        real = imag = p = q = every(0)
        for k in range(BLOCK + 1):
            row, at = y + (2 if axis else k), 2 * (x + (k if axis else 2))
            left = _paired(_four_blocks(field, row, at), _four_blocks(field, row, at + 2 * WIDTH))
            at += 4 * WIDTH
            right = _paired(_four_blocks(field, row, at), _four_blocks(field, row, at + 2 * WIDTH))
            r, s = _reals(left, right), _imaginaries(left, right)
            real, imag, p, q = real + r * p + s * q, imag + s * p - r * q, r, s
            power = r * r + s * s if k == 2 else power
        down, across = across, atan2(imag, real)
    return down, across, power


@inline
def _four_blocks(field: Float, row: int, at: int) -> Lanes:
    return _fourths(read(field, (row, at), 0), read(field, (row, at + WIDTH), 0))
