"""The classical phase denoiser."""

import numpy as np

from fringeline.common.angles import phasor, polar
from fringeline.common.arrays import Float
from fringeline.common.smoothing import blurred


def sincos_filter(wrapped: Float, sigma_px: float) -> Float:
    """Blur a phase's sine and cosine with a Gaussian and take their angle.

    Parameters
    ----------
    wrapped : (rows, columns) array
        The phase in radians.
    sigma_px : float
        The Gaussian's standard deviation in px.

    Returns
    -------
    (rows, columns) float32 array
        The smoothed phase in [-pi, pi]. NaN pixels stay NaN.
    """
    field = phasor(wrapped)
    field.real, field.imag = blurred(field.real, sigma_px), blurred(field.imag, sigma_px)
    smoothed = polar(field)[1]
    smoothed[np.isnan(wrapped)] = np.nan
    return smoothed


def passed_share(sigma_px: float, grain_px: float) -> float:
    """Return the share of the noise's variance that `sincos_filter` lets through."""
    reach = (np.pi * sigma_px / grain_px) ** 2  # of the filter, over the noise's band
    return float(-np.expm1(-reach) / reach)
