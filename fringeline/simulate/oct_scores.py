"""Simulated devices to test on, and the measures of an OCT denoiser."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float, Shape
from fringeline.simulate import tissue
from fringeline.simulate.bscans import Device, bscan

# Training draws its devices at random, and never sees the retina that these look at.
DEVICES = {
    "retina, fine grain": Device((0.17, 0.09), floor=85, grey_per_db=6),
    "retina, coarse grain": Device((0.78, 0.78), floor=45),
    "retina, axial grain": Device((0.55, 0.09), floor=30, exponent=0.25),
}


def unseen_scans(
    device: Device, count: int, shape: Shape = (450, 900)
) -> Iterator[tuple[Float, Float]]:
    """Yield (noisy, truth) B-scans from seeds that training and validation never use."""
    for index in range(count):
        rng = np.random.default_rng([2**32, 2**32, 2, index])
        yield bscan(rng, tissue.retina(rng, shape), device)


def psnr(scan: Float, truth: Float) -> float:
    return float(10 * np.log10(255**2 / np.mean((scan - truth) ** 2, dtype=np.float64)))


def edge_retention(scan: Float, truth: Float) -> float:
    """Return the share of the truth's steepest axial steps (the top 2%) that the scan keeps."""
    steps, true_steps = np.diff(scan, axis=0), np.diff(truth, axis=0)
    edges = np.abs(true_steps) >= np.percentile(np.abs(true_steps), 98)
    return float(np.sum((steps * true_steps)[edges]) / np.sum(true_steps[edges] ** 2))


def speckle_std(scan: Float, patch: tuple[slice, slice]) -> float:
    """Return the standard deviation around a 25 px Gaussian blur, in an even patch."""
    return float(np.std((scan - ndimage.gaussian_filter(scan, 25))[patch]))


def edge_slope(surface: Float) -> float:
    """Return the steepest rise with depth in blocks of 50 A-scans, averaged over the blocks."""
    blocks = surface[:, : surface.shape[1] // 50 * 50].reshape(len(surface), -1, 50).mean(2)
    return float(np.diff(blocks, axis=0).max(0).mean())


def line_strength(air: Float) -> float:
    """Return the standard deviation of the row means around their 61-row median."""
    means = air.mean(1)
    return float(np.std(means - ndimage.median_filter(means, 61)))


def surface_contrast(scan: Float, row: int) -> float:
    """Return the mean of the five rows at a surface, less that of the air 30 to 60 rows above."""
    return float(scan[row - 2 : row + 3].mean() - scan[row - 60 : row - 30].mean())


def snr_db(tissue_patch: Float, background: Float) -> float:
    return float(20 * np.log10((tissue_patch.mean() - background.mean()) / background.std()))


def relief_kept(denoise: Callable[[Float], Float], device: Device, period: int) -> float:
    """Return the share that `denoise` keeps of grooves 10 px deep.

    The grooved surface is 15 dB over the noise.
    """
    depth, column = np.mgrid[:128, :480]
    wave = np.sin(2 * np.pi * column / period)
    power_db = np.where(depth > 50 + 5 * wave, 15, tissue.AIR_DB).astype(np.float32)
    noisy, truth = bscan(np.random.default_rng([2**32, 2**32, 3]), power_db, device)
    return float(np.sum((denoise(noisy) * wave)[30:70]) / np.sum((truth * wave)[30:70]))


def beads_kept(denoise: Callable[[Float], Float], device: Device, radius_px: float) -> float:
    """Return the share that `denoise` keeps of the contrast of beads in air, 25 dB over noise."""
    depth, column = np.mgrid[:240, :480]
    distance = np.hypot(depth % 41 - 20, column % 43 - 20)
    power_db = np.where(distance <= radius_px, 25, tissue.AIR_DB).astype(np.float32)
    noisy, truth = bscan(np.random.default_rng([2**32, 2**32, 4]), power_db, device)
    kept, true = (
        scan[distance <= radius_px].mean() - scan[distance > 12].mean()
        for scan in (denoise(noisy), truth)
    )
    return float(kept / true)
