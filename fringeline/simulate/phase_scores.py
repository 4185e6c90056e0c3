"""The standard phase test sets, and a denoiser's error on them."""

from collections.abc import Callable, Iterator

import numpy as np

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float
from fringeline.simulate import noise, surfaces

Denoiser = Callable[[Float], Float]
Measure = Callable[[Float, Float], float]


def circular_rmse(phase: Float, truth: Float) -> float:
    return float(np.sqrt(np.nanmean(wrap(phase - truth) ** 2)))


def wrapped_mse(phase: Float, truth: Float) -> float:
    """Return the paper's MSE, on wrapped maps scaled to [0, 1]; the seam counts as an error."""
    return float(np.mean(((wrap(phase) - wrap(truth)) / (2 * np.pi)) ** 2))


def unseen_pairs(
    surface: surfaces.Surface, add_noise: noise.Noise, count: int
) -> Iterator[tuple[Float, Float]]:
    """Yield (noisy, clean) phases at 256x256 from seeds that training and validation never use."""
    for index in range(count):
        rng = np.random.default_rng([2**32, 2**32, 1, index])
        clean = surface(rng, (256, 256))
        yield add_noise(rng, clean), clean


def standard_scores(denoise: Denoiser, count: int) -> dict[str, float]:
    """Return the denoiser's mean error over `count` frames of each test set, by name."""

    def mean(measure: Measure, surface: surfaces.Surface, add_noise: noise.Noise) -> float:
        pairs = unseen_pairs(surface, add_noise, count)
        return round(float(np.mean([measure(denoise(noisy), clean) for noisy, clean in pairs])), 5)

    scores = {}
    for name, add_noise in noise.PAPER.items():
        scores[f"planar MSE, {name}"] = mean(wrapped_mse, surfaces.planar, add_noise)
        scores[f"curved RMSE, {name}"] = mean(circular_rmse, surfaces.curved, add_noise)
    for name, surface in surfaces.DETAIL.items():
        scores[f"{name} RMSE, no noise"] = mean(circular_rmse, surface, noise.none)
    return scores


def specks_kept(denoise: Denoiser, width_px: float, height: float, sigma: float) -> float:
    """Return the share that `denoise` keeps of Gaussian specks on a plane.

    The specks lie under white noise of `sigma` rad.
    """
    y, x = np.mgrid[:256, :256]
    squared = (y % 30.7 - 15) ** 2 + (x % 33.3 - 15) ** 2
    clean = (height * np.exp(-squared / (2 * width_px**2))).astype(np.float32)
    noisy = noise.gaussian(np.random.default_rng([2**32, 2**32, 5]), clean, sigma)
    return float(np.sum(denoise(noisy) * clean) / np.sum(clean**2))
