"""Give strong, level edges back the steepness that denoising took."""

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.blocks import block_means, subtract_blocks

_BLOCK = 48  # A-scans
_STRONG = 0.8  # an axial step, in standard deviations of the speckle


def restore_edges(denoised: Float, scan: Float, speckle: float) -> Float:
    """What a denoiser removes should average to nothing along a surface. Put back what does not.

    A network hedges on exactly where an edge lies, which rounds it. Along a strong level edge the
    scan's own lateral mean knows better; elsewhere that mean is mostly speckle, and is left out.
    """
    count = max(scan.shape[1] // _BLOCK, 1)
    if len(scan) < 2:
        return denoised
    smooth = block_means(denoised, count)
    steps = np.abs(np.diff(smooth, axis=0, prepend=smooth[:1])) / np.float32(_STRONG * speckle)
    weight = 1 - 1 / (
        1 + np.square(np.square(ndimage.maximum_filter1d(steps, 6, axis=0, origin=-1)))
    )
    lost = weight * (smooth - block_means(scan, count))
    return subtract_blocks(denoised, lost) if count > 1 else denoised - lost
