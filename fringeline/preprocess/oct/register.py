"""Find how far one B-scan lies from another, and move it back."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.smoothing import local_mean

_BIN = 2  # px a side, in which the first search is made
_CLIMB = 8  # steps of a pixel that may follow it
_ASIDE = 6  # A-scans, which is beyond a coarse grain
_F = np.float32


class Shift(NamedTuple):
    """Where a scan's content lies, less where it lies in another, in pixels.

    `sideways` says how well the columns are told. It is the share by which the mismatch grows to
    each side, times the root of the number of pixels. Fresh speckle alone gives up to about 13.
    """

    rows: float
    columns: float
    sideways: float


def find_shift(fixed: Float, moved: Float, most: tuple[int, int]) -> Shift:
    """Return the shift with which two scans differ least, to a fraction of a pixel.

    Parameters
    ----------
    fixed, moved : (depth, A-scans) float32 arrays
        Finite levels, on a logarithmic scale. Their speckle may be the same or not.
    most : (int, int)
        How many rows and columns to search, each way. It is cut to a quarter of the sides.
    """
    if min(fixed.shape) < 8 * _BIN:
        return Shift(0, 0, 0)
    one, other = (local_mean(scan - scan.mean(), 1, 1) for scan in (fixed, moved))
    reach = np.minimum(most, np.floor_divide(fixed.shape, 4))
    at = _BIN * _roughly(one[::_BIN, ::_BIN], other[::_BIN, ::_BIN], -(-reach // _BIN))
    for _ in range(_CLIMB):
        near = np.array([[_mismatch(one, other, at, y, x) for x in (-1, 0, 1)] for y in (-1, 0, 1)])
        step = np.subtract(np.unravel_index(near.argmin(), near.shape), 1)
        if near[1, 1] <= near.min() or (np.abs(at + step) > reach + _BIN).any():
            break
        at += step
    rows, columns = at + _vertex(near)
    here, *beside = (_mismatch(one, other, at, 0, x, _ASIDE) for x in (0, -_ASIDE, _ASIDE))
    return Shift(float(rows), float(columns), (min(beside) / here - 1) * one.size**0.5)


def _roughly(one: Float, other: Float, reach: np.ndarray) -> np.ndarray:
    """Return the whole shift at which the two are most alike, where they overlap."""
    size = [fft.next_fast_len(int(n), real=True) for n in np.add(one.shape, reach)]
    down, across = (np.arange(-side, side + 1) for side in reach)
    products = fft.irfft2(fft.rfft2(one, size).conj() * fft.rfft2(other, size), size)
    area = np.outer(one.shape[0] - np.abs(down), one.shape[1] - np.abs(across))
    squares = _overlap_sums(one * one, -down, -across) + _overlap_sums(other * other, down, across)
    offset = (_overlap_sums(one, -down, -across) - _overlap_sums(other, down, across)) / area
    mismatch = (squares - 2 * products[np.ix_(down, across)]) / area - offset**2
    return np.subtract(np.unravel_index(mismatch.argmin(), mismatch.shape), reach)


def _overlap_sums(image: Float, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return its sums without so many first rows and columns, or last ones if that is negative."""
    sums: np.ndarray = image
    for cuts in (down, across):
        below = np.pad(sums.cumsum(0, dtype=float), ((1, 0), (0, 0)))
        sums = (below[len(sums) + np.minimum(cuts, 0)] - below[np.maximum(cuts, 0)]).T
    return sums


def _vertex(near: np.ndarray) -> np.ndarray:
    """Return where the quadric through 3 x 3 values is least, from their middle."""
    slope = np.array([near[2, 1] - near[0, 1], near[1, 2] - near[1, 0]]) / 2
    mixed = (near[0, 0] + near[2, 2] - near[0, 2] - near[2, 0]) / 4
    bend = np.array([[near[:, 1] @ (1, -2, 1), mixed], [mixed, near[1] @ (1, -2, 1)]])
    if np.linalg.eigvalsh(bend)[0] <= 0:  # along level layers, no shift is better than another
        bend = np.diag(np.where(bend.diagonal() > 0, bend.diagonal(), np.inf))
        return np.asarray(-slope / bend.diagonal()).clip(-1, 1)
    return np.asarray(-np.linalg.solve(bend, slope)).clip(-1, 1)


def _mismatch(one: Float, other: Float, at: np.ndarray, y: int, x: int, margin: int = 1) -> float:
    """Return the variance of their difference at a shift, and (y, x) more.

    The pixels of `one` are the same for all (y, x) within the margin.
    """
    rows, columns = at.tolist()
    (top, high), (left, wide) = (
        (max(margin - shift, 0), side - max(margin + shift, 0))
        for shift, side in zip((rows, columns), one.shape, strict=True)
    )
    return _variance(one, other, top, high, left, wide, rows + y, columns + x) + 1e-30


@inner_loop
def _variance(
    one: Float, other: Float, top: int, high: int, left: int, wide: int, rows: int, columns: int
) -> float:
    total = squares = 0.0
    for y in range(top, high):
        a, b, first, second = one[y, left:wide], other[y + rows, left + columns :], _F(0), _F(0)
        for x in range(a.size):
            first += a[x] - b[x]
            second += (a[x] - b[x]) * (a[x] - b[x])
        total, squares = total + float(first), squares + float(second)
    count = max((high - top) * (wide - left), 1)
    return squares / count - (total / count) ** 2


def moved_back(scan: np.ndarray, rows: float, columns: float) -> np.ndarray:
    """Return a scan whose content lay so far off, in its place. What it lacks there is NaN.

    Fractions of a pixel are interpolated by cubics.
    """
    for axis, shift in enumerate((rows, columns)):
        whole, part = round(shift), shift - round(shift)
        source, side = np.moveaxis(scan, axis, 0), scan.shape[axis]
        at = np.arange(side) + whole
        if part:
            taps = np.arange(-1, 3) - (part < 0)
            far = np.abs(taps - part)
            keys = np.where(far < 1, (1.5 * far - 2.5) * far**2 + 1, (1 - far) * (far - 2) ** 2 / 2)
            wider = np.take(scan, np.arange(whole - 2, whole + side + 2), axis, mode="clip")
            source = np.moveaxis(wider, axis, 0)
            out = sum(
                _F(key) * source[tap + 2 :][:side] for tap, key in zip(taps, keys, strict=True)
            )
        else:
            out = np.moveaxis(np.take(scan, at, axis, mode="clip"), axis, 0)
        assert isinstance(out, np.ndarray)
        out[(at < 0) | (at >= side)] = np.nan
        scan = np.moveaxis(out, 0, axis)
    return np.ascontiguousarray(scan)
