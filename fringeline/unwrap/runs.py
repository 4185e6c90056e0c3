"""Label the connected parts of a mask by its runs, which are few where the parts are large."""

from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Index, Mask
from fringeline.common.compiled import inline, inner_loop


class Runs(NamedTuple):
    """A mask's unbroken stretches along its rows, in reading order."""

    starts: np.ndarray  # flat indices
    ends: np.ndarray
    labels: Index  # of their parts, from 1 in reading order; parts touch by their pixels' sides
    parts: int

    @classmethod
    def of(cls, mask: Mask) -> "Runs":
        rows, columns = mask.shape
        framed = np.zeros(rows * (columns + 1) + 1, bool)
        framed[1:].reshape(rows, -1)[:, :-1] = mask
        changes = (framed[1:] != framed[:-1]).nonzero()[0]
        labels = np.empty(changes.size // 2, np.int32)
        parts = _label(changes, columns + 1, labels)
        return cls(changes[::2].copy(), changes[1::2].copy(), labels, parts)

    def sizes(self) -> np.ndarray:
        """Return the number of pixels under each label, of which 0 has none."""
        return np.bincount(self.labels, self.ends - self.starts, 1).astype(np.int64)

    def painted(self, values: Index, shape: tuple[int, ...], elsewhere: int = 0) -> Index:
        """Return a map in which each run has its value."""
        out = np.full(shape, elsewhere, np.int32)
        _paint(self.starts, self.ends, values, out.ravel())
        return out


@inner_loop
def _label(changes: np.ndarray, stride: int, labels: Index) -> int:
    """Number the parts, and take the frame's one column out of the runs' indices."""
    above = 0
    for run in range(labels.size):
        labels[run] = run
        start, end = changes[2 * run] - stride, changes[2 * run + 1] - stride
        while changes[2 * above + 1] <= start:
            above += 1
        touched = above
        while changes[2 * touched] < end:
            one, other = root(labels, run), root(labels, touched)
            labels[max(one, other)] = min(one, other)
            touched += 1
    parts = 0
    for run in range(labels.size):
        first = labels[run] == run
        parts += first
        labels[run] = parts if first else labels[labels[run]]
        row = changes[2 * run] // stride
        changes[2 * run] -= row
        changes[2 * run + 1] -= row
    return parts


@inline
def root(parents: Index, member: int) -> int:
    """Return the root of a member's tree, and halve the way there."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@inner_loop
def _paint(starts: np.ndarray, ends: np.ndarray, values: Index, out: Index) -> None:
    for run in range(starts.size):
        stretch, value = out[starts[run] : ends[run]], values[run]
        for i in range(stretch.size):
            stretch[i] = value
