"""Run a scan of the OCT bench through the pipeline, and hold the result against its truth."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from oct_bench import set_up
from scipy import fft, ndimage

from fringeline import Pipeline

# The blurs' standard deviations in px, before they grow with the grain.
DOWN, ACROSS = (0.3, 0.5, 0.75, 1, 1.5, 2, 3), (0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 9, 13, 17)
REAL_DB = 3  # over the noise, from which a pixel shows the sample


@dataclass(frozen=True)
class Score:
    seed: int
    description: str
    over_blur_db: float  # the PSNR of `denoised`, less that of the best Gaussian blur
    gain_db: float  # and less that of the scan
    cleaning_db: float  # the most by which `cleaned` has changed the sample, over 3 x 9 px
    form: dict


def best_blur(scan):
    """Return the Gaussian blur that comes closest to the truth, and its mean squared error."""
    noisy, truth = (
        fft.dctn(image.astype(float), norm="ortho") for image in (scan.noisy, scan.truth)
    )
    down, across = (
        np.exp(
            -0.5
            * np.square(
                np.outer(
                    np.unique(np.outer(widths, [1, (grain / 2) ** 0.5])), np.arange(n) * np.pi / n
                )
            )
        )
        for widths, grain, n in zip(
            (DOWN, ACROSS), np.maximum(scan.grain_px, 2), noisy.shape, strict=True
        )
    )
    errors = down**2 @ noisy**2 @ (across**2).T - 2 * down @ (noisy * truth) @ across.T
    i, j = min(product(*map(range, errors.shape)), key=errors.__getitem__)
    blurred = fft.idctn(noisy * np.outer(down[i], across[j]), norm="ortho")
    return blurred, np.mean(np.square(blurred - scan.truth))


def judge(seed, scan, **settings):
    """Return a scan's score and its result."""
    result = Pipeline("oct", threads=1, **settings)(scan.noisy)
    raw, left = (np.mean(np.square(result[name] - scan.truth)) for name in ("bscan", "denoised"))
    before, after = (
        scan.display.in_db(ndimage.uniform_filter(result[name].astype(float), (3, 9)))
        for name in ("bscan", "cleaned")
    )
    change = np.abs(after - before)[scan.power_db > REAL_DB].max(initial=0)
    figures = 10 * np.log10(best_blur(scan)[1] / left), 10 * np.log10(raw / left), change
    return Score(seed, scan.description, *map(float, figures), result.info["scan"]), result


def score(seed, **settings):
    return judge(seed, set_up(seed), **settings)[0]
