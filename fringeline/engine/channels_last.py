"""Go between planes of float32 and bf16 with the channels last, as OpenVINO holds them inside.

OpenVINO's own conversions take a quarter as long as a small network.
"""

import numpy as np

from fringeline.common import lanes
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, load, narrowed, read, store, transpose, widened, write
from fringeline.common.parallel import split_if_large


def to_channels_last(planes: Float, halves: np.ndarray) -> None:
    """Round an even number of planes into `halves`, which is (rows, columns, planes) of bf16."""
    _convert(np.ascontiguousarray(planes), halves, True)


def from_channels_last(halves: np.ndarray) -> Float:
    """Return the planes of such an array."""
    _convert(planes := np.empty((halves.shape[2], *halves.shape[:2]), np.float32), halves, False)
    return planes


def _convert(planes: Float, halves: np.ndarray, narrow: bool) -> None:
    flat = planes.reshape(len(planes), -1)
    pairs = halves.reshape(-1, len(planes)).view(np.float32)

    def work(first: int, last: int) -> None:
        _exchange(flat, pairs, narrow, first, last, lanes.empty(2, WIDTH, WIDTH))

    split_if_large(work, -(-len(pairs) // WIDTH), planes.size // 4)


@inner_loop
def _exchange(
    planes: Float, pairs: Float, narrow: bool, first: int, last: int, squares: Float
) -> None:
    for start in range(WIDTH * first, WIDTH * last, WIDTH):
        cells = min(WIDTH, len(pairs) - start)
        for pair in range(0, pairs.shape[1], WIDTH):
            count = min(WIDTH, pairs.shape[1] - pair)
            for n in range(count if narrow else 0):
                k = 2 * (pair + n)
                both = narrowed(read(planes, (k, start), 0), read(planes, (k + 1, start), 0))
                store(squares, (0, n, 0), both)
            for n in range(0 if narrow else cells):
                store(squares, (0, n, 0), read(pairs, (start + n, pair), 0))
            transpose(squares, 0, squares, (1, 0, 0), WIDTH)
            for n in range(cells if narrow else 0):
                write(pairs, (start + n, pair), load(squares, (1, n, 0)))
            for n in range(0 if narrow else count):
                even, odd = widened(load(squares, (1, n, 0)))
                write(planes, (2 * (pair + n), start), even)
                write(planes, (2 * (pair + n) + 1, start), odd)
