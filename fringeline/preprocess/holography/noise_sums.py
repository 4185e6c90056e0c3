"""Sum up a phase's finest structure, in cells and in a sample of larger squares.

The *checker* is the part of the finest band that alternates along both axes. White noise passes
into it whole, and edges and texture hardly at all. The *twist* is a 2 x 2 px square's one diagonal
less its other, which even a sharp edge leaves at 0 along most of its length.
"""

from typing import NamedTuple

import numpy as np

from fringeline.common import lanes
from fringeline.common.angles import turns, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop, kernel
from fringeline.common.lanes import WIDTH, every, read, where, write
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.holography.cells import CELL, SPAN, add, add_up

_SQUARE = 32  # px
_ACROSS = 6  # the most squares along each axis
_MEDIAN = 0.6745  # of the size of a standard normal value
_TAIL = 1 - 0.5 ** np.arange(1, 7)  # quantiles from the median on, each with half as much beyond it
_TINY = 1e-12
_F = np.float32


class Cells(NamedTuple):
    """Sums over each cell's pixels that are present. The three in the middle are of squares."""

    present: Float
    checker: Float
    finest: Float  # the finest band
    whole: Float  # the three finest bands together
    residues: Float

    @classmethod
    def of(cls, wrapped: Float, bands: Float) -> "Cells":
        sums = np.empty((5, bands.shape[1] // CELL, bands.shape[2] // CELL), np.float32)
        wrapped = np.ascontiguousarray(wrapped, np.float32)

        def work(first: int, last: int) -> None:
            _sum_cells(wrapped, bands, first, last, lanes.zeros(len(sums), SPAN), sums)

        split_if_large(work, sums.shape[1], wrapped.size // 2)
        return cls(*sums)


class Squares(NamedTuple):
    """Medians over the squares, so what holds for most of the frame."""

    typical: float  # the RMS that the finest band's median implies, in radians
    tails: float  # its true RMS over that
    pointed: float  # the checker's RMS over the finest band's
    checker_share: float  # the checker's variance over that of the three finest bands
    residues: float  # for each rad^2 of the checker
    spread: float  # the twist that 3% of the pixels exceed, over its median
    gap: float  # the largest step up its tail, in logarithms, over the first step
    room: float  # the variance that the twist's median allows, over that of a given map

    @classmethod
    def of(
        cls, cells: Cells, wrapped: Float, finest: Float, variance: Float, telling: Float
    ) -> "Squares":
        """Measure the squares that hold the most of the pixels that `telling` counts."""
        places = corners(telling, _SQUARE)
        sums, counts = np.empty((6, len(places))), np.zeros(len(places), np.int64)
        sizes = np.full((2, len(places), (_SQUARE // 2) ** 2), np.inf, np.float32)
        _gather((*cells, variance * cells.present), wrapped, finest, places, sums, sizes, counts)
        sizes.sort()
        at = (counts * _TAIL[:, None]).astype(int)
        band, twist = np.where(counts, sizes[:, np.arange(len(places)), at], 0) + _TINY
        count, checker, power, whole, residues, mapped = sums
        typical, steps = band[0] / _MEDIAN, np.diff(np.log(twist), axis=0)
        measures = (
            *(typical, np.sqrt(power / count) / typical, np.sqrt(checker / power)),
            *(checker / whole, residues / checker),
            *(twist[-2] / twist[0], steps[1:].max(0) / (steps[0] + _TINY)),
            np.where(twist[0] < 1, (twist[0] / (2 * _MEDIAN)) ** 2 * count / mapped, np.inf),
        )
        return cls(*np.sort(measures)[:, len(places) // 2].tolist())


@kernel
def corners(present: Float, side: int) -> np.ndarray:
    """Return the first pixels of squares spread over the frame, of those that miss the fewest."""
    (rows, columns), span = present.shape, side // CELL
    down = min(max(2 * rows // span - 1, 1), _ACROSS)
    across = min(max(2 * columns // span - 1, 1), _ACROSS)
    found, counts = np.empty((down * across, 2), np.int64), np.empty(down * across)
    for k in range(down * across):
        top = k // across * max(rows - span, 0) // max(down - 1, 1)
        left = k % across * max(columns - span, 0) // max(across - 1, 1)
        found[k, 0], found[k, 1] = CELL * top, CELL * left
        counts[k] = _total(present, top, left, span)
    fullest, kept = 0.0, 0
    for count in counts:
        fullest = max(fullest, count)
    for k in range(counts.size):
        found[kept, 0], found[kept, 1] = found[k, 0], found[k, 1]
        kept += counts[k] >= 0.8 * fullest
    return found[:kept]


@inner_loop
def _total(cells: Float, top: int, left: int, span: int) -> float:
    total = _TINY
    for y in range(top, min(top + span, cells.shape[0])):
        for x in range(left, min(left + span, cells.shape[1])):
            total += cells[y, x]
    return total


@inner_loop
def _gather(
    cells: tuple[Float, ...],
    wrapped: Float,
    band: Float,
    places: np.ndarray,
    sums: np.ndarray,
    sizes: Float,
    counts: np.ndarray,
) -> None:
    """Sum each square's cells, and list the band's size and the twist's at every fourth pixel."""
    for k in range(len(places)):
        top, left = places[k, 0], places[k, 1]
        for kind in range(len(cells)):
            sums[kind, k] = _total(cells[kind], top // CELL, left // CELL, _SQUARE // CELL)
        for y in range(top, min(top + _SQUARE, wrapped.shape[0] - 1), 2):
            for across in range(left, min(left + _SQUARE, wrapped.shape[1] - 2), 2):
                x = across + y // 2 % 2
                twist = (
                    wrapped[y, x] - wrapped[y, x + 1] - wrapped[y + 1, x] + wrapped[y + 1, x + 1]
                )
                if cells[0][y // CELL, x // CELL] and not np.isnan(twist):
                    sizes[0, k, counts[k]] = abs(band[y, x])
                    sizes[1, k, counts[k]] = abs(wrap_scalar(twist))
                    counts[k] += 1


@inner_loop
def _sum_cells(
    wrapped: Float, bands: Float, first: int, last: int, lines: Float, sums: Float
) -> None:
    rows, columns = wrapped.shape
    for row in range(first, last):
        for left in range(0, CELL * sums.shape[2], SPAN):
            for y in range(max(CELL * row, 1), min(CELL * (row + 1), rows - 1)):
                for x in range(left, min(left + SPAN, columns - 2), WIDTH):
                    _sum_pixels(wrapped, bands, y, x, lines)
            for kind in range(len(sums)):
                write(sums, (kind, row, left // CELL), add_up(lines, kind))


@inline
def _sum_pixels(wrapped: Float, bands: Float, y: int, x: int, lines: Float) -> None:
    """The checker needs two more columns, so the last two count as absent."""
    row = wrapped[y, : wrapped.shape[1] - 2]
    a, b = read(row, x, np.nan), read(wrapped, (y, x + 1), 0)
    c, d = read(wrapped, (y + 1, x + 1), 0), read(wrapped, (y + 1, x), 0)
    loop = turns(b - a) + turns(c - b) - turns(c - d) - turns(d - a)
    varied = abs(b - a) + abs(c - a) + abs(d - a) > 0  # which a filled mask is not
    known, checker = where(varied, where(loop == loop, 1, 0), 0), every(0)
    for k in range(3):
        bend = read(bands, (0, y - 1, x + k), 0) + read(bands, (0, y + 1, x + k), 0)
        checker += (bend - 2 * read(bands, (0, y, x + k), 0)) * (-1 / 3 if k == 1 else 1 / 6)
    finest = read(bands, (0, y, x), 0)
    whole = finest + read(bands, (1, y, x), 0) + read(bands, (2, y, x), 0)
    add(lines, 0, x, known)
    add(lines, 1, x, known * checker * checker)
    add(lines, 2, x, known * finest * finest)
    add(lines, 3, x, known * whole * whole)
    add(lines, 4, x, where(loop == loop, abs(loop), 0))
