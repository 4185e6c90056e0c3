"""Running filters down the rows of a small array. SciPy's spend most of their time starting up."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel


def running_mean(values: np.ndarray, rows: int) -> Float:
    """Return the running mean down the rows; the first and last are repeated beyond the ends.

    Parameters
    ----------
    values : (length, ...) array
        The values, in any unit.
    rows : int
        The window's height, an odd number.

    Returns
    -------
    (length, ...) float32 array
        The mean of the window centred on each row.
    """
    table = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
    return _mean(table, rows).reshape(values.shape)


def running_median(values: np.ndarray, rows: int) -> Float:
    """Return the running median down the rows, which are mirrored beyond the ends.

    Parameters
    ----------
    values : (length, ...) array
        The values, in any unit.
    rows : int
        The window's height, an odd number.

    Returns
    -------
    (length, ...) float32 array
        The median of the window centred on each row.
    """
    table = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
    return _median(table, rows).reshape(values.shape)


@kernel
def _extended(table: Float, reach: int, mirror: bool) -> Float:
    """Return the table with `reach` more rows at each end.

    The result is flat, so that a shift by some rows is one long slice.
    """
    count, width = table.shape
    out = np.empty((count + 2 * reach) * width, np.float32)
    for y in range(-reach, count + reach):
        folded = abs(y) if y < count else 2 * (count - 1) - y
        source = min(max(folded if mirror else y, 0), count - 1)
        for x in range(width):
            out[(y + reach) * width + x] = table[source, x]
    return out


@kernel
def _mean(table: Float, rows: int) -> Float:
    extended, out = _extended(table, rows // 2, False), np.zeros(table.size, np.float32)
    for shift in range(rows):
        shifted = extended[shift * table.shape[1] :]
        for i in range(out.size):
            out[i] += shifted[i] / np.float32(rows)
    return out


@kernel
def _median(table: Float, rows: int) -> Float:
    extended, out = _extended(table, rows // 2, True), np.empty(table.size, np.float32)
    windows = np.empty((rows, 256), np.float32)
    for start in range(0, table.size, 256):
        _select(extended[start:], table.shape[1], windows, out[start : start + 256])
    return out


@inner_loop
def _select(extended: Float, width: int, windows: Float, out: Float) -> None:
    """Fill `out` with the medians of many windows at once, by half a selection sort.

    That sort has no branches, so it vectorises.
    """
    rows = len(windows)
    for shift in range(rows):
        source, target = extended[shift * width :], windows[shift]
        for i in range(out.size):
            target[i] = source[i]
    # Each pass carries the largest that is left into `out`; the last such is the median.
    for left in range(rows - 1, rows // 2 - 1, -1):
        last = windows[left]
        for i in range(out.size):
            out[i] = last[i]
        for k in range(left):
            row = windows[k]
            for i in range(out.size):
                a, b = row[i], out[i]
                row[i], out[i] = a if a < b else b, a if a > b else b
