"""Unwrap along the minimum spanning tree of the edges' ranks, by Boruvka's algorithm.

In each round, every group of pixels joins the neighbour across its smoothest edge, and the groups
that result are the nodes of the next round. Unlike Kruskal's algorithm, this runs through memory in
order and hardly branches. Ties go by the edges' order, so there is only one such tree, however the
frame is shared out among the cores.

A `forest` holds the nodes of all rounds, one round after another. Each has a link: its parent in
the low 32 bits, and its turns above that parent in the high ones. An edge is its two nodes, counted
from the round's first, and a number that holds the turns between them, its rank and its axis.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float, Index
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.parallel import share, split
from fringeline.unwrap.jumps import Jumps
from fringeline.unwrap.quality import Ranks

Links = NDArray[np.int64]
_LEAST_PIXELS, _MOST_PIXELS = 30_000, 150_000  # of a band: worth a core, and within its cache
_LEAST_ROWS = 64  # or much of the work would be left for the seams, which one core joins
_MOST_ROUNDS = 32  # each at least halves the nodes
_PARENT, _TURNS = 2**32 - 1, 32
_ORDER, _JUMP = 2**9 - 1, 9
_LEFT, _RIGHT, _UP, _DOWN, _NOWHERE = range(5)
_U = np.uint64


def join_smoothest(phase: Float, jumps: Jumps, ranks: Ranks) -> Float:
    """Return the phase plus the turns that its jumps add up to along the tree."""
    rows, columns = phase.shape
    count = max(min(share(), phase.size // _LEAST_PIXELS), -(-phase.size // _MOST_PIXELS))
    count = max(min(count, rows // _LEAST_ROWS), 1)
    # Two bands share a row, their seam. Its pixels wait until both bands have been joined to them.
    bands = list(pairwise((rows - 1) * band // count for band in range(count + 1)))
    forests, left, out = {}, {}, np.empty_like(phase)

    def grow(first: int, last: int) -> None:
        for band in range(first, last):
            (top, bottom), head, tail = bands[band], band > 0, band < count - 1
            size, seams = (bottom + 1 - top) * columns, (head * columns, tail * columns)
            forest = np.empty(3 * size + _MOST_ROUNDS * sum(seams), np.int64)
            edges, sides = np.empty((2 * size, 3), np.int32), np.empty(size, np.uint8)
            _join_pixels(jumps, ranks, top * columns, sides, forest)
            end = _collapse(forest, 0, size)
            edges = edges[: _list_edges(jumps, ranks, top, bottom + 1, forest, edges)]
            start, end, edges = _contract(forest, size, end, edges, *seams)
            offset = max(band - 1, 0) * columns
            forests[band] = forest[:end], start, offset
            left[band] = edges + np.array([offset, offset, 0], np.int32)

    split(grow, count)
    size = max((count - 1) * columns, 1)
    joined = np.empty(3 * size, np.int64)
    edges = np.concatenate([left[band] for band in range(count)])
    start = _contract(joined, 0, size, edges, 0, 0)[0]
    joined[start] = 0
    _hand_down(joined, start)
    for forest, start, offset in forests.values():
        forest[start:] = joined[offset : offset + forest.size - start] & ~_PARENT
    (forest, start, _), node, level = forests[0], 0, 0
    while node < start:
        node, level = int(forest[node]) & _PARENT, level + (int(forest[node]) >> _TURNS)
    level += int(forest[node]) >> _TURNS  # the first pixel keeps its value

    def add(first: int, last: int) -> None:
        for band in range(first, last):
            (top, bottom), (forest, start, _) = bands[band], forests[band]
            own = slice(top, bottom if band < count - 1 else rows)
            _hand_down(forest, start)
            _add_turns(phase[own].ravel(), forest, level, out[own].ravel())

    split(add, count)
    return out


def _contract(
    forest: Links, start: int, end: int, edges: Index, head: int, tail: int
) -> tuple[int, int, Index]:
    """Run rounds from the nodes `start` to `end`; return the last round's nodes and edges.

    The first `head` and the last `tail` nodes have edges that are not known here. They join no
    others, but others join them.
    """
    best = np.empty(end - start, np.int64)
    while end - start > max(head + tail, 1):
        _join_nodes(edges, head, tail, start, best[: end - start], forest)
        start, end, before = end, _collapse(forest, start, end), start
        edges = edges[: _renumber(edges, forest[before:], start)]
    return start, end, edges


@inner_loop
def _join_pixels(jumps: Jumps, ranks: Ranks, first: int, sides: Ranks, forest: Links) -> None:
    """The first round, from the pixel `first` on. The pixels on the band's border sit it out."""
    size, columns = sides.size, ranks.shape[2]
    across, down = ranks[0].reshape(-1)[first:], ranks[1].reshape(-1)[first:]
    west, east, south, chosen = (
        across[columns - 1 :],
        across[columns:],
        down[columns:],
        sides[columns:],
    )
    for i in range(size - 2 * columns):
        row = min(np.uint16(4 * west[i] + _LEFT), np.uint16(4 * east[i] + _RIGHT))
        chosen[i] = min(row, np.uint16(4 * down[i] + _UP), np.uint16(4 * south[i] + _DOWN)) & 3
    for i in range(0, size, columns):
        sides[i] = sides[i + columns - 1] = _NOWHERE
    for i in range(columns):
        sides[i] = sides[size - 1 - i] = _NOWHERE
        forest[i], forest[size - 1 - i] = i, size - 1 - i
    along, up = jumps[0].reshape(-1)[first:], jumps[1].reshape(-1)[first:]
    left, right, below = along[columns - 1 :], along[columns:], up[columns:]
    beside, under, links = sides[columns + 1 :], sides[2 * columns :], forest[columns:]
    for i in range(size - 2 * columns):
        side, link = chosen[i], 0
        ways = left[i], right[i], up[i], below[i]
        link = (ways[0] << _TURNS) - 1 if side == _LEFT else link
        link = (ways[2] << _TURNS) - columns if side == _UP else link
        # Of two pixels that choose each other, the first is the root.
        link = 1 - (ways[1] << _TURNS) if (side == _RIGHT) & (beside[i] != _LEFT) else link
        link = columns - (ways[3] << _TURNS) if (side == _DOWN) & (under[i] != _UP) else link
        links[i] = link + i + columns


@inner_loop
def _collapse(forest: Links, start: int, end: int) -> int:
    """Give each tree a node of the next round, and link its members to that. Return their end."""
    new = end
    for node in range(start, end):
        link = forest[_U(node)]
        forest[_U(new)] = new
        forest[_U(node)] = new if link == node else link
        new += link == node
    for node in range(start, end):
        link = forest[_U(node)]
        while True:
            for _ in range(3):  # mostly enough, so that the branch is foreseen
                link = (link & ~_PARENT) + forest[_U(link & _PARENT)]
            if link & _PARENT >= end:
                break
        forest[_U(node)] = link
    return new


@inline
def _keep(edges: Index, count: int, one: int, other: int, label: int, start: int) -> int:
    """Put down an edge between the parents of two links, and count it unless they are the same."""
    edges[_U(count), 0], edges[_U(count), 1] = (one & _PARENT) - start, (other & _PARENT) - start
    edges[_U(count), 2] = label + ((one >> _TURNS) - (other >> _TURNS) << _JUMP)
    return count + ((one ^ other) & _PARENT != 0)


@inner_loop
def _list_edges(
    jumps: Jumps, ranks: Ranks, top: int, bottom: int, forest: Links, edges: Index
) -> int:
    count, columns = 0, ranks.shape[2]
    for axis in range(2):
        for y in range(top, bottom - axis):
            jump, rank, ones = jumps[axis, y], ranks[axis, y], forest[(y - top) * columns :]
            others = ones[columns if axis else 1 :]
            for x in range(columns - 1 + axis):
                label = (jump[x] << _JUMP) + 2 * np.int64(rank[x]) + axis
                count = _keep(edges, count, ones[x], others[x], label, (bottom - top) * columns)
    return count


@inner_loop
def _renumber(edges: Index, links: Links, start: int) -> int:
    count = 0
    for edge in range(len(edges)):
        one, other = links[np.uint32(edges[edge, 0])], links[np.uint32(edges[edge, 1])]
        count = _keep(edges, count, one, other, edges[edge, 2], start)
    return count


@inner_loop
def _join_nodes(edges: Index, head: int, tail: int, start: int, best: Links, forest: Links) -> None:
    """Link each node to the one across its smoothest edge."""
    for node in range(best.size):
        best[node] = -1 if node < head or node >= best.size - tail else 2**62
        forest[_U(start + node)] = start + node
    for edge in range(len(edges)):
        one, other = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        key = (edges[edge, 2] & _ORDER) << _TURNS | edge
        best[one], best[other] = min(best[one], key), min(best[other], key)
    for node in range(head, best.size - tail):
        own = _U(best[_U(node)] & _PARENT)
        other, jump = edges[own, 0] + edges[own, 1] - node, edges[own, 2] >> _JUMP
        link = other - node + ((jump if edges[own, 1] == node else -jump) << _TURNS)
        joins = (best[_U(other)] != best[_U(node)]) | (other < node)
        forest[_U(start + node)] += link * joins


@inner_loop
def _hand_down(forest: Links, end: int) -> None:
    """Add to each node before `end` the turns of its parent."""
    for node in range(end - 1, -1, -1):
        link = forest[_U(node)]
        forest[_U(node)] = link + (forest[_U(link & _PARENT)] & ~_PARENT)


@inner_loop
def _add_turns(phase: Float, forest: Links, level: int, out: Float) -> None:
    for i in range(out.size):
        out[i] = phase[i] + TURN * np.float32((forest[i] >> _TURNS) - level)
