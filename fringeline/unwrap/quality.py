"""How rough a wrapped phase is at each pixel, and across each pair of neighbours."""

import numpy as np
from numpy.typing import NDArray

from fringeline.common.angles import wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel

Ranks = NDArray[np.uint8]
MISSING = 255  # the rank of an edge that touches a NaN
_BROKEN = 100.0  # what a join of no strength adds: twice the cost of a step of half a turn
_F = np.float32


@kernel
def _bend(before: np.float32, here: np.float32, after: np.float32) -> np.float32:
    second = wrap_scalar(before - here) - wrap_scalar(here - after)
    return _F(4) if np.isnan(second) else second * second


def roughness(phase: Float) -> Float:
    """Return the sum of squared second differences in four directions (Herraez et al. 2002).

    A border pixel cannot be judged, so it counts as somewhat rougher than the one further in.
    """
    return _roughness(phase, np.zeros(phase.shape, np.float32))


@kernel
def _roughness(phase: Float, out: Float) -> Float:
    rows, columns = phase.shape
    if rows < 3 or columns < 3:
        return out
    for y in range(1, rows - 1):
        nw, n, ne = phase[y - 1], phase[y - 1, 1:], phase[y - 1, 2:]
        w, c, e = phase[y], phase[y, 1:], phase[y, 2:]
        sw, s, se = phase[y + 1], phase[y + 1, 1:], phase[y + 1, 2:]
        row = out[y, 1:]
        for x in range(columns - 2):
            straight = _bend(w[x], c[x], e[x]) + _bend(n[x], c[x], s[x])
            row[x] = straight + _bend(nw[x], c[x], se[x]) + _bend(ne[x], c[x], sw[x])
        out[y, 0], out[y, -1] = _F(2) * out[y, 1], _F(2) * out[y, -2]
    for x in range(columns):
        out[0, x], out[-1, x] = _F(2) * out[1, x], _F(2) * out[-2, x]
    return out


def edge_ranks(phase: Float, joins: Float | None = None) -> Ranks:
    """Return the roughness of each edge, laid out like jumps, in 255 logarithmic steps."""
    ranks = np.full((2, *phase.shape), MISSING, np.uint8)
    strengths = np.ones((2, 1, phase.shape[1])) if joins is None else joins
    return _ranks(phase, roughness(phase), np.ascontiguousarray(strengths, np.float32), ranks)


@kernel
def _ranks(phase: Float, rough: Float, joins: Float, ranks: Ranks) -> Ranks:
    rows, columns = phase.shape
    cost = np.empty(columns, np.float32)
    for y in range(rows):
        right, below = joins[0, y % joins.shape[1]], joins[1, y % joins.shape[1]]
        _rank(phase[y, :-1], phase[y, 1:], rough[y], rough[y, 1:], right, cost, ranks[0, y])
        if y + 1 < rows:
            _rank(phase[y], phase[y + 1], rough[y], rough[y + 1], below, cost, ranks[1, y])
    return ranks


@inner_loop
def _rank(
    a: Float, b: Float, rough_a: Float, rough_b: Float, join: Float, cost: Float, out: Ranks
) -> None:
    for x in range(a.size):
        step = wrap_scalar(a[x] - b[x])
        # A step near half a turn is a coin toss, however smooth its surroundings are.
        cost[x] = rough_a[x] + rough_b[x] + step * step * step * step * _F(0.5)
        cost[x] += _F(_BROKEN) * (_F(1) - join[x]) * (_F(1) - join[x])
    bits = cost.view(np.uint32)
    for x in range(a.size):
        # A float's leading bits are its logarithm: 16 steps an octave, from 2^-7 up.
        rank = int(bits[x] >> np.uint32(19)) - 120 * 16
        out[x] = MISSING if np.isnan(cost[x]) else min(max(rank, 0), MISSING - 1)


def join_weights(joins: Float) -> Float:
    """Return what each join counts for in a fit or a cut, from 0.01 to 1."""
    return np.square(np.clip(joins, 0.1, 1))
