"""A hologram's power spectrum in coarse cells, and the background that fringes must stand over."""

import math
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage, sparse

from fringeline.common.arrays import Float

Frequency = tuple[float, float]  # (row, column) in cycles per pixel

_CELLS = 192  # a side, which resolves the band of fringes 45 px apart
_BINS_AVERAGED = 24  # into a cell, so that noise scatters by a fifth
_TAPER = 0.12  # of each end of the frame; more would hide the steep edges of a curved wavefront
_RING_QUANTILE = 0.2  # the two sidebands may fill most of a ring
_LAST_RING = 0.55  # cycles per pixel; the corners beyond it are too small to judge alone
_BROAD = 20.0  # times the background, which a picture's own texture does not reach
_STANDS_OUT = 4.0  # times the background, which noise does not reach in any cell


def signed(frequency: np.ndarray) -> np.ndarray:
    """Return frequencies as sampling shows them, from -0.5 to 0.5 cycles per pixel."""
    return np.asarray((frequency + 0.5) % 1 - 0.5)


class PowerSpectrum:
    """The power density of a frame, in cells that are laid out like a 2-D FFT's bins.

    Parameters
    ----------
    hologram : (rows, columns) array
        A finite camera frame, in any unit of intensity.

    Attributes
    ----------
    density : 2-D array
        Scaled so that its mean is the frame's variance.
    background : 2-D array
        What lies under any fringes: the camera's noise and the zero order, which are both much
        the same all round a ring about zero frequency.
    excess : 2-D array
        What stands over the background.
    broad : 2-D bool array
        Where that is so high and so wide that it is a band, and no part of the zero order.
    """

    def __init__(self, hologram: Float) -> None:
        down, across = (_window(n) for n in hologram.shape)
        windowed = hologram * down[:, None] * across
        level = np.float32(windowed.sum(dtype=float) / (down.sum() * across.sum()))
        windowed -= level * down[:, None] * across
        size = [fft.next_fast_len(n, real=True) for n in hologram.shape]
        bins = np.abs(fft.rfft2(windowed, size)).astype(float) ** 2
        bins[:, [0] if size[1] % 2 else [0, -1]] /= 2  # these columns are their own mirror images
        rows, columns = (_pooling(n, min(n, _CELLS)) for n in size)
        half = (columns[:, : bins.shape[1]] @ (rows @ bins).T).T
        whole = (half + np.roll(half[::-1, ::-1], 1, (0, 1))) / (down @ down) / (across @ across)
        # Pooling has averaged about two cells' worth of bins already.
        lacking = _BINS_AVERAGED * whole.size / hologram.size - 2
        self.density = ndimage.gaussian_filter(
            whole, math.sqrt(max(lacking, 0) / (4 * np.pi)), mode="wrap"
        )
        self.axes = [fft.fftfreq(n) for n in whole.shape]
        self.cell = 1 / min(whole.shape)
        self.radius = self.distance((0, 0))
        self._rings = np.rint(np.minimum(self.radius, _LAST_RING) / self.cell).astype(np.int16)
        by_level = np.argsort(self.density, None)
        self._by_ring = by_level[np.argsort(self._rings.ravel()[by_level], kind="stable")]
        # Rounding in single precision is noise too, and all that a computed frame may have.
        self._rounding = 1e-12 * float(np.abs(hologram).max()) ** 2
        self.background = self.ring_level(np.ones(whole.shape, bool), _RING_QUANTILE)
        self.excess = self.over(self.background)
        self.broad = ndimage.minimum_filter(self.density, 3, mode="wrap") > _BROAD * self.background

    def ring_level(self, among: np.ndarray, quantile: float) -> np.ndarray:
        """Return for each cell a quantile of the density on its ring, among the chosen cells."""
        rings, order = self._rings, self._by_ring
        counts = np.bincount(rings[among])
        ordered = self.density.ravel()[order[among.ravel()[order]]]
        places = (np.cumsum(counts) - counts + (quantile * counts).astype(int))[counts > 0]
        levels = np.interp(np.arange(rings.max() + 1), np.flatnonzero(counts), ordered[places])
        return np.asarray(np.maximum(levels, self._rounding)[rings])

    def over(self, level: np.ndarray) -> np.ndarray:
        """Return the density less a level, where that is more than noise explains, and else 0."""
        return np.asarray((self.density - level) * (self.density > _STANDS_OUT * level))

    def offsets(self, origin: Frequency) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's row and column frequency from `origin`, ready to broadcast."""
        return signed(self.axes[0] - origin[0])[:, None], signed(self.axes[1] - origin[1])

    def distance(self, origin: Frequency) -> np.ndarray:
        """Return each cell's distance from `origin`, in cycles per pixel."""
        rows, columns = self.offsets(origin)
        return np.asarray(np.sqrt(rows**2 + columns**2))

    def cells(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the cells that hold these frequencies, given along the last axis."""
        index = np.rint(frequencies * self.density.shape).astype(int) % self.density.shape
        return index[..., 0], index[..., 1]

    def along(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the density on a straight line between two frequencies."""
        count = 2 + math.ceil(2 * math.dist(start, end) / self.cell)
        return np.asarray(self.density[self.cells(np.linspace(start, end, count))])


def _window(length: int) -> Float:
    inward = (np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5) / length
    return np.asarray(np.sin(np.pi / 2 * np.minimum(inward / _TAPER, 1)) ** 2, np.float32)


@lru_cache(4)
def _pooling(bins: int, cells: int) -> sparse.csr_array:
    """Return the matrix that averages bins into cells, sharing each between its two nearest."""
    share, below = np.modf(np.arange(bins) * cells / bins)
    places = np.concatenate([below, below + 1]).astype(int) % cells, np.tile(np.arange(bins), 2)
    weights = np.concatenate([1 - share, share])
    weights /= np.bincount(places[0], weights)[places[0]]
    return sparse.csr_array((weights, places), (cells, bins))
