"""Sum up a phase's finest structure, in cells and in a sample of larger squares.

The *checker* is the part of the finest band that alternates along both axes. White noise passes
into it whole, and edges and texture hardly at all. The *twist* is a 2 x 2 px square's one diagonal
less its other, which even a sharp edge leaves at 0 along most of its length.
"""

from typing import NamedTuple

import numpy as np

from fringeline.common.angles import turns, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.preprocess.holography.cells import CELL, add_up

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
        sums = np.zeros((5, bands.shape[1] // CELL, bands.shape[2] // CELL), np.float32)
        _sum_cells(wrapped, bands, np.zeros((7, bands.shape[2]), np.float32), sums)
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
def _sum_cells(wrapped: Float, bands: Float, lines: Float, sums: Float) -> None:
    """`lines` has the five sums for each column, and two rows to work in."""
    rows, columns = wrapped.shape
    present, checker, finest, whole, residues = lines[0], lines[1], lines[2], lines[3], lines[4]
    bend, known = lines[5], lines[6]
    for top in range(0, rows, CELL):
        for y in range(max(top, 1), min(top + CELL, rows - 1)):
            above, here, below = bands[0, y - 1], bands[0, y], bands[0, y + 1]
            for x in range(columns):
                bend[x] = above[x] + below[x] - _F(2) * here[x]
            a, b, c, d = wrapped[y], wrapped[y, 1:], wrapped[y + 1, 1:], wrapped[y + 1]
            for x in range(columns - 2):
                loop = turns(b[x] - a[x]) + turns(c[x] - b[x])
                loop -= turns(c[x] - d[x]) + turns(d[x] - a[x])
                filled = (a[x] == b[x]) & (a[x] == c[x]) & (a[x] == d[x])  # as a mask is
                known[x] = _F(0) if np.isnan(loop) | filled else _F(1)
                residues[x] += _F(0) if np.isnan(loop) else abs(loop)
            middle, right = bend[1:], bend[2:]
            for x in range(columns - 2):
                present[x] += known[x]
                checker[x] += known[x] * ((bend[x] + right[x] - _F(2) * middle[x]) * _F(1 / 6)) ** 2
            second, third = bands[1, y], bands[2, y]
            for x in range(columns - 2):
                finest[x] += known[x] * here[x] * here[x]
                whole[x] += known[x] * (here[x] + second[x] + third[x]) ** 2
        for kind in range(5):
            add_up(lines[kind], sums[kind, top // CELL])
