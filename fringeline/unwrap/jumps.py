"""What every unwrapper shares: the whole turns between neighbours, and their integration.

`jumps[0, y, x]` is the number of turns to add in going from (y, x) to its right-hand neighbour,
and `jumps[1, y, x]` in going down. A residue is a 2x2 loop whose jumps do not add up to zero.

Large arrays are made by numpy, not in the kernels: its huge pages halve the time of a large frame.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fringeline.common.angles import TURN, turns
from fringeline.common.arrays import Float, Index
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.errors import FringelineError
from fringeline.unwrap.strips import LIGHT_WORK, in_strips

Jumps = NDArray[np.int16]


def checked_phase(wrapped: ArrayLike, mask: ArrayLike | None, joins: Float | None = None) -> Float:
    """Check a phase, and return it as contiguous float32 with NaN at pixels to be left out."""
    given = np.ma.getdata(wrapped)
    if given.ndim != 2 or not given.size or given.dtype.kind not in "fiu":
        raise FringelineError(
            f"A wrapped phase is a 2-D array of real radians, not {given.dtype} of {given.shape}."
        )
    phase = np.ascontiguousarray(given, np.float32)
    if mask is not None and np.shape(mask) != phase.shape:
        raise FringelineError(f"The mask is {np.shape(mask)}, but the phase is {phase.shape}.")
    if joins is not None and np.shape(joins) != (2, *phase.shape):
        raise FringelineError(f"The joins are {np.shape(joins)}, but the phase is {phase.shape}.")
    for hidden in (np.ma.getmask(wrapped), mask):
        if hidden is not None and np.any(hidden):
            phase = np.where(hidden, np.float32(np.nan), phase)
    if _count_beyond(phase.ravel(), np.float32(1e4)):
        phase = np.where(np.isinf(phase), np.float32(np.nan), phase)
        if _count_beyond(phase.ravel(), np.float32(1e4)):
            raise FringelineError("The phase has values past 10,000; it should be in radians.")
    return phase


@inner_loop
def _count_beyond(values: Float, limit: np.float32) -> int:
    count = 0
    for i in range(values.size):
        count += abs(values[i]) > limit
    return count


class Loops(NamedTuple):
    """A phase's jumps, and the residues that they leave."""

    jumps: Jumps  # those that make every step between neighbours smallest; 0 beside a NaN
    charges: Jumps  # each 2x2 loop's, at its top left pixel; the last row and column are 0
    by_row: Index  # the number of residues

    @classmethod
    def of(cls, phase: Float) -> "Loops":
        maps, by_row = np.empty((3, *phase.shape), np.int16), np.empty(len(phase), np.int32)
        in_strips(
            lambda top, bottom: _loops(phase, top, bottom, maps, by_row), phase.shape, LIGHT_WORK
        )
        return cls(maps[:2], maps[2], by_row)

    @property
    def residues(self) -> int:
        return int(self.by_row.sum())


@inline
def _jump(start: np.float32, end: np.float32) -> np.float32:
    step = start - end
    return turns(np.float32(0) if np.isnan(step) else step)


@inner_loop
def _loops(phase: Float, top: int, bottom: int, maps: Jumps, by_row: Index) -> None:
    for y in range(top, bottom):
        nw, sw = phase[y], phase[min(y + 1, len(phase) - 1)]
        ne, se, across, down, charges = nw[1:], sw[1:], maps[0, y], maps[1, y], maps[2, y]
        count = np.int32(0)
        for x in range(ne.size):
            north, west = _jump(nw[x], ne[x]), _jump(nw[x], sw[x])
            charge = np.int32(north + _jump(ne[x], se[x]) - _jump(sw[x], se[x]) - west)
            across[x], down[x], charges[x] = np.int32(north), np.int32(west), charge
            count = np.int32(count + (charge != 0))
        across[-1], down[-1], charges[-1], by_row[y] = 0, np.int32(_jump(nw[-1], sw[-1])), 0, count


def integrate(phase: Float, jumps: Jumps) -> Float:
    """Add up jumps that have no residues. The first pixel keeps its value."""
    out = np.empty_like(phase)

    def add(top: int, bottom: int) -> None:
        _integrate(phase, jumps, top, bottom, np.empty(phase.shape[1], np.float32), out)

    in_strips(add, phase.shape, LIGHT_WORK)
    return out


@inner_loop
def _integrate(phase: Float, jumps: Jumps, top: int, bottom: int, count: Float, out: Float) -> None:
    """Go down the first column to the row `top`, along that row, and then down every column."""
    level = 0
    for y in range(top):
        level += jumps[1, y, 0]
    for x in range(count.size):
        count[x] = level
        level += jumps[0, top, x]
    for y in range(top, bottom):
        source, target, down = phase[y], out[y], jumps[1, y]
        for x in range(count.size):
            target[x] = source[x] + TURN * count[x]
            count[x] += np.float32(down[x])
