"""Find how far one B-scan lies from another, and move it back."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, every, read, total, write
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.oct.levels import flat

_BIN = 2  # px a side, in which the first search is made
_CLIMB = 8  # steps of a pixel that may follow it
_ASIDE = 8  # A-scans, which is beyond a coarse grain
_CHANCE = 12  # over the root of the pixels: the share by which speckle makes one mismatch the least
_EDGE = 2  # px beyond a scan that a cubic reads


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
    one, other = (each[::_BIN, ::_BIN].copy() for each in (one, other))
    reach = -(-reach // _BIN)
    size = [fft.next_fast_len(int(n), real=True) for n in np.add(one.shape, reach)]
    down, across = (np.arange(-side, side + 1) for side in reach)
    products = fft.irfft2(fft.rfft2(one, size).conj() * fft.rfft2(other, size), size)
    area = np.outer(one.shape[0] - np.abs(down), one.shape[1] - np.abs(across))
    (own, own_squares), (sums, squares) = (_overlap_sums(each, reach) for each in (one, other))
    offset, squares = (own[::-1, ::-1] - sums) / area, own_squares[::-1, ::-1] + squares
    mismatch = (squares - 2 * products[np.ix_(down, across)]) / area - offset**2
    at = _BIN * np.subtract(np.unravel_index(mismatch.argmin(), mismatch.shape), reach)
    rivals = mismatch[:, np.abs(_BIN * across - at[1]) >= _ASIDE]
    return at, bool(rivals.size and rivals.min() > (1 + chance) * max(mismatch.min(), 1e-30))


def _overlap_sums(image: Float, reach: np.ndarray) -> np.ndarray:
    """Return the sums of its values and of their squares, for each cut from -`reach` to `reach`.

    A cut leaves out so many first rows or columns, or last ones if it is negative.
    """
    sums = np.empty((2, *(2 * reach + 1)))
    _sum_cuts(image, np.empty((2, image.shape[1])), sums)
    return sums


@inner_loop
def _sum_cuts(image: Float, columns: np.ndarray, sums: np.ndarray) -> None:
    (rows, width), down, across = image.shape, sums.shape[1] // 2, sums.shape[2] // 2
    for way in (-1, 1):
        for x in range(width):
            columns[0, x] = columns[1, x] = 0
        for cut in range(rows - 1, -1, -1):
            row, values, squares = image[cut if way > 0 else rows - 1 - cut], columns[0], columns[1]
            for x in range(width):
                values[x] += row[x]
                squares[x] += row[x] * row[x]
            for power in range(2 if cut <= down else 0):
                line, out, whole = columns[power], sums[power, down + way * cut], 0.0
                for x in range(width):
                    whole += line[x]
                out[across] = whole
                for x in range(across):
                    out[across + x + 1] = out[across + x] - line[x]
                    out[across - x - 1] = out[across - x] - line[width - 1 - x]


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
    sums = squares = 0.0
    for y in range(top, high):
        a, b = one[y, left:wide], other[y + rows, left + columns : wide + columns]
        first = second = every(0)
        for x in range(0, a.size, WIDTH):
            step = read(a, x, 0) - read(b, x, 0)
            first, second = first + step, second + step * step
        sums, squares = sums + total(first), squares + total(second)
    count = max((high - top) * (wide - left), 1)
    return squares / count - sums * sums / (count * count)


def moved_back(scan: np.ndarray, rows: float, columns: float) -> np.ndarray:
    """Return a scan whose content lay so far off, in its place. What it lacks there is NaN.

    Fractions of a pixel are interpolated by cubics.
    """
    scan = np.ascontiguousarray(scan, np.complex64 if scan.dtype.kind == "c" else np.float32)
    out, parts = np.empty_like(scan), scan.itemsize // 4
    line = np.empty((scan.shape[1] + 2 * _EDGE) * parts, np.float32)
    shifts = round(rows), round(columns)
    down, across = _cubic(rows - shifts[0]), _cubic(columns - shifts[1])
    _move(
        flat(scan.view(np.float32)).reshape(len(scan), -1),
        parts,
        shifts,
        down,
        across,
        line,
        out.view(np.float32),
    )
    return out


def _cubic(part: float) -> tuple[int, Float]:
    """Return the first tap's place and all taps' weights, for a shift of half a pixel at most."""
    if not part:
        return 0, np.ones(1, np.float32)
    far = np.abs(np.arange(-1, 3) - (part < 0) - part)
    keys = np.where(far < 1, (1.5 * far - 2.5) * far**2 + 1, (1 - far) * (far - 2) ** 2 / 2)
    return -1 - int(part < 0), keys.astype(np.float32)


@inner_loop
def _move(
    scan: Float,
    parts: int,
    shifts: tuple[int, int],
    down: tuple[int, Float],
    across: tuple[int, Float],
    line: Float,
    out: Float,
) -> None:
    """A pixel is `parts` floats. `line` has `_EDGE` more pixels than a row at each end."""
    (rows, width), edge, aside = scan.shape, _EDGE * parts, shifts[1] * parts
    for y in range(rows):
        for x in range(0, width, WIDTH):
            write(out, (y, x), every(np.nan))
        if not 0 <= y + shifts[0] < rows:
            continue
        for x in range(0, width, WIDTH):
            sums = every(0)
            for k in range(down[1].size):
                source = min(max(y + shifts[0] + down[0] + k, 0), rows - 1)
                sums += down[1][k] * read(scan, (source, x), 0)
            write(line, edge + x, sums)
        for k in range(edge):
            line[edge - 1 - k] = line[edge - 1 - k + parts]
            line[edge + width + k] = line[edge + width + k - parts]
        target = out[y, : max(width - aside, 0)]
        for x in range(max(-aside, 0), target.size, WIDTH):
            sums = every(0)
            for k in range(across[1].size):
                sums += across[1][k] * read(line, edge + aside + x + (across[0] + k) * parts, 0)
            write(target, x, sums)
