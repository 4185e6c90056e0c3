"""Brightness and saturation of a camera frame."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fringeline.common.arrays import Float, kernel_dtype
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, evens, every, odds, read, store, total, weave_low
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.clipping import saturated_share

_BLOCK = 64  # rows that are summed together, whichever thread has them


@dataclass(frozen=True)
class Exposure:
    mean: float  # NaN or infinite if any pixel is
    variance: float
    saturated: float  # share of all pixels


@dataclass(frozen=True)
class Sites:
    """The four sites of a 2 x 2 cell. Pixel (y, x) belongs to site 2 * (y % 2) + x % 2."""

    counts: tuple[int, ...]  # of pixels
    means: tuple[float, ...]
    variances: tuple[float, ...]
    peak: float  # the frame's greatest value

    def pooled(self) -> tuple[float, float]:
        """Return the whole frame's mean and variance."""
        size, sites = sum(self.counts), list(zip(self.counts, self.means, strict=True))
        mean = sum(count * own for count, own in sites) / size
        between = sum(count * (own - mean) * (own - mean) for count, own in sites)
        within = sum(n * variance for n, variance in zip(self.counts, self.variances, strict=True))
        return mean, (between + within) / size


def measure_exposure(frame: np.ndarray, saturation_level: float | None = None) -> Exposure:
    """Measure a frame's brightness and how much of it is saturated.

    Parameters
    ----------
    frame : (rows, columns) array
        The camera frame, in counts.
    saturation_level : float, optional
        The count from which a pixel is saturated, as for `saturated_share`.

    Returns
    -------
    Exposure
        The mean in counts, the variance in counts squared, and the saturated share from 0 to 1.
    """
    sites = measure_sites(frame)
    return Exposure(*sites.pooled(), saturated_share(frame, sites.peak, saturation_level))


def measure_sites(frame: np.ndarray) -> Sites:
    """Measure the mean and variance of each site of a frame's 2 x 2 cells.

    Parameters
    ----------
    frame : (rows, columns) array
        The camera frame, in counts.

    Returns
    -------
    Sites
        In counts and counts squared. A site's figures are not finite if one of its pixels is not.
    """
    rows, columns = frame.shape
    frame = np.ascontiguousarray(frame, kernel_dtype(frame.dtype))
    sums, peaks = np.zeros((-(-rows // _BLOCK), 2, 4)), np.empty((rows, WIDTH), np.float32)
    split_if_large(partial(_add_sites, frame, sums, peaks), len(sums), frame.size // 8)
    counts = tuple((rows + 1 - y) // 2 * ((columns + 1 - x) // 2) for y in (0, 1) for x in (0, 1))
    with np.errstate(invalid="ignore"):
        means, squares = sums.sum(0) / np.maximum(counts, 1)
        variances = np.maximum(squares - means * means, 0)
    return Sites(counts, tuple(means.tolist()), tuple(variances.tolist()), float(peaks.max()))


@inner_loop
def _add_sites(frame: np.ndarray, sums: np.ndarray, peaks: Float, first: int, last: int) -> None:
    """Add each site's values to sums[block, 0] and their squares to sums[block, 1]."""
    rows, columns = frame.shape
    for y in range(_BLOCK * first, min(_BLOCK * last, rows)):
        # Single precision is enough for one row, once its offsets are out.
        even, odd = np.float32(frame[y, 0]), np.float32(frame[y, min(1, columns - 1)])
        offsets = weave_low(every(even), every(odd))
        peak, plain, squares = offsets, every(0), every(0)
        for x in range(0, columns, WIDTH):
            values = read(frame, (y, x), offsets)
            peak, values = max(peak, values), values - offsets
            plain, squares = plain + values, squares + values * values
        store(peaks, (y, 0), peak)
        for k in range(2):
            offset, count, nothing = (
                np.float64(odd if k else even),
                (columns + 1 - k) // 2,
                every(0),
            )
            own = total(odds(plain, nothing) if k else evens(plain, nothing))
            power = total(odds(squares, nothing) if k else evens(squares, nothing))
            sums[y // _BLOCK, 0, 2 * (y % 2) + k] += own + offset * count
            sums[y // _BLOCK, 1, 2 * (y % 2) + k] += power + offset * (2.0 * own + offset * count)
