"""Brightness and saturation of a camera frame."""

from dataclasses import dataclass

import numpy as np

from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import split

_BLOCK = 512  # rows that are worth a thread


@dataclass(frozen=True)
class Exposure:
    mean: float  # NaN or infinite if any pixel is
    variance: float
    saturated: float  # share of all pixels


def measure_exposure(frame: np.ndarray, saturation_level: float | None = None) -> Exposure:
    """Measure a frame's brightness and how much of it is saturated.

    Parameters
    ----------
    frame : (rows, columns) array
        The camera frame, in counts.
    saturation_level : float, optional
        The count from which a pixel is saturated. Without it, the brightest value counts as
        saturation if it is the full scale of some bit depth: cameras store 10 or 12 bits in 16,
        at either end.

    Returns
    -------
    Exposure
        The mean in counts, the variance in counts squared, and the saturated share from 0 to 1.
    """
    sums, peaks = np.empty((-(-len(frame) // _BLOCK), 2)), []

    def add_up(first: int, last: int) -> None:
        for top in range(first, last, _BLOCK):
            sums[top // _BLOCK] = _sums(frame[top : top + _BLOCK])
        peaks.append(frame[first:last].max())

    split(add_up, len(frame), _BLOCK)
    (total, squares), peak = sums.sum(0).tolist(), np.max(peaks)
    mean = total / frame.size
    level = saturation_level or (peak if _is_full_scale(float(peak)) else np.inf)
    clipped = np.count_nonzero(frame >= level) if peak >= level else 0
    return Exposure(mean, max(squares / frame.size - mean * mean, 0.0), clipped / frame.size)


def _is_full_scale(value: float) -> bool:
    return value == 1 or any(0 < 2**n - value <= max(1, 2**n / 256) for n in range(8, 17))


@inner_loop
def _sums(frame: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for y in range(frame.shape[0]):
        row = frame[y]
        # Single precision is enough for one row, once its offset is out.
        first, shifted, shifted_squares = np.float32(row[0]), np.float32(0), np.float32(0)
        for x in range(row.size):
            value = np.float32(row[x]) - first
            shifted += value
            shifted_squares += value * value
        total += shifted + np.float64(first) * row.size
        squares += shifted_squares + np.float64(first) * (
            2.0 * shifted + np.float64(first) * row.size
        )
    return total, squares
