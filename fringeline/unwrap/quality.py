"""How rough a wrapped phase is at each pixel, and across each pair of neighbours."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fringeline.common.angles import wrap_scalar
from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inline, inner_loop
from fringeline.unwrap.strips import in_strips

Ranks = NDArray[np.uint8]
MISSING = 255  # the rank of an edge that touches a NaN
_BROKEN = 100.0  # what a join of no strength adds: twice the cost of a step of half a turn
_F = np.float32


@inline
def _bend(before: np.float32, here: np.float32, after: np.float32) -> np.float32:
    second = wrap_scalar(before - here) - wrap_scalar(here - after)
    return _F(4) if np.isnan(second) else second * second


def price_edges(
    price: Callable[..., None], phase: Float, joins: Float | None, out: np.ndarray, wanted: Mask
) -> None:
    """Call `price(phase, rough, joins, wanted, top, out)` on strips that have wanted rows.

    `rough` is the roughness from the row `top` on, with one row more than the strip. `joins` is one
    row of ones if there are none.
    """
    strengths = np.ones((2, 1, phase.shape[1]), _F) if joins is None else joins
    strengths = np.ascontiguousarray(strengths, _F)

    def strip(top: int, bottom: int) -> None:
        if wanted[top:bottom].any():
            rough = np.empty((bottom + 1 - top, phase.shape[1]), _F)
            _roughness(phase, wanted, top, rough)
            price(phase, rough, strengths, wanted, top, out)

    in_strips(strip, phase.shape)


@inner_loop
def _roughness(phase: Float, wanted: Mask, top: int, out: Float) -> None:
    """Sum the squared second differences in four directions (Herraez et al. 2002).

    A border pixel cannot be judged, so it counts as somewhat rougher than the one further in.
    """
    rows, columns = phase.shape
    for own in range(top, min(top + len(out), rows)):
        y, whole, row = min(max(own, 1), rows - 2), out[own - top], out[own - top, 1:]
        if rows < 3 or columns < 3:
            for x in range(columns):
                whole[x] = 0
        elif wanted[own] or wanted[own - 1]:
            nw, n, ne = phase[y - 1], phase[y - 1, 1:], phase[y - 1, 2:]
            w, c, e = phase[y], phase[y, 1:], phase[y, 2:]
            sw, s, se = phase[y + 1], phase[y + 1, 1:], phase[y + 1, 2:]
            factor = _F(1 if y == own else 2)
            for x in range(columns - 2):
                straight = _bend(w[x], c[x], e[x]) + _bend(n[x], c[x], s[x])
                row[x] = factor * (straight + _bend(nw[x], c[x], se[x]) + _bend(ne[x], c[x], sw[x]))
            whole[0], whole[-1] = _F(2) * whole[1], _F(2) * whole[-2]


@inner_loop
def rank_edges(
    phase: Float, rough: Float, joins: Float, wanted: Mask, top: int, out: Ranks
) -> None:
    """For `price_edges`: each edge's roughness, laid out like jumps, in 255 logarithmic steps."""
    for y in range(top, top + len(rough) - 1):
        for axis in range(min(2, len(phase) - y) if wanted[y] else 0):
            ends, far = phase[y + axis, 1 - axis :], rough[y - top + axis, 1 - axis :]
            _rank(
                phase[y], ends, rough[y - top], far, joins[axis, y % joins.shape[1]], out[axis, y]
            )


@inline
def _rank(a: Float, b: Float, rough_a: Float, rough_b: Float, join: Float, out: Ranks) -> None:
    for x in range(b.size):
        step = wrap_scalar(a[x] - b[x])
        # A step near half a turn is a coin toss, however smooth its surroundings are.
        cost = rough_a[x] + rough_b[x] + step * step * step * step * _F(0.5)
        cost += _F(_BROKEN) * (_F(1) - join[x]) * (_F(1) - join[x])
        # A float's leading bits are its logarithm: 16 steps an octave, from 2^-7 up.
        rank = np.int32((_F(cost).view(np.int32) >> 19) - 120 * 16)
        out[x] = MISSING if np.isnan(cost) else min(max(rank, np.int32(0)), np.int32(MISSING - 1))


@inline
def join_weight(strength: np.float32) -> np.float32:
    """Return what a join counts for in a fit or a cut, from 0.01 to 1."""
    strength = min(strength, _F(1)) if strength > _F(0.1) else _F(0.1)
    return strength * strength
