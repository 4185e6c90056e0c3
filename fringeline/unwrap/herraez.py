"""Herraez unwrapping: join neighbours in order of smoothness (Applied Optics 41, 7437, 2002).

The joins form a minimum spanning tree, and the phase is cut only on edges outside that tree. There
are two ways to the same cuts: build the tree, or follow the roughest edges from each residue. The
second touches few pixels when residues are few or close together, so it is tried first.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fringeline.common.arrays import Float, Index
from fringeline.common.compiled import inline, inner_loop, signed
from fringeline.unwrap.jumps import Jumps, Loops, checked_phase, integrate
from fringeline.unwrap.quality import Ranks, price_edges, rank_edges
from fringeline.unwrap.residues import (
    DONE,
    NEEDS_PRICES,
    OUTSIDE,
    TOO_LONG,
    UNPRICED,
    cancel_residues,
    sides_of_a_loop,
)
from fringeline.unwrap.tree import join_smoothest

_STEP_PIXELS = 8  # the tree takes as long for this many pixels as the walk for a step
_RESIDUE_STEPS = 4  # the fewest that a residue takes on average, where they are many
Heap = NDArray[np.int64]
_U = np.uint64


def unwrap_herraez(
    wrapped: ArrayLike, mask: ArrayLike | None = None, joins: Float | None = None
) -> Float:
    """Unwrap a 2-D phase by joining neighbouring pixels, the smoothest first [1]_.

    A phase without residues is simply integrated.

    Parameters
    ----------
    wrapped : (rows, columns) array_like
        The real phase in radians, usually in [-pi, pi]. Pixels that are NaN, infinite or masked
        in a masked array are left out.
    mask : (rows, columns) array_like of bool, optional
        True at further pixels to leave out.
    joins : (2, rows, columns) array, optional
        The field's `join_strengths`, which lead the cuts through the dips in its amplitude.

    Returns
    -------
    unwrapped : (rows, columns) float32 array
        The phase in radians, which differs from `wrapped` by whole turns, and is NaN at pixels
        left out. Each island is unwrapped on its own, so its level is open by whole turns.

    Raises
    ------
    FringelineError
        If `wrapped` is empty, not 2-D, not real or has finite values beyond +-10,000, or if
        `mask` or `joins` has another shape.

    References
    ----------
    .. [1] Herraez et al., Applied Optics 41, 7437 (2002).

    Examples
    --------
    >>> import numpy as np
    >>> from fringeline.unwrap import unwrap_herraez
    >>> ramp = np.add.outer(0.5 * np.arange(8), 2.0 * np.arange(8))
    >>> wrapped = np.angle(np.exp(1j * ramp))
    >>> unwrapped = unwrap_herraez(wrapped)
    >>> np.allclose(unwrapped - unwrapped[0, 0], ramp, atol=1e-5)
    True
    """
    phase = checked_phase(wrapped, mask, joins)
    return cut_roughest(phase, Loops.of(phase), joins)


def cut_roughest(phase: Float, loops: Loops, joins: Float | None) -> Float:
    """Return `unwrap_herraez` of a checked phase. Its `loops` are used up."""
    residues, budget = loops.residues, phase.size // _STEP_PIXELS
    if not residues:
        return integrate(phase, loops.jumps)
    if residues * _RESIDUE_STEPS < budget:
        if cut_from_residues(phase, loops, joins, budget):
            return integrate(phase, loops.jumps)
        loops = Loops.of(phase)
    return build_tree(phase, loops, joins)


def build_tree(phase: Float, loops: Loops, joins: Float | None) -> Float:
    """Return the same as `cut_roughest`, in a time that goes by the size alone."""
    ranks = np.empty(loops.jumps.shape, np.uint8)
    price_edges(rank_edges, phase, joins, ranks, np.ones(len(phase), bool))
    return join_smoothest(phase, loops.jumps, ranks)


def cut_from_residues(phase: Float, loops: Loops, joins: Float | None, budget: int) -> bool:
    """Cancel every residue by changing the jumps; return False if `budget` steps are too few.

    From a residue, always cross the roughest edge that leads to a new loop (Prim's algorithm on
    the dual graph), until an opposite residue or the border takes the charge.
    """
    ranks, steps = np.empty(loops.jumps.shape, np.uint8), min(budget, phase.size) + 1
    room = np.zeros(phase.size, np.uint8), np.empty(steps, np.int32), np.empty(4 * steps, np.int64)
    walk = partial(_walk, loops.jumps.ravel(), loops.charges, ranks.ravel(), budget, *room)
    return cancel_residues(loops, partial(price_edges, rank_edges, phase, joins, ranks), walk)


@inner_loop
def _walk(
    jumps: Jumps,
    charges: Jumps,
    ranks: Ranks,
    budget: int,
    entered: Ranks,
    seen: Index,
    heap: Heap,
    starts: np.ndarray,
) -> int:
    """`entered` is 0 at loops that the search has not seen, and else 1 more than the way in."""
    charge, whole = charges.reshape(-1), budget
    edge, beyond, sign = sides_of_a_loop(charges.shape[0], charges.shape[1])
    for done, start in enumerate(starts):
        while charge[start]:
            if budget < whole * (0.8 - done / starts.size):  # at this rate it will not last
                return TOO_LONG
            carried = 1 if charge[start] > 0 else -1
            loop, count, side, steps = start, 0, 0, 0
            while charge[loop] * carried >= 0 and charge[loop] < OUTSIDE:
                if steps == budget:
                    return TOO_LONG
                seen[steps], entered[loop] = loop, side + 1
                steps += 1
                for side in range(4):
                    if not entered[loop + beyond[side]]:
                        index = loop + edge[side]
                        count = _push(heap, count, int(ranks[index]) << 40 | index << 2 | side)
                while entered[loop]:
                    top, count = heap[0], _pop(heap, count)
                    side = top & 3
                    loop = (top >> 2 & (1 << 38) - 1) - edge[side] + beyond[side]
            budget -= steps
            priced = charge[loop] != UNPRICED
            if priced:
                charge[start] -= carried
                charge[loop] += 0 if charge[loop] == OUTSIDE else carried
                while loop != start:
                    loop -= beyond[side]
                    jumps[loop + edge[side]] -= carried * sign[side]
                    side = signed(entered[loop]) - 1
            for step in range(steps):
                entered[seen[step]] = 0
            if not priced:
                return NEEDS_PRICES
    return DONE


@inline
def _push(heap: Heap, count: int, value: int) -> int:
    at = count
    while at and heap[_U((at - 1) >> 1)] < value:
        heap[_U(at)] = heap[_U((at - 1) >> 1)]
        at = (at - 1) >> 1
    heap[_U(at)] = value
    return count + 1


@inline
def _pop(heap: Heap, count: int) -> int:
    count -= 1
    value, at = heap[_U(count)], 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += heap[_U(child + 1)] > heap[_U(child)]
        if heap[_U(child)] <= value:
            break
        heap[_U(at)] = heap[_U(child)]
        at = child
    heap[_U(at)] = value
    return count
