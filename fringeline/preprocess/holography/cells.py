"""Go between a frame's pixels and its cells of 4 x 4 px, in lanes."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inline
from fringeline.common.lanes import WIDTH, Lanes, evens, every, load, odds, read, shuffler, store

CELL = 4  # px
SPAN = CELL * WIDTH  # px whose cells fill the lanes
_BEFORE, _AFTER = (shuffler((n + CELL // 2) // CELL + k for n in range(WIDTH)) for k in (0, 1))
_ONWARD = ((np.arange(WIDTH) + 0.5 + CELL // 2) % CELL / CELL).astype(np.float32)


@inline
def columns_of(lines: Float, row: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the cells' first to fourth pixels, from a row of `SPAN` pixels."""
    a, b = load(lines, (row, 0)), load(lines, (row, WIDTH))
    c, d = load(lines, (row, 2 * WIDTH)), load(lines, (row, 3 * WIDTH))
    a, b, c, d = evens(a, b), odds(a, b), evens(c, d), odds(c, d)
    return evens(a, c), evens(b, d), odds(a, c), odds(b, d)


@inline
def add(lines: Float, row: int, x: int, values: Lanes) -> None:
    """Add the values of the pixels from x on to their places in a row of `SPAN` sums."""
    store(lines, (row, x & SPAN - 1), load(lines, (row, x & SPAN - 1)) + values)


@inline
def add_up(lines: Float, row: int) -> Lanes:
    """Return each cell's total from a row of `SPAN` sums, and clear the row."""
    a, b, c, d = columns_of(lines, row)
    for x in range(0, SPAN, WIDTH):
        store(lines, (row, x), every(0))
    return a + b + c + d


@inline
def blend(cells: Float, y: int, lines: Float) -> None:
    """Interpolate planes of cells at a row of pixels, into `lines` for `stretch`.

    Those have 1 + `WIDTH` more columns. Beyond the outermost cells' centres, the values are held.
    """
    rows, columns = cells.shape[1], cells.shape[2]
    position = min(max((y + 0.5) / CELL - 0.5, 0.0), rows - 1.0)
    upper = int(position)
    lower, share = min(upper + 1, rows - 1), np.float32(position - upper)
    for k in range(len(cells)):
        for x in range(0, columns, WIDTH):
            above, below = read(cells, (k, upper, x), 0), read(cells, (k, lower, x), 0)
            store(lines, (k, x + 1), above + share * (below - above))
    for k in range(len(cells)):
        lines[k, 0], lines[k, columns + 1] = lines[k, 1], lines[k, columns]


@inline
def stretch(lines: Float, k: int, x: int) -> Lanes:
    """Interpolate a line of `blend` at the pixels from x on, which is a multiple of `WIDTH`."""
    cells = load(lines, (k, x >> 2))
    before = _BEFORE(cells, cells)
    return before + load(_ONWARD, 0) * (_AFTER(cells, cells) - before)
