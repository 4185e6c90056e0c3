"""What every unwrapper shares: the whole turns between neighbours, and their integration.

`jumps[0, y, x]` is the number of turns to add in going from (y, x) to its right-hand neighbour,
and `jumps[1, y, x]` in going down. A residue is a 2x2 loop whose jumps do not add up to zero.

Large arrays are made by numpy, not in the kernels: its huge pages halve the time of a large frame.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fringeline.common.angles import TURN, turns
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.errors import FringelineError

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


@kernel
def _count_beyond(values: Float, limit: np.float32) -> int:
    count = 0
    for i in range(values.size):
        count += abs(values[i]) > limit
    return count


def find_jumps(phase: Float) -> Jumps:
    """Return the jumps that make every step between neighbours smallest; 0 beside a NaN."""
    return _jumps(phase, np.zeros((2, *phase.shape), np.int16))


@kernel
def _jumps(phase: Float, jumps: Jumps) -> Jumps:
    rows = len(phase)
    for y in range(rows):
        _row_jumps(phase[y, :-1], phase[y, 1:], jumps[0, y])
        if y + 1 < rows:
            _row_jumps(phase[y], phase[y + 1], jumps[1, y])
    return jumps


@inner_loop
def _row_jumps(start: Float, end: Float, out: Jumps) -> None:
    for x in range(start.size):
        step = start[x] - end[x]
        out[x] = np.int32(turns(np.float32(0) if np.isnan(step) else step))


def find_residues(jumps: Jumps) -> NDArray[np.int16]:
    """Return each 2x2 loop's charge at its top left pixel; the last row and column are 0."""
    return _residues(jumps, np.zeros(jumps.shape[1:], np.int16))


@kernel
def _residues(jumps: Jumps, charge: Jumps) -> Jumps:
    rows, columns = charge.shape
    for y in range(rows - 1):
        top, bottom, left, right = jumps[0, y], jumps[0, y + 1], jumps[1, y], jumps[1, y, 1:]
        out = charge[y]
        for x in range(columns - 1):
            out[x] = top[x] + right[x] - bottom[x] - left[x]
    return charge


def integrate(phase: Float, jumps: Jumps) -> Float:
    """Add up jumps that have no residues: along the first row, then down every column."""
    return _integrate(phase, jumps, np.empty_like(phase))


@kernel
def _integrate(phase: Float, jumps: Jumps, out: Float) -> Float:
    rows, columns = phase.shape
    count = np.zeros(columns, np.float32)
    for x in range(1, columns):
        count[x] = count[x - 1] + jumps[0, 0, x - 1]
    for y in range(rows):
        source, target, down = phase[y], out[y], jumps[1, y]
        for x in range(columns):
            target[x] = source[x] + TURN * count[x]
            count[x] += down[x]
    return out
