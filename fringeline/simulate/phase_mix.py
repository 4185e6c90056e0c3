"""Random pairs of noisy and clean phase to train on."""

import numpy as np
from numpy.random import Generator

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float, Shape
from fringeline.simulate import noise, surfaces
from fringeline.simulate.fields import grid, log_uniform, smooth_field


def paper_pair(rng: Generator, side: int) -> tuple[Float, Float]:
    """Draw a (noisy, clean) pair from the paper's three data sets, in equal shares."""
    clean = _crop(rng, surfaces.planar(rng), side)
    return _paper_noise(rng, clean), clean


def broad_pair(rng: Generator, side: int) -> tuple[Float, Float]:
    """Draw a (noisy, clean) pair of anything from a plane to dense fringes and cells.

    The noise is of any kind, from none to -3 dB.
    """
    smooth = rng.random() < 0.26
    if smooth:
        surface = surfaces.planar if rng.random() < 0.35 else surfaces.curved
        clean = _crop(rng, surface(rng, (max(side, 256),) * 2), side)
    else:
        clean = _detailed(rng, (side, side))
    clean = clean * float(rng.choice([-1, 1])) + rng.uniform(-np.pi, np.pi)
    noisy = _paper_noise(rng, clean) if smooth and rng.random() < 0.6 else _any_noise(rng, clean)
    if rng.random() < 0.15:
        holes = _holes(rng, (side, side))
        # Missing pixels, or the pure noise that lies outside a pupil: neither has a truth.
        noisy[holes] = np.nan if rng.random() < 0.6 else rng.uniform(-np.pi, np.pi, holes.sum())
        clean[holes] = np.nan
    return noisy, clean


def cell_pair(rng: Generator, side: int) -> tuple[Float, Float]:
    """Draw a pair from the broad mix, with more of what is hardest to keep.

    That is cells, specks and tight rings.
    """
    kind = rng.random()
    if kind < 0.5:
        return broad_pair(rng, side)
    if kind < 0.58:
        clean = surfaces.rings(rng, (side, side), log_uniform(rng, 0.03, 0.16), rng.uniform(1.8, 3))
        return noise.gaussian(rng, clean, log_uniform(rng, 0.005, 0.4)), clean
    if kind < 0.72:
        return _speck_pair(rng, (side, side))
    smallest = rng.uniform(3.5, 9)
    radii, cover = (smallest, smallest * rng.uniform(2, 4)), log_uniform(rng, 0.08, 0.7)
    clean = surfaces.caps(rng, (side, side), rng.uniform(1.3, 2.8), radii, cover)
    if rng.random() < 0.4:
        return noise.gaussian(rng, clean, rng.uniform(0.4, 0.9)), clean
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
    if rng.random() < 0.35:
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
    if kind < 0.14:
        return surfaces.tight_fringes(rng, shape, rng.uniform(1, 3), log_uniform(rng, 2.5, 16))
    if kind < 0.22:
        return surfaces.fibres(rng, shape, rng.uniform(0.5, 3), log_uniform(rng, 0.7, 3))
    if kind < 0.30:
        return surfaces.chirp(rng, shape, rng.uniform(0.3, 2.2))
    if kind < 0.58:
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
    if kind < 0.73:
        return surfaces.steps(rng, shape, log_uniform(rng, 0.4, 2.8), rng.uniform(0.3, 1.3))
    if kind < 0.85:
        return surfaces.bars(rng, shape, log_uniform(rng, 0.3, 2.8), rng.uniform(0.4, 1.3))
    rough = surfaces.texture(rng, shape, log_uniform(rng, 0.15, 2), log_uniform(rng, 1, 12))
    return rough * _uneven(rng, shape) if rng.random() < 0.5 else rough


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
    if kind < 0.1:
        return wrap(clean)
    level = _uneven(rng, shape) if rng.random() < 0.25 else 1.0
    if kind < 0.5:
        heavy = rng.random() < 0.75
        sigma = rng.triangular(0.2, 0.5, noise.sigma_at(-3)) if heavy else rng.uniform(0.02, 0.3)
        return noise.gaussian(rng, clean, sigma * level)
    if kind < 0.55:
        return _paper_noise(rng, clean)
    if kind < 0.83:
        mu = 1 - log_uniform(rng, 0.02, 0.4) * level
        return noise.decorrelation(rng, clean, mu, 1 + 6 * rng.random() ** 2.5)
    sigma = log_uniform(rng, 0.03, 1)
    return noise.demodulation(rng, clean, sigma * level, rng.uniform(0.9, 1.5))


def _uneven(rng: Generator, shape: Shape) -> Float:
    """Draw a map from 0 to 1.3 with soft or sharp borders."""
    field = smooth_field(rng, shape, rng.uniform(8, 40))
    return np.asarray(0.65 * (1 + np.tanh(field * log_uniform(rng, 0.5, 10))), np.float32)


def _holes(rng: Generator, shape: Shape) -> np.ndarray:
    if rng.random() < 0.3:
        return np.asarray(rng.random(shape) < log_uniform(rng, 0.001, 0.2))
    return smooth_field(rng, shape, log_uniform(rng, 3, 30)) > rng.uniform(0.3, 1.5)
