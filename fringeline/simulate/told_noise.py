"""Add noise to a clean phase, and say what the pipeline would know of that noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft

from fringeline.common.angles import phasor, polar, wrap
from fringeline.common.arrays import Complex, Float, Shape
from fringeline.preprocess.holography.bands import phase_bands
from fringeline.preprocess.holography.blind_noise import estimate_noise
from fringeline.preprocess.holography.cells import CELL
from fringeline.preprocess.holography.phase_noise import (
    PhaseNoise,
    bounded,
    camera_variance,
    relative,
    speckle_variance,
)
from fringeline.simulate.fields import (
    frequency_radius,
    log_uniform,
    smooth_field,
    speckle_field,
    uneven,
)

_MARGIN = 8  # px round a field, in which its transform wraps round


class Sample(NamedTuple):
    noisy: Float
    clean: Float  # NaN where there is no truth
    noise: PhaseNoise


def as_phase(
    noisy: Float, clean: Float, stated: bool = False, light: Float | None = None
) -> Sample:
    """Return a pair with the noise that the mode `phase` finds in it, or is told by `noise_rad`.

    Noise that does not show is stated too. The network must not learn to remove more than it is
    told of, since that is how it would erase texture.
    """
    bands = phase_bands(noisy, CELL, light, spreads=False)
    noise, errors = estimate_noise(noisy, bands), np.square(wrap(noisy - clean))
    known = np.isfinite(errors)
    true = float(errors[known].mean()) if known.any() else 0
    if true and (stated or noise.variance[known].mean() < 0.45 * true):
        noise = estimate_noise(noisy, bands, true**0.5)
    return Sample(noisy, clean, replace(noise, light=light))


def as_hologram(rng: Generator, clean: Float, sigma: float) -> Sample:
    """Pass a phase through an aperture, under uneven light and camera noise of `sigma` rad.

    The truth is the phase that the aperture passes.
    """
    shape, grain = _shape(clean), 0.95 + 4 * rng.random() ** 4
    light = np.ones(shape, np.float32)
    if rng.random() < 0.5:
        light *= np.exp(log_uniform(rng, 0.05, 0.7) * smooth_field(rng, shape, rng.uniform(2, 30)))
    if rng.random() < 0.2:
        light *= uneven(rng, shape) + log_uniform(rng, 0.005, 0.3)
    field = light * phasor(clean)
    if rng.random() < 0.06:
        field *= speckle_field(rng, shape, grain * rng.uniform(1, 3))
    field = _through_aperture(field, grain * rng.choice([1, rng.uniform(1, 1.6)]))
    truth = polar(field)[1]
    amplitude, noisy = polar(field + sigma * speckle_field(rng, shape, grain))
    level = sigma * 2**0.5 * _misjudged(rng, shape)
    variance = camera_variance(amplitude, level)
    if rng.random() < 0.35:  # a reference, with noise of its own
        zero, error = polar(np.median(light) + sigma * speckle_field(rng, shape, grain))
        noisy, amplitude = wrap(noisy - error), amplitude * zero
        variance = bounded(variance + camera_variance(zero, level))
    told = grain * rng.uniform(0.9, 1.1)
    return Sample(noisy, truth, PhaseNoise(variance, told, False, relative(amplitude)))


def as_speckle(rng: Generator, clean: Float) -> Sample:
    """Return the phase between two speckle fields that a deformation has partly decorrelated."""
    shape, grain = _shape(clean), 1 + 4 * rng.random() ** 2.5
    loss = log_uniform(rng, 0.001, 0.45) * (uneven(rng, shape) if rng.random() < 0.25 else 1)
    before, fresh = (speckle_field(rng, shape, grain) for _ in range(2))
    after = ((1 - loss) * before + np.sqrt(loss * (2 - loss)) * fresh) * phasor(clean)
    (first, zero), (second, phase) = polar(before), polar(after)
    told = grain * rng.uniform(0.7, 1.1)
    variance = speckle_variance(second, first, told)
    noise = PhaseNoise(variance, told, True, relative(first * second))
    return Sample(wrap(phase - zero), clean, noise)


def misstated(rng: Generator, sample: Sample) -> Sample:
    """Return the sample with the small error in its noise that any measurement has."""
    variance = sample.noise.variance * _misjudged(rng, _shape(sample.noisy)) ** 2
    return sample._replace(noise=replace(sample.noise, variance=bounded(variance)))


def _misjudged(rng: Generator, shape: Shape) -> Float:
    return np.exp(0.04 * smooth_field(rng, shape, 30) + np.float32(rng.normal(0, 0.04)))


def _shape(image: np.ndarray) -> Shape:
    return image.shape[0], image.shape[1]


def _through_aperture(field: Complex, grain: float) -> Complex:
    padded = np.pad(field, _MARGIN, "reflect")
    fade = np.clip((1 - 2 * grain * frequency_radius(_shape(padded))) / 0.15, 0, 1)
    inner = slice(_MARGIN, -_MARGIN)
    return np.asarray(fft.ifft2(fft.fft2(padded) * fade.astype(np.float32))[inner, inner])
