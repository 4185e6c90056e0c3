"""Find the sideband of an off-axis hologram in its spectrum."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from fringeline.common.arrays import Float

Carrier = tuple[float, float]  # (row, column) in cycles per pixel

LOWEST_FREQUENCY = 0.022  # a period of 45 px
_CELLS = 192  # the search sums the spectrum into about this many cells a side
_MIN_CONTRAST = 15.0  # a sideband over the rest of its ring around zero frequency
_MIN_VALLEY = 3.0  # a sideband over the lowest point between it and zero frequency
_MIN_SHARE = 0.03  # of the frame's variance
_MIN_VISIBILITY = 0.02


@dataclass(frozen=True)
class Sideband:
    carrier: Carrier
    radius: float  # cycles per pixel


def choose_sideband(carrier: Carrier) -> Carrier:
    """Return the carrier or its mirror image, whichever has column + tan(22.5 deg) x row > 0.

    The boundary lies midway between an axis and a diagonal, where set-ups are rarely aligned.
    """
    row, column = carrier
    return carrier if column + math.tan(math.pi / 8) * row > 0 else (-row, -column)


def find_sideband(hologram: Float, near: Carrier | None = None) -> Sideband | None:
    """Find the sideband of the strongest fringes in a frame.

    Parameters
    ----------
    hologram : (rows, columns) array
        A finite camera frame, in any unit of intensity.
    near : (float, float), optional
        A (row, column) carrier in cycles per pixel. If it is given, the search only asks whether
        that carrier has fringes, and how wide its band is.

    Returns
    -------
    Sideband or None
        The carrier and the band's radius in cycles per pixel, or None if there are no fringes.
    """
    spectrum = _Spectrum(hologram)
    cell = spectrum.strongest_near(near) if near else spectrum.strongest_peak()
    if cell is None:
        return None
    carrier = near or choose_sideband(spectrum.centre_of(spectrum.peak_in(cell)))
    return Sideband(carrier, spectrum.band_radius(carrier))


def _signed(frequency: np.ndarray) -> np.ndarray:
    return np.asarray((frequency + 0.5) % 1 - 0.5)


class _Spectrum:
    """A frame's power spectrum in fine bins and coarse cells, with each ring's median level."""

    def __init__(self, hologram: Float) -> None:
        down, across = (np.hanning(n + 2)[1:-1].astype(np.float32) for n in hologram.shape)
        self.mean = float(down @ hologram @ across / (down.sum() * across.sum()))
        self.steps = [max(1, round(n / _CELLS)) for n in hologram.shape]
        cells = [
            fft.next_fast_len(-(-n // step))
            for n, step in zip(hologram.shape, self.steps, strict=True)
        ]
        size = cells[0] * self.steps[0], cells[1] * self.steps[1]
        windowed = (hologram - np.float32(self.mean)) * down[:, None] * across
        # Scaled so that the bins add up to the frame's variance.
        scale = size[0] * size[1] * float(down @ down) * float(across @ across)
        self.fine = np.abs(fft.fft2(windowed, size)) ** 2 / np.float32(scale)
        summed = self.fine.reshape(cells[0], self.steps[0], -1).sum(1)
        self.power = summed.reshape(*cells, -1).sum(2, dtype=float)
        self.smooth = ndimage.gaussian_filter(self.power, 0.8, mode="wrap")
        self.axes = [
            _signed((np.arange(count) + (step - 1) / (2 * step)) / count)
            for count, step in zip(cells, self.steps, strict=True)
        ]
        self.radius = np.hypot(self.axes[0][:, None], self.axes[1])
        self.lowest = max(LOWEST_FREQUENCY, 3.5 / min(hologram.shape))
        rings = np.rint(np.minimum(self.radius, 0.55) * min(cells)).astype(int)
        self.ring_level = ndimage.median(self.smooth, rings, np.arange(rings.max() + 1))[rings]
        self.excess = np.maximum(self.power - 3 * self.ring_level, 0)

    def distance(self, carrier: Carrier) -> np.ndarray:
        rows, columns = (_signed(axis - f) for axis, f in zip(self.axes, carrier, strict=True))
        return np.asarray(np.hypot(rows[:, None], columns))

    def strongest_peak(self) -> tuple[int, int] | None:
        peaks = self.smooth == ndimage.maximum_filter(self.smooth, 3, mode="wrap")
        peaks &= (self.radius >= self.lowest) & (self.smooth > _MIN_CONTRAST * self.ring_level)
        # The weight favours a true carrier over slow shading, but not over its own harmonics.
        score = ndimage.uniform_filter(self.excess, 5, mode="wrap") * self.radius
        cells = np.argwhere(peaks)[np.argsort(-score[peaks])[:8]]
        return next(((r, c) for r, c in cells if self._isolated(r, c) and self._strong(r, c)), None)

    def strongest_near(self, carrier: Carrier) -> tuple[int, int] | None:
        reach = max(math.hypot(*carrier) / 3, 1 / min(self.power.shape))
        inside = np.where(self.distance(carrier) <= reach, self.smooth, 0)
        row, column = (int(i) for i in np.unravel_index(inside.argmax(), inside.shape))
        stands_out = inside[row, column] > _MIN_CONTRAST * self.ring_level[row, column]
        return (row, column) if stands_out and self._strong(row, column, share=0) else None

    def _isolated(self, row: int, column: int) -> bool:
        """Return whether a gap separates this cell's peak from zero frequency.

        Fringes leave such a gap; an edge in the scene draws a streak instead.
        """
        along = np.linspace(0.2, 0.9, 15)
        path = [
            np.rint(along * axis[i] * n).astype(int)
            for axis, i, n in zip(self.axes, (row, column), self.fine.shape, strict=True)
        ]
        near = np.arange(-1, 2)
        floor = self.fine[path[0][:, None, None] + near[:, None], path[1][:, None, None] + near]
        valley = floor.mean((1, 2)).min() * self.steps[0] * self.steps[1]
        return bool(self.smooth[row, column] > _MIN_VALLEY * valley)

    def _strong(self, row: int, column: int, share: float = _MIN_SHARE) -> bool:
        reach = max(self.radius[row, column] / 3, 2 / min(self.power.shape))
        inside = self.distance((self.axes[0][row], self.axes[1][column])) <= reach
        energy = self.excess[inside].sum()
        visible = 2 * math.sqrt(energy) > _MIN_VISIBILITY * abs(self.mean)
        return bool(visible and 2 * energy > share * self.power.sum())

    def peak_in(self, cell: tuple[int, int]) -> Carrier:
        """Return the frequency of the highest bin around a cell, in cycles per pixel.

        It is refined by the centre of gravity of the neighbouring bins.
        """
        around = [
            np.arange((i - 1) * step, (i + 2) * step) % n
            for i, step, n in zip(cell, self.steps, self.fine.shape, strict=True)
        ]
        block = self.fine[np.ix_(*around)]
        row, column = np.unravel_index(block.argmax(), block.shape)
        top = around[0][row], around[1][column]
        near = np.arange(-2, 3)
        lobe = self.fine[
            np.ix_(*((i + near) % n for i, n in zip(top, self.fine.shape, strict=True)))
        ]
        bins = np.array(top) + np.array([lobe.sum(1) @ near, lobe.sum(0) @ near]) / lobe.sum()
        carrier = _signed(bins / self.fine.shape)
        return float(carrier[0]), float(carrier[1])

    def centre_of(self, peak: Carrier) -> Carrier:
        """Return the centre of the band around `peak`, in cycles per pixel.

        A rough object spreads its light evenly over the band, whose peak then means nothing.
        """
        carrier = np.array(peak)
        for _ in range(12):
            distance = self.distance((carrier[0], carrier[1]))
            weight = self.excess * (distance <= math.hypot(*carrier) / 2.2)
            if weight[distance <= math.hypot(*carrier) / 8].sum() >= 0.4 * weight.sum():
                break
            offsets = [_signed(axis - f) for axis, f in zip(self.axes, carrier, strict=True)]
            carrier += (
                np.array([weight.sum(1) @ offsets[0], weight.sum(0) @ offsets[1]]) / weight.sum()
            )
        return float(carrier[0]), float(carrier[1])

    def band_radius(self, carrier: Carrier) -> float:
        """Return the radius of the carrier's band, in cycles per pixel.

        A third of the carrier clears the zero order in theory; a wider band gets a wider radius.
        """
        frequency = math.hypot(*carrier)
        distance = self.distance(carrier)
        # Past Nyquist the mirror sideband comes round again, and may be nearer than zero is.
        mirror = math.hypot(*_signed(2 * np.array(carrier))) / 2
        widest = min(0.6 * frequency, max(mirror, frequency / 8))
        radius = min(frequency / 3, widest)
        belt = np.abs(self.radius - frequency) <= max(frequency / 4, 1 / min(self.power.shape))
        floor = np.percentile(self.smooth[belt], 20)
        total = self.power[distance <= radius].sum()
        for wider in (frequency / 2.4, frequency / 2, widest):
            ring = (distance > radius) & (distance <= min(wider, widest))
            outward = self.smooth[ring & (self.radius > 0.9 * frequency)]
            inward = self.smooth[ring & (self.radius < frequency - 0.8 * radius)]
            if not outward.size or self.power[ring].sum() < 1e-3 * total:
                break
            level = np.median(outward)
            if level < 3 * floor or (inward.size and inward.mean() > 4 * level):
                break  # the band has ended, or the zero order would come in with it
            radius = min(wider, widest)
        return radius
