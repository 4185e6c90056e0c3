"""Between a B-scan and the means of its blocks of A-scans."""

from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop


def block_means(scan: Float, count: int) -> Float:
    """Average a B-scan over blocks of neighbouring A-scans.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan, in any unit.
    count : int
        The number of blocks, whose widths are as equal as they can be.

    Returns
    -------
    (depth, count) float32 array
        Each row's mean in each block.
    """
    means = np.empty((len(scan), count), np.float32)
    _means(scan, np.arange(count + 1) * scan.shape[1] // count, means)
    return means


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
    out = np.empty_like(scan)
    values = np.ascontiguousarray(blocks, np.float32)
    _subtract(scan, values, *_spread(scan.shape[1], blocks.shape[1]), out)
    return out


@lru_cache(maxsize=4)
def _spread(columns: int, blocks: int) -> tuple[np.ndarray, Float]:
    """Return each stretch's first column, and how far along its stretch each column lies.

    A stretch runs from one block's centre to the next.
    """
    position = np.clip((np.arange(columns) + 0.5) * blocks / columns - 0.5, 0, blocks - 1.001)
    return np.searchsorted(position, np.arange(blocks)), (position % 1).astype(np.float32)


@inner_loop
def _means(scan: Float, edges: np.ndarray, means: Float) -> None:
    for y in range(len(scan)):
        for block in range(len(edges) - 1):
            part, total = scan[y, edges[block] : edges[block + 1]], np.float32(0)
            for x in range(part.size):
                total += part[x]
            means[y, block] = total / part.size


@inner_loop
def _subtract(scan: Float, blocks: Float, starts: np.ndarray, along: Float, out: Float) -> None:
    for y in range(len(scan)):
        for block in range(len(starts) - 1):
            first, last = starts[block], starts[block + 1]
            left, rise = blocks[y, block], blocks[y, block + 1] - blocks[y, block]
            source, target, share = scan[y, first:], out[y, first:], along[first:]
            for x in range(last - first):
                target[x] = source[x] - left - rise * share[x]
