"""Undo what a frame's edges do to its field: they dim and turn it, and they pass for fringes."""

import math

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Float
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.grid import Axis

_DIMMED, _DIMMEST = 0.9, 0.4  # the amplitudes at the ends that are made up to 1; ripples are left
_RINGS = 40  # px from an end, beyond which the other end's light has died away
_NEAR_AXIS = 1.3  # of the aperture's radius; further from an axis, an edge's light misses the band


class Ends:
    """What the two ends of one axis do to even fringes, seen through an aperture's cross-section.

    To the transform, each end is the other's neighbour, and its light turns the phase there.

    Attributes
    ----------
    amplitudes : float32 array
        What each result pixel is to be divided by: less than 1 at the ends.
    """

    def __init__(self, axis: Axis, aperture: Float) -> None:
        pixels, carrier = np.arange(axis.used), axis.bins[0] / axis.padded - axis.frequencies[0]
        rising = pixels / max(axis.used - 1, 1)
        fringes = np.stack([1 - rising, rising]) * np.exp(2j * np.pi * carrier * pixels)
        band = fft.fft(fringes, axis.padded, norm="forward")[:, axis.bins] * aperture
        first, last = fft.ifft(band, norm="forward")[:, : axis.kept] * axis.ramp
        even, depth = first + last, min(axis.kept // 2, _RINGS)
        along = np.interp(np.arange(axis.kept) * axis.padded / axis.band, pixels, rising)
        amplitude = np.abs(even)
        self.amplitudes = np.where(amplitude < _DIMMED, np.maximum(amplitude, _DIMMEST), 1)
        # From each end inwards: the even field, and the part of it that comes from the other end.
        self._even = np.array([even[:depth], even[::-1][:depth]], np.complex64)
        crossing = (last - along)[:depth], (first - 1 + along)[::-1][:depth]
        self._crossing = np.array(crossing, np.complex64)

    def turn_back(self, field: Complex) -> None:
        """Take that turn out along a field's first axis, as far as its two ends are alike."""
        if (depth := self._even.shape[1]) < 2:
            return
        # The outermost pixels hold the most of each other, so the next ones are compared.
        ends = field[[1, -2]] * self._even[:, 1:2].conj().astype(complex)
        (start, product), (_, end) = np.einsum("ax,bx", ends.conj(), ends).tolist()
        other = product / (max(start.real, end.real) + 1e-30)
        gain = self._even + np.array([[other - 1], [other.conjugate() - 1]]) * self._crossing
        first, last = (gain.conj() / np.abs(gain)).astype(np.complex64)[..., None]
        field[:depth] *= first
        field[-depth:] *= last[::-1]


def rim_level(hologram: np.ndarray) -> float:
    """Return the level round the frame's rim, which is the one to pad it with."""
    rows, columns = hologram.shape
    # An odd stride takes in all of a colour mosaic, and two lines a side most of a fringe.
    across, down = hologram[[0, 1, -2, -1]], hologram[:: rows // 128 * 2 + 1, [0, 1, -2, -1]]
    return float(across.mean() * columns + down.mean() * rows) / (rows + columns)


class EdgeLeak:
    """The part of a band that comes from two opposite edges of the frame, and not from fringes.

    An edge is a step to the padding, and a step's spectrum lies along an axis. The same steps are
    made by a ramp from one edge's brightness to the other's, whose spectrum is two outer products.
    """

    def __init__(self, axes: tuple[Axis, Axis], carrier: tuple[float, float]) -> None:
        self._across = int(abs(carrier[1]) > abs(carrier[0]))  # the axis that crosses the fringes
        crossing, self._along = axes[self._across], axes[1 - self._across]
        position = np.linspace(0, 1, crossing.used)
        ramps = fft.fft(np.stack([1 - position, position]), crossing.padded)[:, crossing.bins]
        self._ramps = np.ascontiguousarray(ramps, np.complex64)
        # The lines of one fringe average it out.
        period, self._used = 1 / abs(carrier[self._across]), crossing.used
        lines = np.arange(min(math.ceil(period), crossing.used // 2))
        weights = np.minimum(period - lines, 1)
        self._weights = (weights / weights.sum()).astype(np.float32)

    @staticmethod
    def reaches(sideband: Sideband) -> bool:
        return min(map(abs, sideband.carrier)) < _NEAR_AXIS * sideband.radius

    def __call__(self, hologram: np.ndarray, level: float) -> tuple[Complex, Complex]:
        """Return the factors by row and by column, as a `BandPlan` takes them."""
        frame = (hologram.T if self._across else hologram)[: self._used, : self._along.used]
        ends = (end[: self._weights.size] for end in (frame, frame[::-1]))
        profiles = np.stack([np.einsum("y,yx", self._weights, end) - level for end in ends])
        spectra = fft.fft(profiles, self._along.padded)[:, self._along.bins]
        spectra = np.ascontiguousarray(spectra, np.complex64)
        return (spectra, self._ramps) if self._across else (self._ramps, spectra)
