"""Give back the bars that a denoiser removed, by the search for lines on a turned copy."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.oct.lines import SIDE, Levels, give_back_straight, line_spread

_BARS: Levels = 2, 3, 6  # in cells; from 32 rows to 256
CELL = 4  # rows that are averaged before anything is searched for along depth
_BLOCK = 16  # columns, in three of which the speckle at one depth is measured
_NORMAL_RMS = 1.25  # of a normal law, over its mean size; a bar sways that size less
_F = np.float32


def removed_cells(noisy: Float, denoised: Float) -> Float:
    """Return the mean of what was removed in each `CELL` rows, as (columns, cells)."""
    cells = np.empty((noisy.shape[1], len(noisy) // CELL), np.float32)
    _fill_cells(noisy, denoised, np.empty((16, len(cells)), np.float32), cells)
    return cells


def give_back_bars(
    cells: Float, denoised: Float, noise: float, grain: tuple[float, float]
) -> Float:
    """Do as `give_back_lines` for the lines that run along depth, from the `removed_cells`.

    What it returns is for strips of rows, as (strips, columns).
    """
    bars, least = np.zeros_like(cells), noise * line_spread(*grain[::-1]) / CELL**0.5
    rougher = _rougher_at_depth(cells, least)
    spreads = give_back_straight(cells / rougher, bars, least, _BARS)
    _add_cells(bars * rougher, denoised)
    return np.asarray(spreads / _F(least))


def _rougher_at_depth(cells: Float, least: float) -> Float:
    """Return by how much short lines along depth scatter more than `least`, round each cell.

    Real tissue has coarser speckle than the air above it, and a bar's search spans both.
    """
    runs = cells[:, :-1] + cells[:, 1:]
    sums = runs[1:-1] + _F(SIDE) * (runs[:-2] + runs[2:])
    if not sums.size:
        return np.ones_like(cells)
    starts = np.arange(0, len(sums), _BLOCK)
    sizes = np.add.reduceat(np.abs(sums), starts) / np.diff(starts, append=len(sums))[:, None]
    ratio = local_mean(sizes.astype(np.float32), 1) * _F(_NORMAL_RMS / 2**0.5 / least)
    ratio = np.pad(np.maximum(ratio, 1), ((0, 0), (0, 1)), "edge")
    return ratio[np.minimum(np.arange(len(cells)) // _BLOCK, len(ratio) - 1)]


@inner_loop
def _fill_cells(noisy: Float, denoised: Float, band: Float, cells: Float) -> None:
    """Turning a `band` of cells at a time keeps the writes together in the cache."""
    for first in range(0, cells.shape[1], len(band)):
        count = min(len(band), cells.shape[1] - first)
        for k in range(count):
            a, b, target = noisy[CELL * (first + k) :], denoised[CELL * (first + k) :], band[k]
            for x in range(target.size):
                total = _F(0)
                for j in range(CELL):
                    total += a[j, x] - b[j, x]
                target[x] = total / _F(CELL)
        for x in range(len(cells)):
            column = cells[x, first:]
            for k in range(count):
                column[k] = band[k, x]


@inner_loop
def _add_cells(cells: Float, denoised: Float) -> None:
    for x in range(len(cells)):
        column, size = cells[x], _F(0)
        for k in range(column.size):
            size += abs(column[k])
        for y in range(CELL * column.size if size else 0):
            denoised[y, x] += column[y // CELL]
