"""Filters and statistics of small arrays, on which those of SciPy spend most time starting up."""

from functools import lru_cache
from typing import Literal

import numpy as np

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, load, read, store, total, write

Ends = Literal["edge", "reflect", "symmetric"]  # as `numpy.pad` names them
_MEAN, _LEAST, _MOST, _MEDIAN = range(4)


def running_mean(values: np.ndarray, rows: int, ends: Ends = "edge") -> Float:
    """Return the running mean down the rows.

    Parameters
    ----------
    values : (length, ...) array
        The values, in any unit.
    rows : int
        The window's height, an odd number.
    ends : {"edge", "reflect", "symmetric"}
        How the rows go on beyond the ends, as in `numpy.pad`.

    Returns
    -------
    (length, ...) float32 array
        The mean of the window centred on each row.
    """
    return _running(values, rows, ends, _MEAN)


def running_median(values: np.ndarray, rows: int, ends: Ends = "reflect") -> Float:
    """Do as `running_mean` for the median."""
    return _running(values, rows, ends, _MEDIAN)


def running_least(values: np.ndarray, rows: int) -> Float:
    """Do as `running_mean` for the minimum."""
    return _running(values, rows, "edge", _LEAST)


def running_most(values: np.ndarray, rows: int) -> Float:
    """Do as `running_mean` for the maximum."""
    return _running(values, rows, "edge", _MOST)


def extended(values: np.ndarray, reach: int, ends: Ends) -> np.ndarray:
    """Return the values with `reach` more rows at each end."""
    return values.take(_sources(len(values), reach, ends), 0)


def row_sums(table: np.ndarray) -> Float:
    """Return the sum of each row of a table of few columns, in float32."""
    _sum_rows(np.ascontiguousarray(table, np.float32), sums := np.empty(len(table), np.float32))
    return sums


def column_sums(table: np.ndarray) -> Float:
    """Return the sum of each column of a table, in float32."""
    sums: Float = np.einsum("yx->x", np.asarray(table, np.float32))
    return sums


def row_means(table: np.ndarray) -> Float:
    """Return the mean of each row of a table of few columns, in float32."""
    return row_sums(table) / np.float32(table.shape[1])


def quantile(values: np.ndarray, share: float) -> float:
    """Return the value with this share of the others under it, or the nearest with fewer."""
    at, flat = int(share * (values.size - 1)), values.flatten()
    flat.partition(at)
    return float(flat[at])


def exact_quantile(values: np.ndarray, share: float) -> float:
    """Return `numpy.quantile` of finite values, which interpolates."""
    at, flat = share * (values.size - 1), values.flatten()
    flat.partition(below := int(at))
    low = float(flat[below])
    return low + (at - below) * (float(flat[below + 1 :].min()) - low) if at > below else low


def edges_of_runs(chosen: Mask) -> np.ndarray:
    """Return the first index of each run of true values and the one after it, as (runs, 2)."""
    framed = np.zeros(chosen.size + 2, bool)
    framed[1:-1] = chosen
    return (framed[1:] != framed[:-1]).nonzero()[0].reshape(-1, 2)


@lru_cache(256)
def _sources(length: int, reach: int, ends: Ends) -> np.ndarray:
    return np.pad(np.arange(length), reach, ends)


def _running(values: np.ndarray, rows: int, ends: Ends, kind: int) -> Float:
    """The table is flat, so that a shift by some rows is one offset however narrow they are."""
    table = extended(values, rows // 2, ends).astype(np.float32, "C", copy=False).reshape(-1)
    out, windows = np.empty(values.size, np.float32), np.empty((rows, WIDTH), np.float32)
    _filter(table, values.size // len(values), kind, windows, out)
    return out.reshape(values.shape)


@inner_loop
def _filter(table: Float, width: int, kind: int, windows: Float, out: Float) -> None:
    rows = len(windows)
    for at in range(0, out.size, WIDTH):
        result = read(table, at, 0)
        for shift in range(1, rows):
            values = read(table, at + shift * width, 0)
            if kind == _MEAN:
                result += values
            elif kind == _LEAST:
                result = min(result, values)
            elif kind == _MOST:
                result = max(result, values)
            else:
                store(windows, (shift - 1, 0), values)
        # Half a selection sort: each pass carries off the largest, and the last such is the median.
        for left in range(rows - 1, rows // 2 - 1, -1) if kind == _MEDIAN else range(0):
            if left < rows - 1:
                result = load(windows, (left, 0))
            for k in range(left):
                values = load(windows, (k, 0))
                store(windows, (k, 0), min(values, result))
                result = max(values, result)
        write(out, at, result / rows if kind == _MEAN else result)


@inner_loop
def _sum_rows(table: Float, sums: Float) -> None:
    for y in range(sums.size):
        some = read(table, (y, 0), 0)
        for x in range(WIDTH, table.shape[1], WIDTH):
            some += read(table, (y, x), 0)
        sums[y] = total(some)
