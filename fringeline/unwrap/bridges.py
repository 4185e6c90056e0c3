"""Carry whole turns across narrow gaps of NaN, such as a dead column or a masked vane."""

import numpy as np
from scipy import sparse

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float, Index, Mask
from fringeline.unwrap.runs import Runs

_WIDEST = 24  # px; across more, a slope foretells too little
_SLOPE_PX = 3  # over which the slope at a gap's edge is taken
_LEAST_TRUST = 0.01  # so that islands without confidence are joined too


def bridge(phase: Float, confidence: Float, runs: Runs, turns: Float, settled: Mask) -> Float:
    """Return the islands' turns, changed so that each new one continues its neighbours.

    `runs` are those of the phase's known pixels, and `turns` is what each island is to be shifted
    by. `settled` islands keep theirs, and so does the largest of a group that reaches none.
    """
    from scipy.sparse import csgraph  # here, since few frames have islands

    # Node 0 stands for all that is settled.
    nodes = np.where(settled, 0, np.arange(1, runs.parts + 1)).astype(np.int32)
    labels = runs.painted(runs.labels - 1, phase.shape, -1)
    shifted, owners = phase + TURN * turns[labels], nodes[labels]
    both = _crossings(shifted, confidence, owners), _crossings(shifted.T, confidence.T, owners.T)
    one, other, more, weight = map(np.concatenate, zip(*both, strict=True))
    shape = runs.parts + 1, runs.parts + 1
    votes = sparse.csr_array((weight, (one, other)), shape)
    sums = sparse.csr_array((weight * more, (one, other)), shape)
    votes, sums = votes + votes.T, sums - sums.T
    # Each island is tied to node 0 more weakly than by any crossing, the largest least so.
    sizes = np.bincount(runs.labels - 1, runs.ends - runs.starts)
    faint = sizes / sizes.sum() * (_LEAST_TRUST / _WIDEST) ** 2
    ties = sparse.csr_array((faint, (np.zeros_like(nodes), np.arange(1, shape[0]))), shape)
    tree = csgraph.minimum_spanning_tree(-(votes + ties))
    parents = csgraph.breadth_first_order(tree, 0, directed=False)[1].clip(0)
    pairs = parents, np.arange(shape[0])
    change = np.rint(sums[pairs] / np.where(votes[pairs] > 0, votes[pairs], 1))
    while parents.any():
        change, parents = change + change[parents], parents[parents]
    return np.asarray(turns + change[nodes], np.float32)


def _crossings(phase: Float, confidence: Float, nodes: Index) -> tuple[np.ndarray, ...]:
    """Return each gap along the rows: its two nodes, the turns that the second lacks, a weight."""
    runs, columns = Runs.of(phase == phase), phase.shape[1]
    values, trust, owners = phase.ravel(), confidence.ravel(), nodes.ravel()
    lasts, firsts = runs.ends[:-1] - 1, runs.starts[1:]
    near = (firsts - lasts <= _WIDEST + 1) & (firsts // columns == lasts // columns)
    (gaps,) = (near & (owners[lasts] != owners[firsts])).nonzero()
    last, first, spans = lasts[gaps], firsts[gaps], (runs.ends - runs.starts - 1).clip(0, _SLOPE_PX)
    before, after = spans[gaps], spans[gaps + 1]
    rise = values[last] - values[last - before] + values[first + after] - values[first]
    foretold = values[last] + (first - last) * rise / np.maximum(before + after, 1)
    sure = np.maximum(np.minimum(trust[last], trust[first]), _LEAST_TRUST)
    return owners[last], owners[first], (foretold - values[first]) / TURN, sure / (first - last)
