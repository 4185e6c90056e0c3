"""The classical phase denoiser."""

import numpy as np
from scipy import ndimage

from fringeline.common.angles import phasor, polar
from fringeline.common.arrays import Float


def sincos_filter(wrapped: Float, sigma_px: float) -> Float:
    """Blur the sine and cosine with a Gaussian and take their angle. NaN pixels stay NaN."""
    smoothed = polar(ndimage.gaussian_filter(phasor(wrapped), sigma_px))[1]
    smoothed[np.isnan(wrapped)] = np.nan
    return smoothed
