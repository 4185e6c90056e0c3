"""Find how a hologram's noise varies over the frame: its variance rises in line with the light.

The line's two ends are measured, since a camera's gain and dark level are not known.
"""

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, every, read, total
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.noise import as_probed, clearance

_BLOCKS = 12  # along each axis of the map
_ROWS = 12  # that are read in each block
_PATCH = 32  # px: the side of the squares in which the noise is measured
_PATCHES = 7  # of them in the dimmest blocks, and as many in the brightest
_EMPTIEST = 160  # of a patch's 544 bins
_EVEN = (
    0.15  # a spread in the light, over the fringes' amplitude, that changes the noise too little
)
_LEAST = 0.03  # of the brightest blocks' variance; the line is not trusted further down


class ShotNoise:
    """Maps the noise of holograms whose orders lie as this sideband has them."""

    def __init__(self, sideband: Sideband) -> None:
        clear = clearance(sideband, fft.fftfreq(_PATCH)[:, None], fft.rfftfreq(_PATCH))
        self._empty = np.argsort(-clear, None, "stable")[:_EMPTIEST]
        taper = np.blackman(_PATCH + 2)[1:-1]
        self._window = np.outer(taper, taper).astype(np.float32)

    def __call__(self, hologram: np.ndarray, fringes: float) -> Float | None:
        """Return the noise's RMS in blocks, over what `NoiseProbe` reads; None if it is even.

        `fringes` is their amplitude, in the hologram's unit.
        """
        if min(hologram.shape) < 4 * _PATCH:
            return None
        _average_blocks(hologram, light := np.empty((_BLOCKS, _BLOCKS), np.float32))
        order = light.argsort(None)
        # The ends of a ranking may be a few odd blocks, so the patches reach a fifth of the way in.
        ends = np.concatenate([order[2 : 4 * _PATCHES : 4], order[-3 : -4 * _PATCHES - 1 : -4]])
        dim, bright = light.ravel()[ends[[_PATCHES // 2, -1 - _PATCHES // 2]]].tolist()
        if bright - dim <= _EVEN * fringes:
            return None
        centres = (np.stack(np.divmod(ends, _BLOCKS), 1) + 0.5) / _BLOCKS * hologram.shape
        corners = (centres.astype(int) - _PATCH // 2).clip(0, np.subtract(hologram.shape, _PATCH))
        patches = np.stack([hologram[y : y + _PATCH, x : x + _PATCH] for y, x in corners.tolist()])
        patches = patches - patches.mean((1, 2), np.float32, keepdims=True)
        bins = fft.rfft2(patches * self._window).reshape(2, _PATCHES, -1)[..., self._empty]
        low, high = np.median(np.square(np.abs(bins), dtype=float), (1, 2)).tolist()
        if high <= low:
            return None
        variance = np.maximum(1 + (light - bright) * ((1 - low / high) / (bright - dim)), _LEAST)
        return np.sqrt(variance / np.float32(as_probed(variance.mean(0))))


@inner_loop
def _average_blocks(hologram: np.ndarray, out: Float) -> None:
    """The rows are read at uneven steps, so that no fringes keep pace with them."""
    rows, columns = hologram.shape
    for i in range(_BLOCKS):
        for j in range(_BLOCKS):
            out[i, j] = 0
        for k in range(_ROWS):
            row = hologram[int((i + (k + k * k * 0.618 % 1) / _ROWS) * rows / _BLOCKS)]
            for j in range(_BLOCKS):
                part, sums = row[j * columns // _BLOCKS : (j + 1) * columns // _BLOCKS], every(0)
                for x in range(0, part.size, WIDTH):
                    sums += read(part, x, 0)
                out[i, j] += total(sums) / (part.size * _ROWS)
