"""Fit Zernike terms to a phase map over a pupil.

Each term is a polynomial in x and y. So the fit needs only the map's moments, which separate into
rows and columns, and no term is ever laid out on the grid. A pupil may thus move at no cost.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from fringeline.common.arrays import LARGEST, Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.errors import FringelineError
from fringeline.common.parallel import split_if_large
from fringeline.measure.pupil import Pupil
from fringeline.measure.zernike_terms import orders, term_name, zernike_terms

MOST_TERMS = 120  # radial order 14; beyond it the moments lose too many digits
_MOST_GAIN = 10.0  # by which gaps may magnify a coefficient's error, over evenly spread pixels
_ROUNDING = 1e-3  # share of the weakest mix of terms that float64's rounding may reach


@dataclass(frozen=True)
class ZernikeFit:
    """A surface's figure, in the unit of the map that was fitted.

    Attributes
    ----------
    coefficients : (terms,) float64 array
        Noll's term j is at index j - 1. Each is the RMS that its term has over the whole pupil.
    figure : (rows, columns) float32 array
        The map less the removed terms. It is NaN outside the pupil and at pixels left out.
    rms, peak_to_valley : float
        Those of `figure`; the RMS is about its mean.
    coverage : float
        The share of the pupil's area that was fitted.
    """

    coefficients: np.ndarray
    figure: Float
    rms: float
    peak_to_valley: float
    coverage: float

    @property
    def names(self) -> list[str]:
        """Each coefficient's usual name."""
        return [term_name(term + 1) for term in range(self.coefficients.size)]


def fit_zernike(
    phase: np.ndarray,
    pupil: Pupil,
    valid: Mask | None = None,
    terms: int = 37,
    remove: Iterable[int] = (1, 2, 3),
) -> ZernikeFit | None:
    """Fit the first Zernike terms by least squares, and take some of them out.

    The terms are in Noll's order and normalisation, and are Mahajan's on an annulus. x runs along
    the columns, and y up, against the rows.

    Parameters
    ----------
    phase : (rows, columns) array
        An unwrapped phase or a height. Pixels that are not finite are left out.
    pupil : Pupil
        Where to fit. It may reach beyond the frame.
    valid : (rows, columns) bool array, optional
        The pixels to use.
    terms : int
        How many terms to fit, up to `MOST_TERMS`.
    remove : iterable of int
        Noll's numbers of those to take out of the figure: by default, piston and tilt.

    Returns
    -------
    ZernikeFit or None
        None if too little of the pupil is left to tell the terms apart: that is, if the gaps
        magnify some coefficient's error tenfold. Fewer terms may still be told.

    Raises
    ------
    FringelineError
        If the terms are out of range, the pupil has no area, or `valid` has another shape.

    Examples
    --------
    >>> pupil = Pupil((32, 32), 30)
    >>> y, x = pupil.axes((64, 64))
    >>> fit = fit_zernike(2 * y[:, None] + 0 * x, pupil)
    >>> fit.names[2], float(fit.coefficients[2].round(3))
    ('tilt y', 1.0)
    """
    removed = [term - 1 for term in remove]
    _check(phase, pupil, valid, terms, removed)
    figure = np.array(phase, np.float32, order="C")
    valid = np.ones(figure.shape, bool) if valid is None else np.ascontiguousarray(valid, bool)
    obscuration, degree = pupil.inner_radius / pupil.radius, orders(terms)[0]
    y, x = pupil.axes((figure.shape[0], figure.shape[1]))
    down, across = (chebvander(axis.clip(-1, 1), 2 * degree) for axis in (y, x))
    waves = np.ascontiguousarray(across.T[: degree + 1])
    spans = _spans(y, x, obscuration)
    # Sums of the map, and of its valid pixels, with each polynomial along each row.
    sums, counts = np.zeros((y.size, degree + 1)), np.zeros_like(down)
    running = np.cumsum(np.pad(across, ((1, 0), (0, 0))), 0)

    def gather(first: int, last: int) -> None:
        rows, line = slice(first, last), np.empty(x.size)
        _gather(
            figure[rows], valid[rows], spans[rows], waves, running, line, sums[rows], counts[rows]
        )

    split_if_large(gather, y.size, figure.size)
    pixels = counts[:, 0].sum()
    series, low = _series(terms, obscuration), down[:, : degree + 1]
    coefficients = _solve(series, np.einsum("ri,rj", down, counts), np.einsum("ri,rj", low, sums))
    if coefficients is None:
        return None
    taken = np.isin(np.arange(terms), removed)
    needed = orders(max(removed, default=0) + 1)[0] + 1
    surface = (coefficients[taken] @ series[taken]).reshape(degree + 1, -1)[:, :needed]
    by_row, totals = np.einsum("ri,ij->rj", low, surface), np.empty((y.size, 4))

    def subtract(first: int, last: int) -> None:
        rows = slice(first, last)
        _subtract(figure[rows], spans[rows], waves, by_row[rows], np.empty(x.size), totals[rows])

    split_if_large(subtract, y.size, figure.size)
    mean, square = totals[:, :2].sum(0) / pixels
    area = np.pi * (pupil.radius**2 - pupil.inner_radius**2) / pupil.aspect
    rms, span = np.sqrt(max(square - mean**2, 0)), totals[:, 3].max() - totals[:, 2].min()
    return ZernikeFit(coefficients, figure, float(rms), float(span), min(float(pixels / area), 1))


def _check(
    phase: np.ndarray, pupil: Pupil, valid: Mask | None, terms: int, removed: list[int]
) -> None:
    if not 1 <= terms <= MOST_TERMS:
        raise FringelineError(f"Fit from 1 to {MOST_TERMS} Zernike terms, not {terms}.")
    if not all(0 <= index < terms for index in removed):
        raise FringelineError(f"Only the fitted Zernike terms, 1 to {terms}, can be removed.")
    finite = np.isfinite([*pupil.centre, pupil.radius, pupil.aspect]).all()
    if not (finite and 0 <= pupil.inner_radius < pupil.radius and pupil.aspect > 0):
        raise FringelineError(f"{pupil} has no area. Its radius must exceed its inner radius.")
    if phase.ndim != 2 or (valid is not None and valid.shape != phase.shape):
        raise FringelineError("The phase and its valid pixels must be 2-D maps of one shape.")


def _spans(y: np.ndarray, x: np.ndarray, obscuration: float) -> np.ndarray:
    """Return the columns at which each row enters the pupil, then its hole, and leaves each."""
    outer, inner = (np.sqrt(np.maximum(r * r - y * y, 0)) for r in (1, obscuration))
    start, stop = x.searchsorted(-outer), x.searchsorted(outer, "right")
    stop = np.where(np.abs(y) > 1, start, stop)
    enters, leaves = x.searchsorted(-inner, "right"), x.searchsorted(inner)
    spans = np.stack([start, np.minimum(enters, stop), np.minimum(leaves, stop), stop], 1)
    return np.maximum.accumulate(spans, 1)


@lru_cache(8)
def _series(terms: int, obscuration: float) -> np.ndarray:
    """Return each term as a flattened 2-D series of Chebyshev polynomials, in y and then x."""
    degree = orders(terms)[0]
    nodes = chebpts1(degree + 1)
    inverse = np.linalg.inv(chebvander(nodes, degree))
    values = zernike_terms(terms, nodes, nodes[:, None], obscuration)
    return (inverse @ values @ inverse.T).reshape(terms, -1)


def _solve(series: np.ndarray, of_pixels: np.ndarray, of_map: np.ndarray) -> np.ndarray | None:
    """Return the coefficients from the moments of the valid pixels and of the map, if they can."""
    pixels, order = of_pixels[0, 0], np.arange(len(of_map))
    if pixels <= len(series):
        return None
    # The product of two Chebyshev polynomials is the mean of those of the sum and the difference.
    both, apart = np.add.outer(order, order), np.abs(np.subtract.outer(order, order))
    pairs = of_pixels[both] + of_pixels[apart]
    pairs = (pairs[:, :, both] + pairs[:, :, apart]).transpose(0, 2, 1, 3) / (4 * pixels)
    # einsum keeps BLAS out, whose rounding depends on its threads.
    half = np.einsum("ta,ab->tb", series, pairs.reshape(of_map.size, -1))
    powers, mixes = np.linalg.eigh(np.einsum("tb,ub->tu", half, series))
    if _ROUNDING * powers[0] < np.finfo(float).eps * np.square(series).sum(1).max():
        return None
    inverse = mixes / powers @ mixes.T
    if inverse.diagonal().max() > _MOST_GAIN**2:
        return None
    return inverse @ (series @ of_map.ravel()) / pixels


@inner_loop
def _gather(
    figure: Float,
    valid: Mask,
    spans: np.ndarray,
    waves: np.ndarray,
    running: np.ndarray,
    line: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Set the pixels that are left out to NaN, and sum the rest along each row."""
    for y in range(len(figure)):
        start, enters, leaves, stop = spans[y, 0], spans[y, 1], spans[y, 2], spans[y, 3]
        figure[y, :start] = np.nan
        figure[y, enters:leaves] = np.nan
        figure[y, stop:] = np.nan
        row, good = figure[y, start:stop], valid[y, start:stop]
        for x in range(row.size):
            used = good[x] & (abs(row[x]) <= np.float32(LARGEST))
            line[x] = row[x] if used else 0
            row[x] = row[x] if used else np.float32(np.nan)
        for k in range(len(waves)):
            wave, total = waves[k, start:stop], 0.0
            for x in range(row.size):
                total += line[x] * wave[x]
            sums[y, k] = total
        # A run of valid pixels adds the difference of the running sums at its ends.
        inside = False
        for x in range(row.size + 1):
            if inside != (x < row.size and not np.isnan(row[x])):
                for k in range(counts.shape[1]):
                    counts[y, k] += running[start + x, k] if inside else -running[start + x, k]
                inside = not inside


@inner_loop
def _subtract(
    figure: Float,
    spans: np.ndarray,
    waves: np.ndarray,
    by_row: np.ndarray,
    line: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Subtract each row's series, and note its sum, sum of squares, least and greatest."""
    for y in range(len(figure)):
        start, stop = spans[y, 0], spans[y, 3]
        row = figure[y, start:stop]
        for x in range(row.size):
            line[x] = row[x]
        for k in range(by_row.shape[1]):
            wave, amount = waves[k, start:stop], by_row[y, k]
            for x in range(row.size):
                line[x] -= amount * wave[x]
        total, squares, least, most = 0.0, 0.0, np.inf, -np.inf
        for x in range(row.size):
            row[x] = line[x]
            value = 0.0 if np.isnan(line[x]) else line[x]
            total += value
            squares += value * value
        for x in range(row.size):
            least = line[x] if line[x] < least else least
            most = line[x] if line[x] > most else most
        totals[y, 0], totals[y, 1], totals[y, 2], totals[y, 3] = total, squares, least, most
