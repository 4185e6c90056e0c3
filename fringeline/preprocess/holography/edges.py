"""Undo what a frame's edges do to its field: they dim it, and they pass for fringes."""

import math

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.grid import Axis

_DIMMED, _DIMMEST = 0.9, 0.4  # the amplitudes at the ends that are made up to 1; ripples are left
_NEAR_AXIS = 1.3  # of the aperture's radius; further from an axis, an edge's light misses the band


def end_amplitudes(axis: Axis, aperture: Float) -> Float:
    """Return the amplitude that even fringes leave in each result pixel: less at a frame's ends."""
    frequencies = axis.frequencies.astype(float)
    spectrum = np.sinc(frequencies * axis.used) / np.sinc(frequencies) * axis.used / axis.padded
    spectrum = spectrum * np.exp(-1j * np.pi * frequencies * (axis.used - 1))
    amplitude = np.abs(fft.ifft(spectrum * aperture, norm="forward")[: axis.kept])
    return np.where(amplitude < _DIMMED, np.maximum(amplitude, _DIMMEST), 1).astype(np.float32)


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
        """Return the factors by row and by column, for `subtract_leak`."""
        frame = (hologram.T if self._across else hologram)[: self._used, : self._along.used]
        ends = (end[: self._weights.size] for end in (frame, frame[::-1]))
        profiles = np.stack([np.einsum("y,yx", self._weights, end) - level for end in ends])
        spectra = fft.fft(profiles, self._along.padded)[:, self._along.bins]
        spectra = np.ascontiguousarray(spectra, np.complex64)
        return (spectra, self._ramps) if self._across else (self._ramps, spectra)


@inner_loop
def subtract_leak(band: Complex, aperture: Float, top: int, down: Complex, across: Complex) -> None:
    """Take the leak out of the band's rows from `top` on."""
    one, other = across[0], across[1]
    for y in range(band.shape[0]):
        row, passed, first, second = band[y], aperture[y], down[0, top + y], down[1, top + y]
        for x in range(row.size):
            row[x] -= passed[x] * (first * one[x] + second * other[x])
