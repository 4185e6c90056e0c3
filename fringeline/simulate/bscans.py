"""B-scans with coherent speckle, and the speckle-free picture that endless averaging would give."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from fringeline.common.arrays import Float
from fringeline.simulate.fields import log_uniform, white_field

# Evenly likely powers of fully developed speckle, over their mean, in dB.
_SPECKLE_DB = 10 * np.log10(-np.log((np.arange(200) + 0.5) / 200))


@dataclass(frozen=True)
class Device:
    correlation: tuple[float, float]  # of the speckle's power at lag 1: axial, lateral
    floor: float = 60.0  # the grey level of the detector's mean noise power
    grey_per_db: float = 5.0
    exponent: float = 0.0  # 0 shows dB; otherwise power to this exponent
    speckle: float = 1.0  # what averaging inside the device leaves of the sample's
    calm: float = 1.0  # and of the detector's noise, over that

    def display(self, power_db: np.ndarray) -> np.ndarray:
        if self.exponent:
            rate = self.exponent * np.log(10) / 10
            power_db = np.expm1(rate * power_db) / rate * np.exp(-rate * 12)
        return np.clip(self.floor + self.grey_per_db * power_db, 0, 255)


def random_device(rng: Generator, correlation: tuple[float, float] | None = None) -> Device:
    """Draw a device, from independent pixels on a mid-grey floor to coarse grains on black.

    It shows the level that `preprocess.oct.form` makes of any scale: dB, or nearly so.
    """
    if correlation is None:
        fine = rng.random() < 0.35
        axial, lateral = rng.uniform(0, 0.3, 2) if fine else (0.85, 0.9) * rng.random(2) ** 0.8
        correlation = float(axial), float(lateral)
    grey_per_db, averaged = rng.uniform(3, 6.5), rng.random() < 0.2
    return Device(
        correlation,
        floor=grey_per_db * (rng.uniform(-6, 4) if rng.random() < 0.25 else rng.uniform(4, 20)),
        grey_per_db=grey_per_db,
        exponent=rng.uniform(0.03, 0.2) * (rng.random() < 0.2),
        speckle=log_uniform(rng, 0.1, 0.7) if averaged else 1.0,
        calm=log_uniform(rng, 0.3, 1) if averaged and rng.random() < 0.4 else 1.0,
    )


def _psf(correlation: float) -> Float:
    """Return Gaussian taps of unit energy that give neighbours' power this correlation."""
    offsets = np.arange(-6, 7)
    taps = np.exp(-0.5 * (offsets / np.linspace(0.1, 2.6, 126)[:, None]) ** 2)
    taps /= np.linalg.norm(taps, axis=1, keepdims=True)
    best = taps[np.abs((taps[:, 1:] * taps[:, :-1]).sum(1) ** 2 - correlation).argmin()]
    return best[best > 0.01].astype(np.float32)


def bscan(
    rng: Generator, power_db: Float, device: Device, steady_db: Float | None = None
) -> tuple[Float, Float]:
    """Simulate a B-scan, and return (noisy, truth) in grey levels from 0 to 255.

    Random scatterers pass the point-spread function in both directions. Detector noise shares the
    axial one, but is new in each A-scan. `steady_db` is the power of what has no speckle, such as a
    fixed pattern; the truth is without it.
    """
    axial, lateral = map(_psf, device.correlation)
    power = np.pad(np.exp(power_db * np.float32(np.log(10) / 10)), 4, "edge")
    scatterers, detector = rng.standard_normal((2, 2, *power.shape), np.float32)
    field = ndimage.correlate1d(scatterers * np.sqrt(power), lateral, axis=2) + detector
    field = ndimage.correlate1d(field, axial, axis=1)
    if steady_db is not None:
        field[0] += np.pad(np.sqrt(2 * 10 ** (steady_db / 10)), 4, "edge")
    noisy = device.display(10 * np.log10((field**2).sum(0) / 2 + np.float32(1e-9)))
    mean = ndimage.correlate1d(power, lateral**2, axis=1) + 1
    mean_db = 10 * np.log10(ndimage.correlate1d(mean, axial**2, axis=0))
    table_db = np.linspace(-1, 70, 143)
    expected = device.display(table_db[:, None] + _SPECKLE_DB).mean(1)
    truth = np.interp(mean_db, table_db, expected).astype(np.float32)
    if device.speckle < 1:
        noisy = truth + _averaged(rng, noisy - truth, mean_db, device)
    return noisy[4:-4, 4:-4].astype(np.float32), truth[4:-4, 4:-4].copy()


def _averaged(rng: Generator, speckle: Float, mean_db: Float, device: Device) -> Float:
    """Return what is left of speckle in a mean of many frames, whose law is nearer a normal one."""
    size = ndimage.uniform_filter(np.abs(speckle), 15) * np.float32(1.3)
    other = rng.standard_normal(speckle.shape, np.float32)
    for axis, correlation in enumerate(device.correlation):
        other = ndimage.correlate1d(other, _psf(correlation) ** 2, axis)
    other *= size * np.float32((1 - device.speckle) ** 0.5 / other.std())
    calm = np.interp(mean_db, (1, 8), (device.calm, 1))
    return np.asarray(device.speckle * calm * (device.speckle**0.5 * speckle + other), np.float32)


def spectra(rng: Generator, power_db: Float) -> Float:
    """Return (A-scans, 2 x depth) spectra from a spectrometer that is linear in wavenumber."""
    depth, count = power_db.shape
    scatterers = white_field(rng, (count, depth)) * 10 ** (power_db.T / 20)
    fringes = fft.irfft(scatterers, 2 * depth, norm="ortho")
    source = np.exp(-(np.linspace(-1, 1, 2 * depth, dtype=np.float32) ** 2))
    return source * (1500 + 8 * fringes) + 8 * rng.standard_normal(fringes.shape, np.float32)
