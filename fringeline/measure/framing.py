"""Frame the object in a Fresnel picture by its own light.

The carrier of a rough object's fringes, and the aperture round it, differ from run to run. Its
light does not, so regions that were drawn on one run's picture lie on the same spots in the next.
"""

import math

import numpy as np

from fringeline.common.arrays import Complex, Float
from fringeline.common.smoothing import local_mean

Window = tuple[int, int, int, int]  # top, left, rows and columns; the corner counts from the middle
_BRIGHT = 99  # the percentile of the smoothed amplitude that stands for the object's
_FAINT, _PLAIN = 0.15, 0.3  # of that: a pixel counts from the first, and in full from the second
_STRAY = 0.02  # of what counts, which may lie beyond each side
_MARGIN, _MARGIN_PX = 0.2, 8  # of the object's extent, and more, on each side
_KEPT = 0.1  # of it too; nothing brighter is cut off, and the side lobes of its edges are fainter


def whole(field: Complex) -> Window:
    """Return the window that holds all of a picture."""
    rows, columns = field.shape
    return -(rows // 2), -(columns // 2), rows, columns


def frame_object(field: Complex, floor: float) -> Window:
    """Return a window round the object. `floor` is the amplitude where there is none."""
    amplitude = local_mean(np.abs(field), 1, 3)
    share = amplitude / max(float(np.percentile(amplitude, _BRIGHT)), floor / _FAINT, 1e-30)
    weights = np.clip((share - _FAINT) / (_PLAIN - _FAINT), 0, 1)
    if not weights.any():
        return whole(field)
    kept = share > _KEPT
    (top, rows), (left, columns) = (_span(weights.sum(axis), kept.sum(axis)) for axis in (1, 0))
    return top, left, rows, columns


def _span(weights: Float, kept: np.ndarray) -> tuple[int, int]:
    """Return the window's start, from the middle, and its length along one axis."""
    below = np.r_[0, np.cumsum(weights, dtype=float)] / weights.sum()
    low, high = np.interp([_STRAY, 1 - _STRAY], below, np.arange(below.size))
    margin, lit = _MARGIN * (high - low) + _MARGIN_PX, np.flatnonzero(kept)
    first = min(round(low - margin), lit.min(initial=weights.size))
    last = max(math.ceil(high + margin), lit.max(initial=0) + 1)
    return int(first - weights.size // 2), int(last - first)


def cut_out(field: Complex, window: Window) -> Complex:
    """Return what a picture has in a window, with zeros where it does not reach."""
    if window == whole(field):
        return field
    out = np.zeros(window[2:], field.dtype)
    parts = []
    for has, start, wanted in zip(field.shape, window[:2], window[2:], strict=True):
        start += has // 2
        first, last = np.clip([start, start + wanted], 0, has)
        parts.append((slice(first - start, last - start), slice(first, last)))
    target, source = zip(*parts, strict=True)
    out[target] = field[source]
    return out
