"""Measure how fast the signal of a scattering layer fades with depth."""

import math

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float
from fringeline.measure.boundaries import NEPERS, reach_of
from fringeline.measure.layers import ENOUGH, Layer, depth_profile
from fringeline.measure.surface import Speckle

_CLEAR = 3  # times the floor, under which an error in that would bend the fit
_MOST_MISFIT_DB = 3  # RMS beyond the speckle, from which the rows are not of one material
_SHORTEST = 4  # reaches of depth that a fit needs


def fit_attenuation(
    power: Float, layer: Layer, floor: float, speckle: Speckle, black: float = 0.0
) -> tuple[float, float]:
    """Fit ``floor + a * exp(-2 * mu * row)`` to a layer, as far down as it is clear of the floor.

    Parameters
    ----------
    power : (depth, A-scans) float32 array
        A part of a B-scan, with NaN for all that is outside it.
    layer : Layer
        The layer in it. Without a top or a bottom, the part's own are taken.
    floor : float
        The noise's mean power.
    speckle : Speckle
        The noise.
    black : float
        The power to which darker pixels were clipped.

    Returns
    -------
    mu, sigma : float
        The coefficient for one way, in each row, and one sigma of it. Both are NaN if too few rows
        have signal, or if they follow no such law.
    """
    reach, columns = reach_of(speckle), power.shape[1]
    shifts, rows = np.zeros(columns, np.int32), np.arange(len(power), dtype=np.float32)[:, None]
    inside = np.ones(power.shape, bool)
    if np.isfinite(layer.top).mean() > ENOUGH:
        shifts = np.rint(np.nan_to_num(layer.top)).astype(np.int32)
        inside &= rows > (layer.top + 2 * reach).astype(np.float32)
    if np.isfinite(layer.bottom).mean() > ENOUGH:
        inside &= rows < (layer.bottom - 2 * reach).astype(np.float32)
    mean, counts, _ = depth_profile(np.where(inside, power, np.float32(np.nan)), shifts, 0, columns)
    if mean.size < _SHORTEST * reach:
        return math.nan, math.nan
    # Rows are chosen and weighed by a smoothed profile, since their own speckle would bias that.
    smooth = ndimage.uniform_filter1d(mean, _SHORTEST * reach + 1)
    clear = (smooth > _CLEAR * np.maximum(floor, black)) & (mean > floor)
    if (end := int(np.append(clear, False).argmin())) < _SHORTEST * reach:
        return math.nan, math.nan
    weights, depth = (counts * (1 - floor / smooth) ** 2)[:end], np.arange(end, dtype=float)
    depth -= np.average(depth, weights=weights)
    spread = float(weights @ depth**2)
    signal = np.log(mean[:end] - floor)
    slope = float((weights * depth) @ signal) / spread
    misfit = (signal - np.average(signal, weights=weights) - slope * depth) ** 2
    speckled = speckle.contrast**2 * speckle.lateral  # the variance that a weight of 1 stands for
    variance = max(float(weights @ misfit) / end, speckled)
    if (variance - speckled) / weights.mean() > (_MOST_MISFIT_DB * NEPERS) ** 2:
        return math.nan, math.nan
    return -slope / 2, math.sqrt(variance * speckle.axial / spread) / 2
