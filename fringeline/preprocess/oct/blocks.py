"""Subtract from a B-scan what some of its A-scans have, or its blocks of them."""

from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, read, write


def subtract_blocks(scan: Float, blocks: np.ndarray) -> Float:
    """Subtract block values from a B-scan, interpolating them between the blocks' centres.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan, in any unit.
    blocks : (depth, count) array
        The values of two or more blocks, in the scan's unit.

    Returns
    -------
    (depth, A-scans) float32 array
        The difference, as a new array.
    """
    scan, out = np.ascontiguousarray(scan), np.empty(scan.shape, np.float32)
    values = np.ascontiguousarray(blocks, np.float32)
    _subtract(scan, values, *_spread(scan.shape[1], blocks.shape[1]), out)
    return out


@inner_loop
def subtract_columns(scan: Float, columns: np.ndarray, values: Float) -> None:
    """Subtract (depth, n) values from n of a B-scan's A-scans, in place."""
    for y in range(len(scan)):
        for k in range(columns.size):
            scan[y, columns[k]] -= values[y, k]


@lru_cache(maxsize=4)
def _spread(columns: int, blocks: int) -> tuple[np.ndarray, Float]:
    """Return each stretch's first column, and how far along its stretch each column lies.

    A stretch runs from one block's centre to the next.
    """
    position = np.clip((np.arange(columns) + 0.5) * blocks / columns - 0.5, 0, blocks - 1.001)
    return np.searchsorted(position, np.arange(blocks)), (position % 1).astype(np.float32)


@inner_loop
def _subtract(scan: Float, blocks: Float, starts: np.ndarray, along: Float, out: Float) -> None:
    for y in range(len(scan)):
        # What is written beyond a stretch's end, the next one overwrites.
        for block in range(len(starts) - 1):
            left, rise = blocks[y, block], blocks[y, block + 1] - blocks[y, block]
            for x in range(starts[block], starts[block + 1], WIDTH):
                write(out, (y, x), read(scan, (y, x), 0) - (left + rise * read(along, x, 0)))
