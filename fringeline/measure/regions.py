"""Sum up a map within a region: its level, its spread, its plane, and how sure its level is."""

import math
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.layout import TRUSTED
from fringeline.measure.shapes import Cover

_FAR = np.float32(3e38)
_F, _D = np.float32, np.float64  # in numba, `float` leaves a float32 as it is


class Errors(NamedTuple):
    """What is known of a map's errors.

    Attributes
    ----------
    uncertainty : (rows, columns) float32 array
        One sigma of each pixel.
    variance : (rows, columns) float32 array
        That of each pixel's noise before any denoising.
    grain_area
        The pixels that share their noise, in effect. It is infinite if they all do.
    weighed
        Whether denoising has weighed pixels by their noise, so that the quiet ones count most.
    tails
        How much further the denoiser reaches, in area, than a Gaussian that smooths as much.
    """

    uncertainty: Float
    variance: Float
    grain_area: float = math.inf
    weighed: bool = False
    tails: float = 1.0


class Summary(NamedTuple):
    """A region's figures. All but `trusted` and `overall` are of its trusted pixels."""

    trusted: float  # their share
    mean: float = math.nan
    rms: float = math.nan  # about the mean
    peak_to_valley: float = math.nan
    variance: float = math.nan  # of the mean
    overall: float = math.nan  # the mean of all the pixels that have a value
    shared_px: float = 0.0  # the area over which its pixels share their errors


class Plane(NamedTuple):
    """A fit to a region: level + slopes . ((row, column) - centre)."""

    level: float
    centre: np.ndarray
    slopes: np.ndarray
    leverage: np.ndarray  # (2, 2): the slopes' covariance over the level's variance

    def excess(self, place: np.ndarray, shared_px: float) -> float:
        """Return the variance that its slopes add at a (row, column), over that of its level.

        Errors that are shared over an area are those of a fit to a region that much wider.
        """
        away, wider = place - self.centre, np.eye(2) + shared_px / (2 * np.pi) * self.leverage
        return float(away @ self.leverage @ np.linalg.solve(wider, away))

    def on(self, shape: tuple[int, ...]) -> Float:
        """Return its values, in a shape that broadcasts to the grid's."""
        if not self.slopes.any():
            return np.array(self.level, np.float32)
        down, across = (
            ((np.arange(count) - centre) * slope).astype(np.float32)
            for count, centre, slope in zip(shape, self.centre, self.slopes, strict=True)
        )
        return np.add.outer(down + _F(self.level), across)


def summarise(values: Float, confidence: Float, errors: Errors, cover: Cover) -> Summary:
    """Return a region's figures.

    Parameters
    ----------
    values, confidence : (rows, columns) float32 arrays
        The map, which may have NaN pixels, and how far each pixel can be trusted.
    errors : Errors
        The map's.
    cover : Cover
        The region on the map's grid.
    """
    area, known, overall, weight, mean, squares, span, own, noise = _sums(
        values, confidence, *errors[:2], errors.weighed, cover.shares, cover.top, cover.left
    )
    if not weight:
        return Summary(0.0)
    noise = weight / noise if errors.weighed else noise / weight
    shared = (
        noise * errors.grain_area / (own / weight + 1e-30) if errors.grain_area < math.inf else 0
    )
    # The denoiser widens a region by its reach, so a small one is as sure as one of its pixels.
    variance = own / weight
    if shared:
        widened = (weight + shared) ** 2 + cover.thinness * max(shared - 1, 0) * weight
        variance = noise * errors.grain_area / math.sqrt(widened)
    return Summary(
        weight / area, mean, squares**0.5, span, variance, overall / known, shared * errors.tails
    )


def fit_plane(values: Float, confidence: Float, cover: Cover) -> Plane:
    """Fit a plane to a region's trusted pixels, of which there must be some.

    It is level along any direction in which they span less than a pixel.
    """
    part = values[cover.box]
    weights = (cover.shares * ((confidence[cover.box] > TRUSTED) & np.isfinite(part))).astype(float)
    weights /= weights.sum()
    heights = np.where(weights > 0, part, 0) * weights
    y, x = (np.arange(side.start, side.stop) for side in cover.box)
    centre = np.array([weights.sum(1) @ y, weights.sum(0) @ x])
    y, x = y - centre[0], x - centre[1]
    mixed = y @ weights @ x
    spread = np.array([[weights.sum(1) @ y**2, mixed], [mixed, weights.sum(0) @ x**2]])
    sizes, axes = np.linalg.eigh(spread)
    leverage = axes * np.where(sizes > 1 / 12, 1 / np.maximum(sizes, 1 / 12), 0) @ axes.T
    slopes = leverage @ [heights.sum(1) @ y, heights.sum(0) @ x]
    return Plane(float(heights.sum()), centre, slopes, leverage)


@inner_loop
def _sums(
    values: Float,
    confidence: Float,
    sigma: Float,
    variance: Float,
    inverse: bool,
    shares: Float,
    top: int,
    left: int,
) -> tuple[float, float, float, float, float, float, float, float, float]:
    """Rows are summed about the mean so far, since single precision would lose a small spread."""
    area = known = overall = weight = mean = squares = own = noise = 0.0
    low, high = _FAR, -_FAR
    for y in range(shares.shape[0]):
        cover, row, trust = shares[y], values[top + y, left:], confidence[top + y, left:]
        sure, noisy, pivot = sigma[top + y, left:], variance[top + y, left:], _F(mean)
        for x in range(0 if weight else cover.size):
            pivot = row[x] if cover[x] > 0 and trust[x] > TRUSTED and row[x] == row[x] else pivot
        a = k = o = w = m = s = u = n = _F(0)
        for x in range(cover.size):
            has = row[x] == row[x]
            good = has & (trust[x] > TRUSTED) & (cover[x] > 0)
            value = row[x] - pivot if has else _F(0)
            share, counted = cover[x] if has else _F(0), cover[x] if good else _F(0)
            a, k, o = a + cover[x], k + share, o + share * value
            w, m, s = w + counted, m + counted * value, s + counted * value * value
            u += counted * sure[x] * sure[x] if good else _F(0)
            n += counted * (_F(1) / noisy[x] if inverse else noisy[x]) if good else _F(0)
        for x in range(cover.size):
            good = (trust[x] > TRUSTED) & (cover[x] > 0)
            if good & ((row[x] < low) | (row[x] > high)):
                low, high = min(low, row[x]), max(high, row[x])
        area, known, overall = area + _D(a), known + _D(k), overall + _D(o)
        overall += _D(k) * _D(pivot)
        own, noise, more = own + _D(u), noise + _D(n), _D(w)
        if more:
            apart = _D(pivot) + _D(m) / more - mean
            squares += _D(s) - _D(m) ** 2 / more + apart**2 * more * weight / (weight + more)
            weight += more
            mean += apart * more / weight
    spread = max(squares / weight, 0.0) if weight else 0.0
    return area, known, overall, weight, mean, spread, _D(high) - _D(low), own, noise
