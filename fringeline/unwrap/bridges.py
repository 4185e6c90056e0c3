"""Carry whole turns across narrow gaps of NaN, such as a dead column or a masked vane.

A gap may also part two samples, so it is crossed only where one surface plainly runs through it.
"""

import numpy as np
from scipy import sparse

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float, Index, Mask
from fringeline.common.layout import TRUSTED
from fringeline.unwrap.runs import Runs

_WIDEST = 12  # px; across more, a slope foretells too little
_SLOPE_PX = 3  # over which the slope at a gap's edge is taken
_MOST_MISS = 1.0  # rad by which either side may miss the other, beyond whole turns
_LEAST_SUPPORT = 2 / 3  # of the crossings between two islands, which must all give one answer
_LEAST_WEIGHT = 0.05  # so that a few lucky crossings among untrusted ones are no majority


def bridge(phase: Float, confidence: Float, runs: Runs, turns: Float, settled: Mask) -> Float:
    """Return the islands' turns, changed so that each new one continues its neighbours.

    `runs` are those of the phase's known pixels, and `turns` is what each island is to be shifted
    by. `settled` islands keep theirs, and a group that reaches none keeps its median's.
    """
    from scipy.sparse import csgraph  # here, since few frames have islands

    # Node 0 stands for all that is settled.
    nodes = np.where(settled, 0, np.arange(1, runs.parts + 1)).astype(np.int32)
    labels = runs.painted(runs.labels - 1, phase.shape, -1)
    across = _crossings(phase, confidence, labels, runs)
    down = _crossings(phase.T, confidence.T, labels.T, Runs.of(~np.isnan(phase.T)))
    one, other, more, weight, sure = map(np.concatenate, zip(across, down, strict=True))
    more, new = more + turns[one] - turns[other], nodes[one] != nodes[other]
    crossings = (each[new] for each in (nodes[one], nodes[other], more, weight, sure))
    one, other, more, support = _agreed(*crossings)
    if not one.size:
        return turns
    shape = runs.parts + 1, runs.parts + 1
    bridges, steps = (sparse.csr_array((each, (one, other)), shape) for each in (support, more))
    # Each island is tied to node 0 more weakly than by any bridge.
    faint = np.full(runs.parts, support.min() / 2)
    ties = sparse.csr_array((faint, (np.zeros_like(nodes), np.arange(1, shape[0]))), shape)
    tree = csgraph.minimum_spanning_tree(-(bridges + ties))
    parents = csgraph.breadth_first_order(tree, 0, directed=False)[1].clip(0)
    change = (steps - steps.T)[parents, np.arange(shape[0])]
    while parents.any():
        change, parents = change + change[parents], parents[parents]
    groups = csgraph.connected_components(bridges, directed=False)[1]
    change -= np.where(groups == groups[0], 0, _medians(change, runs.sizes(), groups)[groups])
    return np.asarray(turns + change[nodes], np.float32)


def _medians(values: Float, weights: np.ndarray, groups: Index) -> Float:
    """Return each group's weighted median."""
    order, totals = np.lexsort((values, groups)), np.bincount(groups, weights)
    return values[order[np.searchsorted(weights[order].cumsum(), totals.cumsum() - totals / 2)]]


def _crossings(
    phase: Float, confidence: Float, labels: Index, runs: Runs
) -> tuple[np.ndarray, ...]:
    """Describe each gap along the rows.

    Return its two islands, the turns that the second lacks, its weight, and whether that is sure.
    """
    columns = phase.shape[1]
    values, trust, owners = phase.flat, confidence.flat, labels.flat  # no copies
    lasts, firsts = runs.ends[:-1] - 1, runs.starts[1:]
    near = (firsts - lasts <= _WIDEST + 1) & (firsts // columns == lasts // columns)
    (gaps,) = (near & (owners[lasts] != owners[firsts])).nonzero()
    last, first, spans = lasts[gaps], firsts[gaps], (runs.ends - runs.starts - 1).clip(0, _SLOPE_PX)
    sides = np.array([spans[gaps], spans[gaps + 1]])
    rises = np.array(
        [values[last] - values[last - sides[0]], values[first + sides[1]] - values[first]]
    )
    slopes = rises / np.maximum(sides, 1)
    slopes = np.where(sides > 0, slopes, slopes[::-1])  # a lone pixel has none of its own
    misses = values[last] + (first - last) * slopes - values[first]
    more, least = np.rint(misses.mean(0) / TURN), np.minimum(trust[last], trust[first])
    sure = (np.abs(misses - TURN * more).max(0) < _MOST_MISS) & (least > TRUSTED)
    weight = np.maximum(least, _LEAST_WEIGHT) / (first - last)
    return owners[last], owners[first], more, weight, sure


def _agreed(
    one: Index, other: Index, more: Float, weight: Float, sure: Mask
) -> tuple[np.ndarray, ...]:
    """Return the pairs of nodes whose crossings agree, with their turns and their support."""
    low, high = np.minimum(one, other), np.maximum(one, other)
    more = np.where(one < other, more, -more)
    _, pair = np.unique(low.astype(np.int64) << 32 | high, return_inverse=True)
    _, first, answer = np.unique(pair + 1j * more, return_index=True, return_inverse=True)
    support = np.bincount(answer, weight * sure)
    won = support > _LEAST_SUPPORT * np.bincount(pair, weight)[pair[first]]
    return low[first[won]], high[first[won]], more[first[won]], support[won]
