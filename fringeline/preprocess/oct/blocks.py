"""Between a B-scan and the means of its blocks of A-scans."""

from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop


def block_means(scan: Float, count: int) -> Float:
    """(rows, count)."""
    means = np.empty((len(scan), count), np.float32)
    _means(scan, np.arange(count + 1) * scan.shape[1] // count, means)
    return means


def subtract_blocks(scan: Float, blocks: np.ndarray, columns: Float | None = None) -> Float:
    """`scan` less two or more `blocks`, interpolated between centres, and a value per column."""
    out = np.empty_like(scan)
    offsets = np.zeros(scan.shape[1], np.float32) if columns is None else columns
    values = np.ascontiguousarray(blocks, np.float32)
    _subtract(scan, values, *_spread(scan.shape[1], blocks.shape[1]), offsets, out)
    return out


@lru_cache(maxsize=4)
def _spread(columns: int, blocks: int) -> tuple[np.ndarray, Float]:
    """Where each stretch between two blocks' centres starts, and how far along each column is."""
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
def _subtract(
    scan: Float, blocks: Float, starts: np.ndarray, along: Float, columns: Float, out: Float
) -> None:
    for y in range(len(scan)):
        for block in range(len(starts) - 1):
            first, last = starts[block], starts[block + 1]
            left, rise = blocks[y, block], blocks[y, block + 1] - blocks[y, block]
            source, target, share, stripe = (
                scan[y, first:],
                out[y, first:],
                along[first:],
                columns[first:],
            )
            for x in range(last - first):
                target[x] = source[x] - left - rise * share[x] - stripe[x]
