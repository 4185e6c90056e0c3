"""Give back the bars that a denoiser removed, by the search for lines on a turned copy."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, every, load, read, store, total, transpose, write
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.oct.line_search import SIDE, Levels
from fringeline.preprocess.oct.lines import give_back_straight, line_spread

_BARS: Levels = 2, 3, 6  # in cells; from 32 rows to 256
CELL = 4  # rows that are averaged before anything is searched for along depth
_BLOCK = 16  # columns, in three of which the speckle at one depth is measured
_NORMAL_RMS = 1.25  # of a normal law, over its mean size; a bar sways that size less
_F = np.float32


def removed_cells(noisy: Float, denoised: Float) -> Float:
    """Return the mean of what was removed in each `CELL` rows, as (columns, cells)."""
    cells = np.empty((noisy.shape[1], len(noisy) // CELL), np.float32)
    _fill_cells(noisy, denoised, np.empty((1, WIDTH, WIDTH), np.float32), cells)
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
    _add_cells(bars, rougher, denoised)
    return np.asarray(spreads / _F(least))


def _rougher_at_depth(cells: Float, least: float) -> Float:
    """Return by how much short lines along depth scatter more than `least`, round each cell.

    Real tissue has coarser speckle than the air above it, and a bar's search spans both.
    """
    if len(cells) < 3 or cells.shape[1] < 2:
        return np.ones_like(cells)
    sizes = np.empty((-(-(len(cells) - 2) // _BLOCK), cells.shape[1] - 1), np.float32)
    _mean_sizes(cells, sizes)
    ratio = np.maximum(local_mean(sizes, 1) * _F(_NORMAL_RMS / 2**0.5 / least), 1)
    ratio = ratio.take(np.arange(cells.shape[1]), 1, mode="clip")
    return ratio.take(np.arange(len(cells)) // _BLOCK, 0, mode="clip")


@inner_loop
def _mean_sizes(cells: Float, sizes: Float) -> None:
    """Find the mean size, in each block of columns, of the lines that are two cells long."""
    for block in range(len(sizes)):
        first, last = block * _BLOCK, min((block + 1) * _BLOCK, len(cells) - 2)
        for k in range(0, sizes.shape[1], WIDTH):
            sums = before = here = every(0)
            for x in range(first, last + 2):
                after = read(cells, (x, k), 0) + read(cells, (x, k + 1), 0)
                if x >= first + 2:
                    sums += abs(here + SIDE * (before + after))
                before, here = here, after
            write(sizes, (block, k), sums / (last - first))


@inner_loop
def _fill_cells(noisy: Float, denoised: Float, square: Float, cells: Float) -> None:
    for first in range(0, cells.shape[1], WIDTH):
        for x in range(0, len(cells), WIDTH):
            for k in range(min(WIDTH, cells.shape[1] - first)):
                sums = every(0)
                for y in range(CELL * (first + k), CELL * (first + k + 1)):
                    sums += read(noisy, (y, x), 0) - read(denoised, (y, x), 0)
                store(square, (0, k, 0), sums / CELL)
            transpose(square, 0, square, (0, 0, 0), WIDTH)
            for k in range(min(WIDTH, len(cells) - x)):
                write(cells, (x + k, first), load(square, (0, k, 0)))


@inner_loop
def _add_cells(cells: Float, gains: Float, denoised: Float) -> None:
    for first in range(0, cells.shape[1], WIDTH):
        for x in range(len(cells)):
            found = total(abs(read(cells, (x, first), 0))) != 0
            for k in range(first, min(first + WIDTH, cells.shape[1]) if found else 0):
                for y in range(CELL * k, CELL * (k + 1)):
                    denoised[y, x] += cells[x, k] * gains[x, k]
