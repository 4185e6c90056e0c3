"""Brightness and saturation of a camera frame."""

from dataclasses import dataclass

import numpy as np

from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import split
from fringeline.preprocess.clipping import saturated_share

_BLOCK = 512  # rows that are worth a thread; even, so that every block starts on the same sites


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
    sums, peaks = np.zeros((-(-rows // _BLOCK), 2, 4)), []

    def add_up(first: int, last: int) -> None:
        for top in range(first, last, _BLOCK):
            _add_sites(frame[top : top + _BLOCK], sums[top // _BLOCK])
        peaks.append(frame[first:last].max())

    split(add_up, rows, _BLOCK)
    counts = tuple((rows + 1 - y) // 2 * ((columns + 1 - x) // 2) for y in (0, 1) for x in (0, 1))
    with np.errstate(invalid="ignore"):
        means, squares = sums.sum(0) / np.maximum(counts, 1)
        variances = np.maximum(squares - means * means, 0)
    return Sites(counts, tuple(means.tolist()), tuple(variances.tolist()), float(np.max(peaks)))


@inner_loop
def _add_sites(frame: np.ndarray, sums: np.ndarray) -> None:
    """Add each site's values to sums[0] and their squares to sums[1]."""
    columns = frame.shape[1]
    pairs = columns // 2
    for y in range(frame.shape[0]):
        row, site = frame[y], 2 * (y % 2)
        # Single precision is enough for one row, once its offsets are out.
        first, second = np.float32(row[0]), np.float32(row[min(1, columns - 1)])
        even = even_squares = odd = odd_squares = np.float32(0)
        for x in range(pairs):
            a, b = np.float32(row[2 * x]) - first, np.float32(row[2 * x + 1]) - second
            even += a
            even_squares += a * a
            odd += b
            odd_squares += b * b
        if columns % 2:
            a = np.float32(row[columns - 1]) - first
            even += a
            even_squares += a * a
        offset, count = np.float64(first), columns - pairs
        sums[0, site] += even + offset * count
        sums[1, site] += even_squares + offset * (2.0 * even + offset * count)
        offset = np.float64(second)
        sums[0, site + 1] += odd + offset * pairs
        sums[1, site + 1] += odd_squares + offset * (2.0 * odd + offset * pairs)
