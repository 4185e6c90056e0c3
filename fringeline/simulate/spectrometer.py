"""An OCT spectrometer that needs calibrating: uneven in wavenumber, dispersive and noisy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from fringeline.common.arrays import Float

_REFERENCE = 2000  # counts, at the source's peak


@dataclass(frozen=True)
class Spectrometer:
    """Depths are in bins of the calibrated scan, and are negative beyond zero delay."""

    samples: int = 1024
    span_nm: tuple[float, float] = (790, 900)  # at the first and the last pixel
    bend: tuple[float, float] = (0.03, 0.01)  # the wavelength's second and third order, in halves
    ripple: float = 0.0  # a swept source's, in the same halves of the span
    dispersion_rad: tuple[float, float] = (12, 4)  # second and third order, at the spectrum's ends
    source: float = 0.55  # its width at half height, as a share of the camera
    spot_px: float = 0.5  # the standard deviation of the optics' blur, which gives the roll-off
    noise: float = 3.0  # counts

    @cached_property
    def wavelengths_nm(self) -> np.ndarray:
        x = np.linspace(-1, 1, self.samples)
        x = x + (x**2 - 1) * (self.bend[0] + self.bend[1] * x) + self.ripple * np.sin(3 * np.pi * x)
        return np.mean(self.span_nm) + x * (self.span_nm[1] - self.span_nm[0]) / 2

    @cached_property
    def _wavenumbers(self) -> np.ndarray:
        return 2e3 * np.pi / self.wavelengths_nm

    @property
    def bin_um(self) -> float:
        return float(np.pi * (self.samples - 1) / (self.samples * np.ptp(self._wavenumbers)))

    @cached_property
    def envelope(self) -> np.ndarray:
        """The source's spectrum, with a shoulder."""
        x = np.linspace(-1, 1, self.samples) / self.source
        return 0.5 ** ((x - 0.05) ** 2) * (1 + 0.1 * np.sin(4 * x))

    def fringes(self, depths: np.ndarray) -> np.ndarray:
        """Return the complex fringe of a reflector at each depth, as (depths, samples)."""
        k = self._wavenumbers
        x = (2 * k - k[0] - k[-1]) / np.ptp(k)
        second, third = self.dispersion_rad
        phase = 2 * self.bin_um * np.outer(depths, k) + second * x**2 + third * x**3
        blur = np.exp(-((np.gradient(phase, axis=1) * self.spot_px) ** 2) / 2)
        return self.envelope * blur * np.exp(1j * phase)

    def spectra(self, rng: Generator, depths: np.ndarray, amplitudes: np.ndarray) -> Float:
        """Return (A-scans, samples) counts, for (A-scans, depths) complex amplitudes in counts."""
        light = _REFERENCE * self.envelope + (amplitudes @ self.fringes(depths)).real
        return (light + 50 + rng.normal(0, self.noise, light.shape)).astype(np.float32)

    def mirror(self, rng: Generator, depth: float, count: int = 1, size: float = 400) -> Float:
        """Return the spectra of a mirror whose phase changes from one to the next."""
        turns = np.exp(2j * np.pi * rng.random((count, 1)))
        return self.spectra(rng, np.array([depth]), size * turns)

    def tissue(self, rng: Generator, top: float, count: int = 128) -> Float:
        """Return a B-scan's spectra: speckle that fades beneath a bright, wavy surface."""
        depths = top + np.arange(0, 140, 0.5)
        below = depths - top - 10 * (1 + np.sin(np.arange(count) / 9))[:, None].round(1)
        sizes = np.where(below >= 0, 4 * np.exp(-below / 40), 0) + 25 * (abs(below) < 0.26)
        speckle = rng.standard_normal((*sizes.shape, 2)).view(complex)[..., 0]
        return self.spectra(rng, depths, sizes * speckle)
