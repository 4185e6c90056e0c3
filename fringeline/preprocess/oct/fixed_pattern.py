"""Find what a spectrometer adds to all A-scans alike, in their complex depth profiles."""

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Complex, Float

_STANDS_OUT = 10  # times the power of other depths
_VESSEL = 30  # rows, from its middle to its wall at most
_ZERO_DELAY = 0.02  # of the rows, at the top, where a peak is no surface
_RUN = 8  # A-scans that share one estimate of their scatter


def beneath_zero_delay(rows: int) -> slice:
    """Return the rows of a whole scan that lie clear of the bright line at its top."""
    return np.s_[rows // 25 :]


def find_fixed_pattern(field: Complex, zoom: int = 1) -> Complex:
    """Return, for each depth, what all A-scans share in amplitude and phase.

    A sample that is being scanned shares nothing in this way.

    A lone peak clear of zero delay may be a real flat surface, and stays. So does whatever is too
    weak to be told from the mean of the speckle, and everything if the beam stands still, as in
    M-mode.
    Zero-padding has given `field` a number `zoom` of rows for each bin.
    """
    varying = field[::zoom].var(1)
    deep = beneath_zero_delay(len(varying))
    moving = ndimage.uniform_filter1d(varying, 5)[deep]
    scanned = moving.max() > _STANDS_OUT * np.median(varying)
    shared, scatter = _quiet_mean(field)
    power = np.abs(shared) ** 2
    bins = power[::zoom]
    scanned &= not _stands_still(ndimage.median_filter(bins, 15)[deep], moving)
    peaks = bins > 30 * ndimage.median_filter(bins, 61)
    # There lies what a dark spectrum missed of the source, which drifts from frame to frame.
    peaks[: int(_ZERO_DELAY * len(bins))] = False
    lone = ndimage.maximum_filter1d(peaks, 7).repeat(zoom)
    return np.where(scanned & ~lone & (power > scatter / 4), shared, 0)


def _stands_still(broad: Float, moving: Float) -> bool:
    """Return whether the power that all A-scans share is a sample's.

    It is if it fills some depths and is absent from many others, where a fixed pattern is
    everywhere. It is also if it begins at a surface, and what changes lies within it.
    `broad` is that power without its lone peaks, and `moving` the power that changes.
    """
    at = int(moving.argmax())
    # A vessel may have nothing still in it, so its walls count.
    walls = float(broad[max(at - _VESSEL, 0) : at + 1].max())
    air = ndimage.maximum_filter1d(broad, 9)[: max(at - _VESSEL, 0) + 1].min()
    absent = np.percentile(broad, 30) < np.percentile(moving, 30) / 2
    inside = _STANDS_OUT * walls > moving[at] and walls > _STANDS_OUT**1.5 * air
    return bool(inside or (absent and (broad > _STANDS_OUT * moving).any()))


def _quiet_mean(field: Complex) -> tuple[Complex, Float]:
    """Return each depth's mean and variance, weighting A-scans by how quiet they are there.

    A plain mean keeps some of the tissue, and taking it out would draw that into the air beside.
    """
    runs = field[:, : field.shape[1] // _RUN * _RUN].reshape(len(field), -1, _RUN)
    means = runs.mean(2)
    spread = (np.abs(runs - means[..., None]) ** 2).mean(2)
    shared = means.mean(1)
    for _ in range(2):
        scatter = spread + np.abs(means - shared[:, None]) ** 2
        weights = 1 / (ndimage.correlate1d(scatter, [1 / 3] * 3, axis=0) + np.float32(1e-20))
        shared = (means * weights).sum(1) / weights.sum(1)
    return shared, 1 / weights.mean(1)
