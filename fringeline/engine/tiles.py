"""Run a network over a large frame in equal tiles, so that memory stays bounded."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from fringeline.common.arrays import Float

TILE_PIXELS = 768 * 768
_MARGIN = 48  # px of context on each side of the part of a tile that is kept


def run_tiled(
    run: Callable[[Float], Float], planes: Float, multiple: int, max_pixels: int = TILE_PIXELS
) -> Float:
    """Map planes to others of the same size by an engine's `run`, in tiles if they are large."""
    rows, columns = planes.shape[1:]
    if rows * columns <= max_pixels:
        return np.asarray(run(planes[None])[0])
    height = min(rows, max(math.isqrt(max_pixels), max_pixels // columns))
    out = None
    down, across = _spans(rows, height, multiple), _spans(columns, max_pixels // height, multiple)
    for (y, keep_y), (x, keep_x) in product(down, across):
        tile = run(np.ascontiguousarray(planes[None, :, y, x]))[0]
        out = np.empty((len(tile), rows, columns), np.float32) if out is None else out
        out[:, y, x][:, keep_y, keep_x] = tile[:, keep_y, keep_x]
    return np.asarray(out)


def _spans(length: int, longest: int, multiple: int) -> list[tuple[slice, slice]]:
    """Return each tile's slice of the frame, and the slice of that tile to keep."""
    if length <= longest:
        return [(slice(0, length), slice(0, length))]
    overlap = math.ceil(2 * _MARGIN / multiple) * multiple
    count = math.ceil((length - overlap) / (longest - overlap))
    step = math.ceil((length - overlap) / count / multiple) * multiple
    starts = [min(n * step, length - step - overlap) for n in range(count)]
    return [
        (slice(start, start + step + overlap), slice(overlap // 2 if start else 0, None))
        for start in starts
    ]
