"""Random building blocks that the simulators share."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from fringeline.common.arrays import Complex, Float, Shape


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def grid(shape: Shape) -> tuple[Float, Float]:
    """Return row and column coordinates in px from the centre, shaped to broadcast."""
    rows, columns = (np.arange(n, dtype=np.float32) - n // 2 for n in shape)
    return rows[:, None], columns[None, :]


def frequency_radius(shape: Shape) -> Float:
    """Return each FFT bin's distance from zero, in cycles per pixel."""
    rows, columns = (fft.fftfreq(n).astype(np.float32) for n in shape)
    return np.sqrt(rows[:, None] ** 2 + columns[None, :] ** 2)


def white_field(rng: Generator, shape: Shape) -> Complex:
    """Draw circular Gaussian noise whose real and imaginary parts have unit variance."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def shaped_field(rng: Generator, gain: Float) -> Complex:
    """Draw a circular Gaussian field with the spectrum `gain` and parts of unit variance."""
    scale = np.float32(gain.size / np.sqrt(np.sum(gain**2)))
    return np.asarray(fft.ifft2(white_field(rng, (gain.shape[0], gain.shape[1])) * (gain * scale)))


def speckle_field(rng: Generator, shape: Shape, grain_px: float) -> Complex:
    """Draw a circular Gaussian field cut off at 0.5 / `grain_px` cycles per pixel."""
    return shaped_field(rng, (frequency_radius(shape) <= 0.5 / grain_px).astype(np.float32))


def smooth_field(rng: Generator, shape: Shape, scale_px: float) -> Float:
    """Draw real noise of unit variance, as if blurred by a Gaussian of `scale_px`."""
    waves = 2 * np.pi * frequency_radius(shape) * scale_px
    return shaped_field(rng, np.exp(-0.5 * np.minimum(waves**2, 60))).real.copy()


def uneven(rng: Generator, shape: Shape) -> Float:
    """Draw a map from 0 to 1.3 with soft or sharp borders."""
    field = smooth_field(rng, shape, rng.uniform(8, 40))
    return np.asarray(0.65 * (1 + np.tanh(field * log_uniform(rng, 0.5, 10))), np.float32)
