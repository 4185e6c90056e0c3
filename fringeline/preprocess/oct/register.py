"""Find how far one B-scan lies from another, and move it back."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.smoothing import local_mean

_BIN = 2  # px a side, in which the first search is made
_CLIMB = 8  # steps of a pixel that may follow it
_ASIDE = 8  # A-scans, which is beyond a coarse grain
_CHANCE = 12  # over the root of the pixels: the share by which speckle makes one mismatch the least
_F = np.float32


class Shift(NamedTuple):
    """Where a scan's content lies, less where it lies in another, in pixels."""

    rows: float
    columns: float | None  # None if the scans fit as well at other places along the scan


def find_shift(fixed: Float, moved: Float, most: tuple[int, int]) -> Shift:
    """Return the shift with which two scans differ least, to a fraction of a pixel.

    Level lines may be the instrument's, and stay put. So they count only if nothing else tells.

    Parameters
    ----------
    fixed, moved : (depth, A-scans) float32 arrays
        Finite levels, on a logarithmic scale. Their speckle may be the same or not.
    most : (int, int)
        How many rows and columns to search, each way. It is cut to a quarter of the sides.
    """
    if min(fixed.shape) < 8 * _BIN:
        return Shift(0, None)
    whole = [local_mean(scan - scan.mean(), 1, 1) for scan in (fixed, moved)]
    one, other = (each - each.mean(1, keepdims=True) for each in whole)
    reach = np.minimum(np.maximum(most, 2 * _ASIDE), np.floor_divide(fixed.shape, 4))
    at, told = _roughly(one, other, reach)
    if not told:
        (one, other), reach = whole, reach * (1, 0)
        at = _roughly(one, other, reach)[0]
    sideways = (-1, 0, 1) if told else (0, 0, 0)
    for _ in range(_CLIMB):
        near = np.array([[_mismatch(one, other, at, y, x) for x in sideways] for y in (-1, 0, 1)])
        step = np.subtract(np.unravel_index(near.argmin(), near.shape), 1) * (1, told)
        if near[1, 1] <= near.min() or (np.abs(at + step) > reach + _BIN).any():
            break
        at += step
    rows, columns = (at + _vertex(near)).tolist()
    return Shift(rows, columns if told else None)


def _roughly(one: Float, other: Float, reach: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the shift at which the two are most alike, and whether none far to its side is too."""
    chance = _CHANCE / one.size**0.5
    one, other, reach = one[::_BIN, ::_BIN], other[::_BIN, ::_BIN], -(-reach // _BIN)
    size = [fft.next_fast_len(int(n), real=True) for n in np.add(one.shape, reach)]
    down, across = (np.arange(-side, side + 1) for side in reach)
    products = fft.irfft2(fft.rfft2(one, size).conj() * fft.rfft2(other, size), size)
    area = np.outer(one.shape[0] - np.abs(down), one.shape[1] - np.abs(across))
    squares = _overlap_sums(one * one, -down, -across) + _overlap_sums(other * other, down, across)
    offset = (_overlap_sums(one, -down, -across) - _overlap_sums(other, down, across)) / area
    mismatch = (squares - 2 * products[np.ix_(down, across)]) / area - offset**2
    at = _BIN * np.subtract(np.unravel_index(mismatch.argmin(), mismatch.shape), reach)
    rivals = mismatch[:, np.abs(_BIN * across - at[1]) >= _ASIDE]
    return at, bool(rivals.size and rivals.min() > (1 + chance) * max(mismatch.min(), 1e-30))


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


def _mismatch(one: Float, other: Float, at: np.ndarray, y: int, x: int) -> float:
    """Return the variance of their difference at a shift, and (y, x) more.

    The pixels of `one` are the same for all (y, x) from -1 to 1.
    """
    rows, columns = at.tolist()
    (top, high), (left, wide) = (
        (max(1 - shift, 0), side - max(1 + shift, 0))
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
