"""Phase noise. Each function takes clean radians and returns noisy wrapped radians."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from fringeline.common.angles import phasor, polar, wrap
from fringeline.common.arrays import Float
from fringeline.simulate.fields import speckle_field

Noise = Callable[[Generator, Float], Float]
Level = float | Float  # one value, or one for each pixel


def sigma_at(snr_db: float) -> float:
    """Return the Gaussian noise in rad at the paper's signal-to-noise ratio: 1.122 at 0 dB."""
    return float(10 ** ((1 - snr_db) / 20))


def none(rng: Generator, phase: Float) -> Float:
    return wrap(phase)


def gaussian(rng: Generator, phase: Float, sigma: Level) -> Float:
    return wrap(phase + sigma * rng.standard_normal(phase.shape, np.float32))


def speckle(rng: Generator, phase: Float, variance: Level) -> Float:
    """Apply the paper's speckle: the wrapped value times (1 + n), for Gaussian n of `variance`."""
    return wrap(wrap(phase) * (1 + variance**0.5 * rng.standard_normal(phase.shape, np.float32)))


def mixed(rng: Generator, phase: Float, variance: Level, sigma: Level) -> Float:
    return gaussian(rng, speckle(rng, phase, variance), sigma)


def decorrelation(rng: Generator, phase: Float, mu: Level, grain_px: float) -> Float:
    """Add the phase between two speckle fields whose correlation is `mu`."""
    a, b = (speckle_field(rng, (phase.shape[0], phase.shape[1]), grain_px) for _ in range(2))
    return wrap(phase + polar((mu * a + (1 - mu**2) ** 0.5 * b) * a.conj())[1])


def demodulation(rng: Generator, phase: Float, sigma: Level, grain_px: float = 1.0) -> Float:
    """Add camera noise as the sideband's aperture leaves it, `sigma` times the amplitude."""
    noise = speckle_field(rng, (phase.shape[0], phase.shape[1]), grain_px)
    return polar(phasor(phase) + sigma * noise)[1]


PAPER: dict[str, Noise] = {
    "speckle 0.1": partial(speckle, variance=0.1),
    "Gaussian 0 dB": partial(gaussian, sigma=sigma_at(0)),
    "mixed": partial(mixed, variance=0.1, sigma=sigma_at(0)),
}
