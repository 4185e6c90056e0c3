"""Herraez unwrapping: join neighbours in order of smoothness (Applied Optics 41, 7437, 2002).

The joins form a minimum spanning tree, and the phase is cut only on edges outside that tree. There
are two ways to the same cuts: build the tree, or follow the roughest edges from each residue. The
second touches few pixels when residues are few or close together, so it is tried first.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float, Index
from fringeline.common.compiled import kernel
from fringeline.unwrap.jumps import Jumps, checked_phase, find_jumps, find_residues, integrate
from fringeline.unwrap.quality import Ranks, edge_ranks

Heap = NDArray[np.int64]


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
    jumps = find_jumps(phase)
    charge = find_residues(jumps)
    residues = np.count_nonzero(charge)
    if not residues:
        return integrate(phase, jumps)
    ranks = edge_ranks(phase, joins)
    if residues < phase.size / 16 and _cut_from_residues(jumps, charge, ranks, phase.size // 4):
        return integrate(phase, jumps)
    return _join_pixels(phase, find_jumps(phase), ranks)


def _cut_from_residues(jumps: Jumps, charges: Jumps, ranks: Ranks, budget: int) -> bool:
    """Cancel every residue by changing `jumps`; return False if `budget` steps are too few.

    From a residue, always cross the roughest edge that leads to a new loop (Prim's algorithm on
    the dual graph), until an opposite residue or the border takes the charge.
    """
    marks = np.zeros(charges.size, np.int32), np.empty(charges.size, np.uint8)
    return _walk(jumps, charges, ranks, budget, *marks, np.empty(4 * budget + 8, np.int64))


@kernel
def _walk(
    jumps: Jumps, charges: Jumps, ranks: Ranks, budget: int, seen: Index, entered: Ranks, heap: Heap
) -> bool:
    rows, columns = charges.shape
    size, whole = rows * columns, budget
    jump, charge, rank = jumps.reshape(-1), charges.reshape(-1), ranks.reshape(-1)
    # For a loop's top, right, bottom and left side: its edge, the loop beyond, and its sign.
    edge, beyond, sign = (0, size + 1, columns, size), (-columns, 1, columns, -1), (1, 1, -1, -1)
    search = 0
    for start in range(size):
        while charge[start]:
            if budget < whole * (0.9 - start / size):  # at this rate it will not last
                return False
            search += 1
            carried = 1 if charge[start] > 0 else -1
            loop, count, side, outside = start, 0, 0, False
            while not outside and charge[loop] * carried >= 0:
                budget -= 1
                if budget < 0:
                    return False
                seen[loop], entered[loop] = search, side
                for side in range(4):
                    index = loop + edge[side]
                    count = _push(heap, count, int(rank[index]) << 40 | index << 2 | side)
                while True:
                    top, count = heap[0], _pop(heap, count)
                    side = top & 3
                    loop = (top >> 2 & (1 << 38) - 1) - edge[side] + beyond[side]
                    outside = loop < 0 or loop >= size - columns or loop % columns == columns - 1
                    if outside or seen[loop] != search:
                        break
            charge[start] -= carried
            if not outside:
                charge[loop] += carried
            while loop != start:
                loop -= beyond[side]
                jump[loop + edge[side]] -= carried * sign[side]
                side = entered[loop]
    return True


@kernel
def _push(heap: Heap, count: int, value: int) -> int:
    at = count
    while at and heap[(at - 1) >> 1] < value:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = value
    return count + 1


@kernel
def _pop(heap: Heap, count: int) -> int:
    count -= 1
    value, at = heap[count], 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += heap[child + 1] > heap[child]
        if heap[child] <= value:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = value
    return count


@kernel
def _smoothest_first(ranks: Ranks, room: Index) -> Index:
    """Return the edges inside the frame, smoothest first, by a stable counting sort."""
    rows, columns = ranks.shape[1:]
    starts = np.zeros(257, np.int64)
    for axis in range(2):
        for y in range(rows - axis):
            for x in range(columns - 1 + axis):
                starts[np.int64(ranks[axis, y, x]) + 1] += 1
    starts = np.cumsum(starts)
    order = room[: starts[-1]]
    for axis in range(2):
        for y in range(rows - axis):
            for x in range(columns - 1 + axis):
                order[starts[ranks[axis, y, x]]] = (axis * rows + y) * columns + x
                starts[ranks[axis, y, x]] += 1
    return order


def _join_pixels(phase: Float, jumps: Jumps, ranks: Ranks) -> Float:
    """Unwrap by Kruskal's algorithm, over a union-find forest in which each pixel counts turns."""
    order = _smoothest_first(ranks, np.empty(ranks.size, np.int32))
    return _join(
        phase, jumps.ravel(), order, np.zeros((phase.size, 2), np.int32), np.empty_like(phase)
    )


@kernel
def _join(phase: Float, jump: Jumps, order: Index, forest: Index, out: Float) -> Float:
    size, columns = phase.size, phase.shape[1]
    # For each pixel: its parent (for a root, minus the group's size), and turns above the parent.
    forest[:, 0] = -1
    for edge in order:
        a = edge if edge < size else edge - size
        root_a, turns_a = _root(forest, a)
        root_b, turns_b = _root(forest, a + (1 if edge < size else columns))
        if root_a != root_b:
            between = turns_a + jump[edge] - turns_b
            if forest[root_a, 0] > forest[root_b, 0]:
                root_a, root_b, between = root_b, root_a, -between
            forest[root_a, 0] += forest[root_b, 0]
            forest[root_b, 0], forest[root_b, 1] = root_a, between
    source, target, first = phase.reshape(-1), out.reshape(-1), _root(forest, 0)[1]
    for pixel in range(size):
        target[pixel] = source[pixel] + TURN * np.float32(_root(forest, pixel)[1] - first)
    return out


@kernel
def _root(forest: Index, start: int) -> tuple[int, int]:
    pixel, total = np.uint64(start), 0
    while forest[pixel, 0] >= 0:
        parent = np.uint64(forest[pixel, 0])
        if forest[parent, 0] >= 0:  # halve the path on the way
            forest[pixel, 0] = forest[parent, 0]
            forest[pixel, 1] += forest[parent, 1]
        total += forest[pixel, 1]
        pixel = np.uint64(forest[pixel, 0])
    return int(np.int64(pixel)), total
