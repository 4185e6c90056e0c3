"""The laws of speckle in dB, which tell its size from what a display leaves of it."""

from functools import lru_cache

import numpy as np

from fringeline.common.compiled import inline
from fringeline.common.lanes import Lanes

SPECKLE_DB = 5.57  # the standard deviation of fully developed speckle
SKEW = -1.14  # and its skewness
_LOOKS_SKEW = -0.9, -0.8  # as measured: one look's is under the first, two looks' over the second
# Evenly likely values of it, in standard deviations about its mean.
_POWERS = -np.log(1 - (np.arange(1000) + 0.5) / 1000)
_VALUES = (np.log(_POWERS) - np.log(_POWERS).mean()) / np.log(_POWERS).std()
_SHARES = np.arange(0, 1000, 5) / 1000
_CLIPPED = np.maximum(_VALUES, _VALUES[::5, None])
_STEPS = _CLIPPED @ (4 * (np.arange(1000) + 0.5) / 1000 - 2) / 1000  # Gini's mean difference
_HEIGHTS = _CLIPPED.mean(1) - _VALUES[::5]
_FINE = 200  # entries for each standard deviation
_STEP_BY_HEIGHT = np.interp((np.arange(5 * _FINE) + 0.5) / _FINE, _HEIGHTS[::-1], _STEPS[::-1])
STEP = float(_STEPS[0])  # the mean absolute difference of two values, in standard deviations


@lru_cache(16)
def settled_skew(measured: float) -> float:
    """Return a skewness, or `SKEW` if it differs from that by no more than its measurement may."""
    return float(np.interp(measured, (*_LOOKS_SKEW, 1), (SKEW, _LOOKS_SKEW[1], 1)))


def step_when_clipped(share: np.ndarray) -> np.ndarray:
    """Return `STEP` for speckle of which this share is clipped to black."""
    return np.asarray(np.interp(share, _SHARES, _STEPS))


def depth_when_clipped(share: float) -> float:
    """Return how many standard deviations speckle lies under black, if this share is clipped."""
    return max(float(_VALUES[int(share * (_VALUES.size - 1))]), 0)


def step_at_height(height: np.ndarray) -> np.ndarray:
    """Return `STEP` for speckle whose mean lies this many standard deviations over black."""
    at = np.minimum(np.maximum(height * _FINE, 0), _STEP_BY_HEIGHT.size - 1)
    return _STEP_BY_HEIGHT.take(at.astype(np.intp))


@inline
def blackness(height: Lanes) -> Lanes:
    """Return from 0 to 1 how black a ground is, whose mean is so many speckles over black."""
    return min(max(np.float32(1) - np.float32(4) * height, np.float32(0)), np.float32(1))


@inline
def ramp(size: float, limits: tuple[float, float]) -> np.float32:
    """Return how certain a finding is: 0 up to the first limit, and 1 from the second."""
    return np.float32(min(max((size - limits[0]) / (limits[1] - limits[0]), 0.0), 1.0))


def beyond_grain(grain_px: float) -> int:
    """Return a distance in px at which two pixels have their own speckle."""
    return round(1.5 * grain_px) + 1


def correlation(grain_px: float, lags: np.ndarray) -> np.ndarray:
    """Return the autocorrelation of speckle, whose full width at half height is the grain."""
    width = max(grain_px**2 - 1, 1e-3) ** 0.5 if grain_px < 1.5 else grain_px - 0.57 / grain_px
    return np.asarray(0.5 ** np.square(2 * lags / width))


@lru_cache(64)
def variance_of_mean(grain_px: float, weights: tuple[float, ...]) -> float:
    """Return the variance of a weighted sum of neighbours along one axis, over that of one."""
    at = np.arange(len(weights))
    return float(np.dot(weights, correlation(grain_px, at[:, None] - at)) @ weights)
