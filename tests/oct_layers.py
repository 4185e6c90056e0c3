"""B-scans of layers, from the fringes of scatterers at any depth, with their truth."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

_FINE = 8  # scatterers in each row


@dataclass(frozen=True)
class Sample:
    """Depths are in rows, and levels in dB over the detector's noise."""

    top: float = 60.3
    thickness: float = 50.4
    scatter_db: float = 25
    beneath_db: float = -99
    glints_db: tuple[float, float] = (-99, -99)  # of the two surfaces
    mu: float = 0.0  # for one way, in each row
    tilt: float = 0.0  # rows for each A-scan
    bow: float = 0.0  # rows at the frame's sides
    wedge: float = 0.0  # rows of thickness for each A-scan
    grain: float = 0.6  # the sigma of the beam's field, in A-scans

    def boundaries(self, columns):
        x = np.arange(columns) - (columns - 1) / 2
        top = self.top + self.tilt * x + self.bow * (2 * x / columns) ** 2
        return top, top + self.thickness + self.wedge * x

    def spectra(self, rng, rows=192, columns=192):
        """Return (A-scans, samples) counts, which a Hann window and an FFT make a B-scan of."""
        samples = 2 * rows
        top, bottom = (each[:, None] for each in self.boundaries(columns))
        z = np.arange(rows * _FINE) / _FINE
        db = np.where(z < top, -99, np.where(z < bottom, self.scatter_db, self.beneath_db))
        strength = 10 ** (db / 20) * np.exp(-self.mu * np.maximum(z - top, 0))
        field = rng.standard_normal((columns, z.size, 2), "f4").view("c8")[..., 0]
        field = ndimage.gaussian_filter1d(field, self.grain, axis=0)
        field *= (strength / (field.std() * (1.5 * _FINE) ** 0.5)).astype("f4")
        fringes = fft.fft(field, samples * _FINE)[:, :samples].astype(complex)
        k = np.arange(samples) / samples
        for depth, level in zip((top, bottom), self.glints_db, strict=True):
            phase = rng.random((columns, 1))
            fringes += 10 ** (level / 20) * np.exp(-2j * np.pi * (depth * k + phase))
        return 1000 + fringes.real + (samples / 6) ** 0.5 * rng.standard_normal(fringes.shape)

    def power(self, rng, rows=192, columns=192):
        """Return a B-scan as power, in which the noise has 1."""
        window = np.hanning(2 * rows)
        fringes = (self.spectra(rng, rows, columns) - 1000) * (2 * window / window.sum())
        return np.abs(fft.rfft(fringes)[:, :rows].T) ** 2

    def db(self, rng, rows=192, columns=192):
        return (10 * np.log10(self.power(rng, rows, columns))).astype("f4")
