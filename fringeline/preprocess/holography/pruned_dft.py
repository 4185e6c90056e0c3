"""A few bins of the Fourier transform down a real image's columns.

With the length split as A x B, the transform is two rounds of small matrix products, and the second
is done only for the wanted bins. That beats an FFT, which has to compute them all.
"""

import math

import numpy as np

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop

TILE = 96  # columns at a time: the products stay in the cache, and too small for BLAS to thread
_BATCH = 2  # tiles to a call, since each return to Python may have to wait for the GIL


class PrunedDft:
    """A Fourier transform down an image's columns that computes only some bins.

    Parameters
    ----------
    length : int
        The transform's length in px, at least the image's height.
    bins : (count,) int array
        The wanted bins, from 0 to `length` - 1, in the order of the output's rows.
    """

    def __init__(self, length: int, bins: np.ndarray) -> None:
        a = max(d for d in range(1, math.isqrt(2 * length) + 1) if length % d == 0)
        self._a, self._b = a, b = a, length // a
        # A real input's first round needs only half of its outputs; the rest are their conjugates.
        folded = np.minimum(bins % a, -bins % a)
        turn = 2 * np.pi * np.outer(np.arange(a // 2 + 1), np.arange(a)) / a
        self._first = np.stack([np.cos(turn), -np.sin(turn)], 1).reshape(-1, a).astype(np.float32)
        self._groups = folded
        self._places = np.array([np.count_nonzero(folded[:n] == f) for n, f in enumerate(folded)])
        twiddle = np.exp(-2j * np.pi * np.outer(bins, np.arange(b)) / length)
        sign = np.where(bins % a == folded, 1, -1)[:, None]
        rows = np.concatenate([twiddle, 1j * sign * twiddle], 1)
        second = np.zeros((a // 2 + 1, self._places.max() + 1, 2, 2 * b), np.float32)
        second[folded, self._places] = np.stack([rows.real, rows.imag], 1)
        self._second = second.reshape(len(second), -1, 2 * b)

    def __call__(self, image: np.ndarray, mean: float, out: Complex, first: int, last: int) -> None:
        """Fill `out[:, first:last]` with the bins of `image - mean`, padded with zeros.

        Parameters
        ----------
        image : (rows, columns) array
            The real image.
        mean : float
            The level to subtract, in the image's unit.
        out : (count, at least `last`) complex64 array
            Receives one row for each bin, unnormalised.
        first, last : int
            The columns to transform; `last` is excluded.
        """
        most = min(_BATCH, -(-(last - first) // TILE))
        tiles, half = (
            _aligned(most, self._b, self._a, TILE),
            _aligned(most, len(self._first), self._b, TILE),
        )
        done = _aligned(most, *self._second.shape[:2], TILE)
        tiles.fill(0)
        folded = half.reshape(most, len(self._second), -1, TILE)
        for left in range(first, last, most * TILE):
            right = min(left + most * TILE, last)
            count = -(-(right - left) // TILE)
            _load(image, np.float32(mean), left, right, tiles)
            np.matmul(self._first, tiles[:count], out=half[:count].transpose(0, 2, 1, 3))
            np.matmul(self._second, folded[:count], out=done[:count])
            _store(done, self._groups, self._places, left, right, out)


def _aligned(*shape: int) -> Float:
    """Return an empty array that starts on a cache line, as wide vector loads want."""
    block = np.empty(math.prod(shape) + 16, np.float32)
    return block[-block.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


@inner_loop
def _load(image: np.ndarray, mean: np.float32, left: int, right: int, tiles: Float) -> None:
    b = tiles.shape[1]
    for y in range(image.shape[0]):
        for start in range(left, right, TILE):
            source, target = image[y, start:], tiles[(start - left) // TILE, y % b, y // b]
            for x in range(min(TILE, right - start)):
                target[x] = np.float32(source[x]) - mean


@inner_loop
def _store(
    done: Float, groups: np.ndarray, places: np.ndarray, left: int, right: int, out: Complex
) -> None:
    for k in range(groups.size):
        for start in range(left, right, TILE):
            rows, target = done[(start - left) // TILE, groups[k]], out[k, start:]
            re, im = rows[2 * places[k]], rows[2 * places[k] + 1]
            for x in range(min(TILE, right - start)):
                target[x] = complex(re[x], im[x])
