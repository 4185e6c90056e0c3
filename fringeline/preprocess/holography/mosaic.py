"""Recognise a colour camera's raw frame, and make its four sites equal.

Under one laser line, the colour filters multiply the light by a 2 x 2 pattern of gains, over a
black level. That copies the spectrum to the Nyquist corners.
"""

import math
from itertools import combinations

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import split
from fringeline.preprocess.holography.exposure import Sites

_CHANCE_SIGMAS = 6.0  # standard errors by which the sites' means must differ
# The least gap between the sites' means, in the widest site's spreads. Mono sensors' fixed patterns
# reach 0.07; a mosaic whose light fills a twentieth of the frame gives 0.15.
_LEAST_GAP = 0.1
# Ratios of the brightest site's spread to the dimmest's that show a gain: in any pattern, and in
# Bayer's. Speckle whose band reaches the Nyquist frequency gives up to 1.3 by chance, in stripes.
_ANY_RATIO, _BAYER_RATIO = 1.5, 1.1
_PLAIN_GAP = 0.7  # spreads; clipped fringes of 4 px on a mono camera stay under it
_GREENS_AGREE = 0.2  # of the gap, within which the two sites on one diagonal must lie
_TILE = 8  # cells a side, which tell a carrier from a quarter cycle per pixel to 0.03
_MOST_TILE_ROWS = 24  # that are read, which bounds the time on large frames
_LAGS = 4  # one cell across, down and along both diagonals: no carrier is blind to them all
_QUARTER_SHARE = 0.1  # of the variance, from which fringes of 4 px bias the sites' spreads
_TWINS = 2, 1, 3  # for those across, down and both ways: sites s and s ^ twin see one phase
_UNLIKE_WEIGHT = 1e-4  # of a pair that is so biased: it decides only if no other pair can
# Costs of a unit of power, beside that of a copy of the spectrum that lies clear of the band.
_OVERLAP_COST = 30.0  # a copy on the band goes straight into the phase
_NOISE_COST = 0.3  # of noise, an aperture passes only a few hundredths
_LEAST_COST = 1e-9  # keeps a site with neither light nor noise from any factor
# Each site's sign (columns) in the spectrum and in its copies across, down and both ways (rows).
_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])
_BLOCK = 512  # rows that are worth a thread


def is_mosaic(sites: Sites) -> bool:
    """Decide whether a frame's sites have different gains.

    A gain raises a site's mean and its spread together. Fringes of 2 px on a mono camera part only
    the means, and fringes of 4 px only the spreads.

    Parameters
    ----------
    sites : Sites
        The figures of a finite frame.

    Returns
    -------
    bool
        Whether the frame is a colour mosaic.
    """
    means, spreads = sites.means, [math.sqrt(variance) for variance in sites.variances]
    bright, dim = means.index(max(means)), means.index(min(means))
    gap, chance = means[bright] - means[dim], _CHANCE_SIGMAS * math.sqrt(2 / min(sites.counts))
    if gap <= max(_LEAST_GAP, chance) * max(spreads):
        return False
    if spreads[bright] > _ANY_RATIO * spreads[dim]:
        return True
    if min(abs(means[0] - means[3]), abs(means[1] - means[2])) > _GREENS_AGREE * gap:
        return False
    # Read noise, or fringes of 4 px, can hide the gain in the spreads.
    return spreads[bright] > _BAYER_RATIO * spreads[dim] or gap > _PLAIN_GAP * max(spreads)


def equalise(frame: np.ndarray, sites: Sites) -> tuple[Float, float, float]:
    """Bring a colour mosaic's sites to the mean and the gain of the brightest.

    A site that is mostly noise is raised only as far as that removes more error than it adds.

    Parameters
    ----------
    frame : (rows, columns) array
        A finite raw frame, at least 16 px a side, in counts over any black level.
    sites : Sites
        Its figures.

    Returns
    -------
    pixels : (rows, columns) float32 array
        What a mono camera would have seen, in the brightest site's counts.
    mean, variance : float
        Those of `pixels`.
    """
    means, variances = np.array(sites.means), np.array(sites.variances)
    factors = _factors(frame, means, variances).astype(np.float32)
    pixels, level = np.empty(frame.shape, np.float32), np.float32(means.max())

    def scale(first: int, last: int) -> None:
        _scale(frame[first:last], means.astype(np.float32), factors, level, pixels[first:last])

    split(scale, len(frame), _BLOCK)
    return pixels, float(level), float(np.average(factors**2 * variances, weights=sites.counts))


def _factors(frame: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return what to multiply each site's departures from its mean by."""
    moments, quarters = np.zeros((4, 1 + _LAGS)), np.zeros((4, 3))
    _add_moments(frame, means.astype(np.float32), moments, quarters)
    # Noise is not shared between pixels, so covariances hold the light's variance alone.
    own, lagged = moments[:, 0], moments[:, 1:]
    best = int(np.square(lagged).sum(1).argmax())
    alike = (lagged * lagged[best]).sum(1)
    if not alike[best] > 0:
        return np.ones(4)
    power = np.maximum(alike / alike[best], 0)
    gains = np.sqrt(power)
    corner = int(quarters.sum(0).argmax())
    if quarters[:, corner].sum() > _QUARTER_SHARE * own.sum():
        gains = _gains_from_means(means, gains, twin=_TWINS[corner])
    gains /= gains[means.argmax()] or gains.max()
    # What a site has beyond its light is noise. No more of it is read noise than the quietest has.
    excess = np.clip(own - power * own[best], 0, own.min()) / own[best]
    noise = excess * (gains**2).sum() / power.sum()
    return _cheapest(gains, noise, _overlaps(moments.sum(0)))


def _overlaps(moments: np.ndarray) -> np.ndarray:
    """Return how far each copy of the spectrum lies on the fringes' own band, from 0 to 1.

    The copy from a Nyquist corner does where the fringes lie half way to that corner. They then
    alternate from cell to cell.
    """
    own, across, down, falling, rising = moments
    return np.square(
        np.clip(_SIGNS[1:] @ (own, across, down, (falling + rising) / 2) / own / 4, 0, 1)
    )


def _cheapest(gains: np.ndarray, noise: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """Return the factors with the least cost in copies and in noise, at a mean gain of 1."""
    copies = _SIGNS[1:] * gains / 4
    cost = copies.T * (1 + _OVERLAP_COST * overlaps) @ copies
    cost += np.diag(_NOISE_COST * noise / 4 + _LEAST_COST)
    factors = np.linalg.solve(cost, gains)
    return np.asarray(factors / (factors * gains).mean())


def _gains_from_means(means: np.ndarray, spreads: np.ndarray, twin: int) -> np.ndarray:
    """Return the sites' gains, in any unit, for fringes of about 4 px.

    Each site then sees the fringes at one phase and its opposite, so its spread depends on that
    phase. But sites s and s ^ twin see the same phase, and such pairs give the black level.
    """
    total = weights = 0.0
    for s, t in combinations(range(4), 2):
        weight = (spreads[s] - spreads[t]) * (1 if s ^ t == twin else _UNLIKE_WEIGHT)
        total += weight * (spreads[s] * means[t] - spreads[t] * means[s])
        weights += weight * (spreads[s] - spreads[t])
    black = min(total / weights if weights else 0.0, means.min())
    return np.asarray(means - black)


@inner_loop
def _add_moments(
    frame: np.ndarray, means: Float, moments: np.ndarray, quarters: np.ndarray
) -> None:
    """Sum, for each site over some rows of tiles, its squares and its products at the four lags.

    `quarters` takes the part of the squares that alternates from cell to cell within a tile:
    across, down, and both ways.
    """
    high, wide = frame.shape[0] // 2 - 1, frame.shape[1] // 2 - 1
    tile = min(_TILE, high // 2 * 2, wide // 2 * 2)
    bands = min(high // tile, _MOST_TILE_ROWS)
    for band in range(bands):
        top = (2 * band + 1) * (high // tile) // (2 * bands) * tile
        for site in range(4):
            mean = means[site]
            for i in range(top, top + tile):
                row = frame[2 * i + site // 2, site % 2 :]
                below = frame[2 * i + 2 + site // 2, site % 2 :]
                square = across = down = falling = rising = np.float32(0)
                for j in range(wide):
                    a, b = np.float32(row[2 * j]) - mean, np.float32(row[2 * j + 2]) - mean
                    c, d = np.float32(below[2 * j]) - mean, np.float32(below[2 * j + 2]) - mean
                    square += a * a
                    across += a * b
                    down += a * c
                    falling += a * d
                    rising += b * c
                for k, value in enumerate((square, across, down, falling, rising)):
                    moments[site, k] += value
            for left in range(0, wide - tile + 1, tile):
                a = b = c = d = np.float32(0)
                for i in range(top, top + tile, 2):
                    for j in range(left, left + tile, 2):
                        y, x = np.uint64(2 * i + site // 2), np.uint64(2 * j + site % 2)
                        two = np.uint64(2)
                        a += np.float32(frame[y, x]) - mean
                        b += np.float32(frame[y, x + two]) - mean
                        c += np.float32(frame[y + two, x]) - mean
                        d += np.float32(frame[y + two, x + two]) - mean
                for k, value in enumerate((a - b + c - d, a + b - c - d, a - b - c + d)):
                    quarters[site, k] += (np.float64(value) / tile) ** 2


@inner_loop
def _scale(frame: np.ndarray, means: Float, factors: Float, level: np.float32, out: Float) -> None:
    for y in range(frame.shape[0]):
        row, target, site = frame[y], out[y], 2 * (y % 2)
        even, odd, first, second = factors[site], factors[site + 1], means[site], means[site + 1]
        for x in range(row.size // 2):
            target[2 * x] = (np.float32(row[2 * x]) - first) * even + level
            target[2 * x + 1] = (np.float32(row[2 * x + 1]) - second) * odd + level
        if row.size % 2:
            target[-1] = (np.float32(row[-1]) - first) * even + level
