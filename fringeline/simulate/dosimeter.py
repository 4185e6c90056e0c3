"""Frames of a holographic dosimeter: a faint smooth phase that speckle multiplies and wraps."""

import numpy as np
from numpy.random import Generator

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float, Shape
from fringeline.simulate.fields import speckle_field
from fringeline.simulate.noise import decorrelation

SHAPE = (512, 512)
GRAIN_PX = 7


def dose(rng: Generator, shape: Shape = SHAPE, peak: float = np.pi) -> Float:
    """Draw a phase by Eq. 3 of the Pix2Pix paper on [-3, 3] squared, of largest size `peak`."""
    y, x = (np.linspace(-3, 3, n, dtype=np.float32) for n in shape)
    c0, c1, c4, c6, c12 = rng.uniform((0.2, 0, -1, 0.1, 0.05), (1, 1, 1, 0.8, 0.5))
    c8, c9 = rng.choice([0, 2], 2)
    bell_y, bell_x = np.exp(-(y**2)), np.exp(-(x**2))
    down = np.stack([np.exp(-((y + c4) ** 2)), bell_y, y**c9 * bell_y])
    middle = -c6 * (x / 2 - x**c8) * bell_x - c12 * np.exp(-((x + 1) ** 2))
    across = np.stack([c0 * (c1 - x) ** 2 * bell_x, middle, c6 * bell_x])
    surface = down.T.astype(np.float32) @ across.astype(np.float32)
    surface *= np.float32(peak / max(surface.max(), -surface.min()))
    return surface


def rayleigh(rng: Generator, shape: Shape = SHAPE) -> Float:
    """Draw the speckle's amplitude for a sigma of 1."""
    return np.abs(speckle_field(rng, shape, GRAIN_PX))


def measure(rng: Generator, phase: Float, sigma: float, mu: float = 0.5) -> tuple[Float, Float]:
    """Return the wrapped frame, and the noisy phase that a perfect unwrapper would make of it."""
    error = decorrelation(rng, np.zeros_like(phase), mu, GRAIN_PX)
    noisy = phase * np.float32(sigma) * rayleigh(rng, (phase.shape[0], phase.shape[1])) + error
    return wrap(noisy), noisy


def with_dead_disc(wrapped: Float, centre: tuple[float, float], radius_px: float = 50) -> Float:
    """Return the frame with a disc set to zero, as a dead part of the detector reads."""
    y, x = (np.arange(n, dtype=np.float32) - c for n, c in zip(wrapped.shape, centre, strict=True))
    return np.where(y[:, None] ** 2 + x**2 <= radius_px**2, np.float32(0), wrapped)


def unseen_frame(
    index: int, sigma: float, mu: float = 0.5, peak: float = np.pi
) -> tuple[Float, Float, Float]:
    """Return (wrapped, noisy, clean) phases from seeds that training and validation never use."""
    rng = np.random.default_rng([2**32, 2**32, 4, index])
    clean = dose(rng, peak=peak)
    return *measure(rng, clean, sigma, mu), clean
