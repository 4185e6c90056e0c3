"""Holograms of objects out of focus, by sums and transfer functions that the product lacks."""

import numpy as np
from scipy import fft, ndimage

TURN = 2 * np.pi
WAVELENGTH_UM = 0.6328


def record(rng, field, carrier=(0.23, 0.26), photons=2000):
    """Return the counts of a field beside a plane reference wave of amplitude 1."""
    y, x = (
        np.exp(-1j * TURN * f * np.arange(n)) for f, n in zip(carrier, field.shape, strict=True)
    )
    return rng.poisson(photons * abs(field + np.outer(y, x)) ** 2).astype("f4")


def through_lens(field, distance_um, pixel_um, cutoff=0.09):
    """Return a field behind a round pupil, that far on. A margin of an eighth is cut off."""
    fy, fx = np.meshgrid(*map(fft.fftfreq, field.shape), indexing="ij", sparse=True)
    squares = fy**2 + fx**2
    along = np.sqrt(np.maximum(WAVELENGTH_UM**-2 - squares / pixel_um**2, 0)) - 1 / WAVELENGTH_UM
    out = fft.ifft2(
        fft.fft2(field) * np.exp(1j * TURN * distance_um * along) * (squares < cutoff**2)
    )
    return out[tuple(slice(n // 10, n - n // 10) for n in field.shape)]


def specimen(rng, kind, side):
    """Return the field of an absorbing, a clear or a rough object, with `through_lens`'s margin."""
    shape = (side * 5 // 4,) * 2
    blobs = ndimage.gaussian_filter(rng.standard_normal(shape), rng.uniform(5, 14), mode="wrap")
    blobs = blobs / blobs.std() - rng.uniform(0.6, 1.8)
    if kind == "absorbing":
        return np.where(blobs > 0, rng.uniform(0, 0.7), 1) * 0.6 + 0j
    if kind == "clear":
        return 0.6 * np.exp(1j * rng.uniform(0.5, 2.5) * np.sqrt(blobs.clip(0)))
    return 2.5 * np.where(blobs > -0.6, 1, 0.25) * np.exp(1j * TURN * rng.random(shape))


class Plate:
    """A rough square plate before a bare sensor. Each scatterer's wave is summed at each pixel."""

    def __init__(self, rng, side=512, pixel_um=5.0, distance_um=6e5, share=0.13):
        self.side, self.pixel_um, self.distance_um = side, pixel_um, distance_um
        self.width_um = share * WAVELENGTH_UM * distance_um / pixel_um
        self.at = np.linspace(-0.5, 0.5, round(2.3 * share * side))  # in widths
        apart = (np.arange(side) - side // 2)[:, None] * pixel_um - self.at * self.width_um
        self._waves = np.exp(1j * np.pi * apart**2 / (WAVELENGTH_UM * distance_um)).astype("c8")
        self.surface = np.exp(1j * TURN * rng.random((self.at.size,) * 2)) * 0.4 / self.at.size
        self.optics = {"wavelength_nm": 1000 * WAVELENGTH_UM, "pixel_um": pixel_um}

    def field(self, phase=lambda y, x: 0):
        """`phase` is the change in radians, at places in the plate's widths from its middle."""
        bent = self.surface * np.exp(1j * phase(self.at[:, None], self.at))
        return self._waves @ bent.astype("c8") @ self._waves.T

    def places(self, result):
        """Return each result pixel's (y, x) in widths, from where the plate's light lies."""
        lit = ndimage.uniform_filter(result["amplitude"], 5) > 0.5 * np.percentile(
            result["amplitude"], 85
        )
        middle = ndimage.center_of_mass(ndimage.binary_closing(lit, iterations=3))
        sides = zip(np.indices(lit.shape), middle, result.info["pixel_um"], strict=True)
        return [(index - centre) * size / self.width_um for index, centre, size in sides]
