"""Random samples of noisy and clean phase to train on."""

import numpy as np
from numpy.random import Generator

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float, Shape
from fringeline.simulate import noise, surfaces
from fringeline.simulate.fields import (
    frequency_radius,
    grid,
    log_uniform,
    shaped_field,
    smooth_field,
    uneven,
)
from fringeline.simulate.told_noise import Sample, as_hologram, as_phase, as_speckle, misstated


def paper_sample(rng: Generator, side: int) -> Sample:
    """Draw from the paper's three data sets, in equal shares."""
    clean = _crop(rng, surfaces.planar(rng), side)
    return as_phase(_paper_noise(rng, clean), clean)


def broad_sample(rng: Generator, side: int) -> Sample:
    """Draw anything from a plane to dense fringes, cells and rough terrain.

    The noise is of any kind, from none to -3 dB. It is measured as in a hologram, or estimated or
    stated as in the mode `phase`.
    """
    shape, kind = (side, side), rng.random()
    if kind < 0.05:
        return as_phase(*_speck_pair(rng, shape), stated=rng.random() < 0.5)
    if kind < 0.28:
        noisy, clean = _edge_pair(rng, shape)
        return as_speckle(rng, clean) if kind > 0.25 else as_phase(noisy, clean)
    if kind < 0.31:  # its finest roughness looks like noise, and is not
        clean = _terrain(rng, shape)
        return as_phase(wrap(clean), clean)
    if kind < 0.42:
        return _textured_sample(rng, shape)
    if kind < 0.5:
        return _dented_sample(rng, shape)
    if kind < 0.53:
        return as_phase(*_pixelated_pair(rng, shape))
    smooth = kind < 0.66
    if smooth:
        surface = surfaces.planar if rng.random() < 0.3 else surfaces.curved
        clean = _crop(rng, surface(rng, (max(side, 256),) * 2), side)
    else:
        clean = _detailed(rng, shape)
    clean = clean * float(rng.choice([-1, 1])) + rng.uniform(-np.pi, np.pi)
    source = rng.random()
    if source < 0.5:
        sigma = log_uniform(rng, 0.003, 0.8)
        if source < 0.37:
            clean += _faint(rng, shape, sigma) * np.float32(rng.random() < 0.3)
        clean = _gentle(rng, clean)
        sample = as_hologram(rng, clean, sigma) if source < 0.37 else as_speckle(rng, clean)
        if rng.random() < 0.12:  # the field itself is given to the mode `phase`
            return as_phase(sample.noisy, sample.clean, light=sample.noise.light)
        return sample
    noisy = _paper_noise(rng, clean) if smooth and rng.random() < 0.6 else _any_noise(rng, clean)
    if rng.random() < 0.12:
        holes = _holes(rng, shape)
        # Missing pixels, or the pure noise that lies outside a pupil: neither has a truth.
        noisy[holes] = np.nan if rng.random() < 0.6 else rng.uniform(-np.pi, np.pi, holes.sum())
        clean[holes] = np.nan
    elif rng.random() < 0.2:
        return misstated(rng, as_phase(noisy, clean, stated=True))
    return as_phase(noisy, clean)


def curved_sample(rng: Generator, side: int) -> Sample:
    """Draw from the broad mix, with more smooth hills. A large network has room for both."""
    if rng.random() > 0.3:
        return broad_sample(rng, side)
    clean = _crop(rng, surfaces.curved(rng, (max(side, 256),) * 2), side)
    clean = clean * float(rng.choice([-1, 1])) + rng.uniform(-np.pi, np.pi)
    return as_phase(_paper_noise(rng, clean), clean)


def cell_sample(rng: Generator, side: int) -> Sample:
    """Draw from the broad mix, with more of what is hardest to keep: edges and specks."""
    if (kind := rng.random()) < 0.5:
        return broad_sample(rng, side)
    return as_phase(*(_edge_pair if kind < 0.85 else _speck_pair)(rng, (side, side)))


def _gentle(rng: Generator, clean: Float) -> Float:
    """Scale a phase down if most of it is steeper than an aperture passes."""
    slope = np.percentile(np.hypot(*np.gradient(clean))[::3, ::3], 85)
    return clean * np.float32(min(1, log_uniform(rng, 0.4, 2) / (slope + 1e-6)))


def _faint(rng: Generator, shape: Shape, sigma: float) -> Float:
    """Draw texture or specks near the noise's level, where they are hardest to tell from it."""
    height, kind = min(sigma * log_uniform(rng, 0.4, 12), 0.8), rng.random()
    if kind < 0.15:
        return _specks(rng, shape, 3 * height)
    if kind < 0.45:
        rough = surfaces.texture(rng, shape, height, log_uniform(rng, 0.5, 8))
    else:
        rough = np.float32(height) * smooth_field(rng, shape, log_uniform(rng, 0.3, 2.5))
    return rough * uneven(rng, shape) if rng.random() < 0.4 else rough


def _textured_sample(rng: Generator, shape: Shape) -> Sample:
    sigma = log_uniform(rng, 0.003, 0.5)
    hills = log_uniform(rng, 0.01, 3) * smooth_field(rng, shape, rng.uniform(10, 40))
    clean = _faint(rng, shape, sigma) + np.float32(min(30 * sigma, 1)) * hills
    if rng.random() < 0.75:
        return as_hologram(rng, clean, sigma)
    return as_phase(noise.gaussian(rng, clean, sigma), clean, stated=rng.random() < 0.5)


def _dented_sample(rng: Generator, shape: Shape) -> Sample:
    """Draw small, lone defects under speckle, which has bursts that look like them."""
    clean = log_uniform(rng, 0.05, 4) * smooth_field(rng, shape, rng.uniform(15, 40))
    for _ in range(2):
        count = 1 + int(shape[0] * shape[1] / log_uniform(rng, 500, 5000))
        height = log_uniform(rng, 0.5, 3) * rng.choice([-1, 1])
        clean += surfaces.specks(rng, shape, count, height, log_uniform(rng, 1.2, 5))
    if rng.random() < 0.65:
        return as_speckle(rng, clean)
    mu = 1 - log_uniform(rng, 0.003, 0.2)
    return as_phase(noise.decorrelation(rng, clean, mu, 1 + 2.5 * rng.random() ** 2), clean)


def _pixelated_pair(rng: Generator, shape: Shape) -> tuple[Float, Float]:
    """Draw what only a computer or a modulator shows: edges and specks as sharp as the pixels."""
    kind, height = rng.random(), np.float32(rng.uniform(0.3, 2.8))
    if kind < 0.3:
        clean = height * (rng.random(shape) < log_uniform(rng, 0.001, 0.03))
    elif kind < 0.55:
        clean = height * (smooth_field(rng, shape, log_uniform(rng, 1.5, 8)) > 0)
    else:
        clean = height * (surfaces.bars(rng, shape, 1, 0) > 0.5)
    sigma = float(height) * log_uniform(rng, 0.003, 0.15) * (rng.random() < 0.8)
    return noise.gaussian(rng, clean, sigma), clean


def _edge_pair(rng: Generator, shape: Shape) -> tuple[Float, Float]:
    """Draw sharp edges under heavy noise, which take the longest to learn."""
    kind, height = rng.random(), rng.uniform(1, 2.8)
    if kind < 0.55:
        smallest = rng.uniform(3.5, 9)
        radii = smallest, smallest * rng.uniform(2, 4)
        clean = surfaces.caps(rng, shape, height, radii, log_uniform(rng, 0.08, 0.7))
    else:
        surface = surfaces.steps if kind < 0.72 else surfaces.bars
        clean = surface(rng, shape, height, rng.uniform(0.5, 1))
    clean *= np.float32(rng.choice([-1, 1]))
    if rng.random() < 0.4:
        return noise.gaussian(rng, clean, rng.uniform(0.3, 0.9)), clean
    return noise.decorrelation(rng, clean, rng.uniform(0.8, 0.96), rng.uniform(1.3, 3)), clean


def _speck_pair(rng: Generator, shape: Shape) -> tuple[Float, Float]:
    """Draw a pair whose specks stand clear of the noise, so there is no excuse for losing them."""
    height = log_uniform(rng, 0.15, 2.8)
    clean = _specks(rng, shape, height) * float(rng.choice([-1, 1]))
    clean += log_uniform(rng, 0.02, 3) * smooth_field(rng, shape, rng.uniform(12, 40))
    sigma = height / log_uniform(rng, 3, 40)
    if rng.random() < 0.35:  # tall ones too, whose tops must not be shaved
        width = log_uniform(rng, 2.5, 12)
        clean += surfaces.specks(rng, shape, 1 + shape[0] // 24, rng.uniform(-2, 2) * width, width)
        sigma *= log_uniform(rng, 0.01, 1)
    if rng.random() < 0.5:
        return noise.gaussian(rng, clean, sigma), clean
    return noise.demodulation(rng, clean, min(sigma, 0.4), rng.uniform(0.9, 1.5)), clean


def _specks(rng: Generator, shape: Shape, height: float) -> Float:
    count = 1 + int(shape[0] * shape[1] / log_uniform(rng, 150, 4000))
    return surfaces.specks(rng, shape, count, height, log_uniform(rng, 0.55, 2.2))


def _crop(rng: Generator, surface: Float, side: int) -> Float:
    top, left = (rng.integers(0, n - side + 1) for n in surface.shape)
    return surface[top : top + side, left : left + side]


def _detailed(rng: Generator, shape: Shape) -> Float:
    surface = _detail(rng, shape)
    if rng.random() < 0.2:
        surface += _detail(rng, shape)
    if rng.random() < 0.12:
        surface += _specks(rng, shape, log_uniform(rng, 0.3, 2.5))
    if rng.random() < 0.25:
        surface += surfaces.texture(rng, shape, log_uniform(rng, 0.02, 0.3), log_uniform(rng, 1, 8))
    if rng.random() < 0.3:
        surface += log_uniform(rng, 0.3, 5) * smooth_field(rng, shape, rng.uniform(15, 40))
    if rng.random() < 0.5:
        y, x = grid(shape)
        slope = log_uniform(rng, 0.01, 1)
        surface += rng.normal(0, slope) * y + rng.normal(0, slope) * x
    return surface


def _detail(rng: Generator, shape: Shape) -> Float:
    kind = rng.random()
    if kind < 0.08:
        return surfaces.tight_fringes(rng, shape, rng.uniform(1, 3), log_uniform(rng, 2.5, 16))
    if kind < 0.11:
        return surfaces.rings(rng, shape, log_uniform(rng, 0.03, 0.16), rng.uniform(1.8, 3))
    if kind < 0.17:
        return surfaces.fibres(rng, shape, rng.uniform(0.5, 3), log_uniform(rng, 0.7, 3))
    if kind < 0.25:
        return surfaces.chirp(rng, shape, rng.uniform(0.3, 2.2))
    if kind < 0.5:
        smallest = log_uniform(rng, 2.5, 12)
        return surfaces.caps(
            rng,
            shape,
            height=log_uniform(rng, 0.7, 4.5),
            radii_px=(smallest, smallest * rng.uniform(1.2, 4)),
            cover=log_uniform(rng, 0.05, 0.9),
            power=float(rng.choice([0.5, 0.5, 1, 1.5])),
            dimple=rng.uniform(0, 0.7) * (rng.random() < 0.3),
        )
    if kind < 0.68:
        return surfaces.steps(rng, shape, log_uniform(rng, 0.4, 2.8), rng.uniform(0.3, 1.3))
    if kind < 0.84:
        return surfaces.bars(rng, shape, log_uniform(rng, 0.3, 2.8), rng.uniform(0.4, 1.3))
    if kind < 0.88:
        return _terrain(rng, shape)
    rough = surfaces.texture(rng, shape, log_uniform(rng, 0.15, 2), log_uniform(rng, 1, 12))
    return rough * uneven(rng, shape) if rng.random() < 0.4 else rough


def _terrain(rng: Generator, shape: Shape) -> Float:
    """Draw ground that is rough at every scale, with slopes of up to 1.5 rad/px RMS."""
    waves = frequency_radius(shape) + np.float32(log_uniform(rng, 0.005, 0.05))
    ground = shaped_field(rng, waves ** -np.float32(rng.uniform(1.4, 2.6))).real
    if rng.random() < 0.3:  # ridges and valleys
        ground = np.abs(ground) * np.float32(rng.choice([-1, 1]))
    elif rng.random() < 0.4:  # plains and mountains
        ground = ground * (uneven(rng, shape) + np.float32(0.1))
    return np.asarray(ground * (log_uniform(rng, 0.1, 1.5) / np.diff(ground).std()), np.float32)


def _paper_noise(rng: Generator, clean: Float) -> Float:
    kind = rng.integers(3)
    if kind == 0:
        return noise.speckle(rng, clean, rng.uniform(0.05, 0.11))
    if kind == 1:
        return noise.gaussian(rng, clean, rng.uniform(noise.sigma_at(10), noise.sigma_at(-1)))
    return noise.mixed(rng, clean, rng.uniform(0.08, 0.11), noise.sigma_at(rng.uniform(-1, 5)))


def _any_noise(rng: Generator, clean: Float) -> Float:
    shape = clean.shape[0], clean.shape[1]
    kind = rng.random()
    if kind < 0.06:
        return wrap(clean)
    level = uneven(rng, shape) if rng.random() < 0.25 else 1.0
    if kind < 0.5:
        heavy = rng.random() < 0.75
        sigma = rng.triangular(0.2, 0.5, noise.sigma_at(-3)) if heavy else rng.uniform(0.02, 0.3)
        return noise.gaussian(rng, clean, sigma * level)
    if kind < 0.55:
        return _paper_noise(rng, clean)
    if kind < 0.86:
        mu = 1 - log_uniform(rng, 0.02, 0.4) * level
        return noise.decorrelation(rng, clean, mu, 1 + 6 * rng.random() ** 2.5)
    sigma = log_uniform(rng, 0.03, 1)
    if kind < 0.91:  # coherent noise, from dust and reflections
        return wrap(clean + surfaces.texture(rng, shape, min(sigma, 0.4), log_uniform(rng, 0.5, 3)))
    return noise.demodulation(rng, clean, sigma * level, 0.9 + 4 * rng.random() ** 3)


def _holes(rng: Generator, shape: Shape) -> np.ndarray:
    if rng.random() < 0.3:
        return np.asarray(rng.random(shape) < log_uniform(rng, 0.001, 0.2))
    return smooth_field(rng, shape, log_uniform(rng, 3, 30)) > rng.uniform(0.3, 1.5)
