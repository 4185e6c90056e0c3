"""Give strong, level edges back the steepness that denoising took."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import kernel
from fringeline.preprocess.oct.blocks import block_means, subtract_blocks

_BLOCK = 48  # A-scans
_STRONG = 0.8  # an axial step, in standard deviations of the speckle


def restore_edges(denoised: Float, scan: Float, speckle: float) -> Float:
    """Put back the part of a denoiser's change that does not average to zero along an edge.

    A network hedges on exactly where an edge lies, which rounds it. Along a strong level edge the
    scan's own lateral mean knows better; elsewhere that mean is mostly speckle, and is left out.

    Parameters
    ----------
    denoised, scan : (depth, A-scans) float32 arrays
        The B-scan after and before denoising, in the same unit.
    speckle : float
        The speckle's standard deviation, in that unit.

    Returns
    -------
    (depth, A-scans) float32 array
        The denoised scan with its edges restored.
    """
    count = max(scan.shape[1] // _BLOCK, 1)
    if len(scan) < 2:
        return denoised
    lost = _lost(block_means(denoised, count), block_means(scan, count), np.float32(speckle))
    return subtract_blocks(denoised, lost) if count > 1 else denoised - lost


@kernel
def _lost(smooth: Float, raw: Float, speckle: np.float32) -> Float:
    """Return the blocks' differences, weighted by the strongest step from 2 rows up to 3 down."""
    lost, rows = np.empty_like(smooth), len(smooth)
    for y in range(rows):
        for block in range(smooth.shape[1]):
            step = np.float32(0)
            for near in range(max(y - 2, 1), min(y + 4, rows)):
                step = max(step, abs(smooth[near, block] - smooth[near - 1, block]))
            weight = 1 - 1 / (1 + (step / (_STRONG * speckle)) ** 4)
            lost[y, block] = weight * (smooth[y, block] - raw[y, block])
    return lost
