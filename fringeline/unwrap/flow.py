"""The cheapest flow that cancels all residues, by successive shortest paths on the grid of loops.

From each residue, Dijkstra's search runs to the nearest opposite one or to the border, and may
undo earlier cuts on its way. Potentials keep the costs that it sees from being negative, which
also proves that the flow so far is the cheapest (Ahuja, Magnanti and Orlin, Network Flows, 9.7).
"""

from collections.abc import Callable

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from fringeline.common.arrays import Index, Mask
from fringeline.common.compiled import inline, inner_loop, signed
from fringeline.unwrap.jumps import Jumps, Loops
from fringeline.unwrap.residues import (
    DONE,
    NEEDS_PRICES,
    OUTSIDE,
    TOO_LONG,
    UNPRICED,
    cancel_residues,
    sides_of_a_loop,
)

Costs = NDArray[np.int16]  # of one turn more and of one turn less, each laid out like jumps
BUCKETS = 8192  # of the queue, one for each distance; over the sum of any edge's two costs
# Steps at which a search is put off to the next round. If long ones ran first, they would take the
# partners of close pairs and leave those a long way to go: pure noise would take 5 times the steps.
_REACHES = 8, 64, 512, 4096, 2**62
_FAR = 2**31 - 1
_POTENTIAL, _DISTANCE = range(2)  # a loop's columns. Distances count from 1, and 0 is unseen.
_LOOP, _NEXT = range(2)  # an entry's columns in the queue
_U = np.uint64


def cut_cheapest(loops: Loops, costs: Costs, price: Callable[[Mask], None], budget: int) -> bool:
    """Cancel every residue by changing the jumps; return False if `budget` steps are too few.

    `price` fills in `costs`, as for `cancel_residues`.
    """
    size = loops.charges.size
    cuts, nodes = np.zeros(2 * size, np.int16), np.zeros((size, 2), np.int32)
    queue = np.empty((4 * min(budget, size) + 8, 2), np.int32), np.empty(BUCKETS, np.int32)
    entered, filled = np.empty(size, np.uint8), np.empty(BUCKETS // 64, np.uint64)
    left, grid = np.array([budget]), (loops.jumps.ravel(), loops.charges, costs.reshape(2, -1))

    def search(starts: np.ndarray) -> int:
        for reach in _REACHES:
            ended = _cancel(
                *grid, starts, reach, left, cuts, nodes, entered, queue[0], queue[1], filled
            )
            starts = starts[loops.charges.ravel()[starts] != 0]
            if ended != DONE or not starts.size:
                break
        return ended

    return cancel_residues(loops, price, search)


@inner_loop
def _cancel(
    jumps: Jumps,
    charges: Jumps,
    costs: Costs,
    starts: np.ndarray,
    reach: int,
    budget: np.ndarray,
    cuts: Jumps,
    nodes: Index,
    entered: np.ndarray,
    entries: Index,
    heads: Index,
    filled: np.ndarray,
) -> int:
    """Cancel the residues whose search ends within `reach` steps, and take those from `budget`."""
    size, charge = charges.size, charges.reshape(-1)
    edge, beyond, sign = sides_of_a_loop(charges.shape[0], charges.shape[1])
    for start in starts:
        while charge[start]:
            carried = 1 if charge[start] > 0 else -1
            for word in range(filled.size):
                filled[word] = 0
            loop, distance, count, steps, most = start, 1, 1, 0, min(reach, budget[0])
            shortest, last, exit_side, end = _FAR, 0, 0, 0
            entries[0, _LOOP], nodes[start, _DISTANCE] = start, 1
            while distance < shortest and steps < most:
                steps += 1
                base = distance + carried * nodes[_U(loop), _POTENTIAL]
                for side in range(4):
                    at, turn = _U(loop + edge[side]), -carried * sign[side]
                    other = loop + beyond[side]
                    other += size if other < 0 else 0
                    undoes = cuts[at] * turn < 0
                    cost = costs[_U((turn < 0) != undoes), at]
                    total = base + (-cost if undoes else cost)
                    total -= carried * nodes[_U(other), _POTENTIAL]
                    known, there = nodes[_U(other), _DISTANCE], charge[_U(other)]
                    if (total < shortest) & ((total < known) | (known == 0)):
                        if (there * carried < 0) | (there >= OUTSIDE):
                            shortest, last, exit_side, end = total, loop, side, other
                        else:
                            nodes[_U(other), _DISTANCE], entered[_U(other)] = total, side
                            count = _push(entries, heads, filled, count, other, total)
                while distance < shortest:
                    distance, loop = _pop(entries, heads, filled, distance, shortest)
                    if nodes[_U(loop), _DISTANCE] == distance:
                        break
            budget[0] -= steps
            for entry in range(count):
                node = _U(entries[entry, _LOOP])
                seen = nodes[node, _DISTANCE]
                nodes[node, _POTENTIAL] += carried * min(seen - distance, 0) * (seen > 0)
                nodes[node, _DISTANCE] = 0
            if distance < shortest:
                if budget[0] <= 0:
                    return TOO_LONG
                break
            if charge[end] == UNPRICED:
                return NEEDS_PRICES
            charge[start] -= carried
            charge[end] += 0 if charge[end] == OUTSIDE else carried
            while True:
                cuts[last + edge[exit_side]] -= carried * sign[exit_side]
                jumps[last + edge[exit_side]] -= carried * sign[exit_side]
                if last == start:
                    break
                exit_side = signed(entered[last])
                last -= beyond[exit_side]
    return DONE


@inline
def _push(
    entries: Index, heads: Index, filled: np.ndarray, count: int, loop: int, distance: int
) -> int:
    """Put a loop in its distance's bucket. `filled` has a bit for each bucket that holds any."""
    bucket = _U(distance & BUCKETS - 1)
    word, bit = bucket >> _U(6), _U(1) << (bucket & _U(63))
    entries[_U(count), _LOOP] = loop
    entries[_U(count), _NEXT] = heads[bucket] * (filled[word] & bit != 0)
    heads[bucket] = count
    filled[word] |= bit
    return count + 1


@inline
def _pop(
    entries: Index, heads: Index, filled: np.ndarray, distance: int, limit: int
) -> tuple[int, int]:
    """Take out the nearest loop from this distance on, and return both; or `limit` if it is."""
    bits = filled[_U((distance & BUCKETS - 1) >> 6)] >> _U(distance & 63)
    while not bits:
        distance = (distance | 63) + 1
        if distance >= limit:
            return limit, 0
        bits = filled[_U((distance & BUCKETS - 1) >> 6)]
    distance += signed(trailing_zeros(bits))
    bucket = _U(distance & BUCKETS - 1)
    entry = _U(heads[bucket])
    heads[bucket] = entries[entry, _NEXT]
    filled[bucket >> _U(6)] ^= _U(entries[entry, _NEXT] == 0) << (bucket & _U(63))
    return min(distance, limit), signed(entries[entry, _LOOP])
