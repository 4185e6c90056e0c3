"""Go between a frame's pixels and its cells of 4 x 4 px, a row at a time."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop

CELL = 4  # px
_F = np.float32


@inner_loop
def add_up(line: Float, cells: Float) -> None:
    """Set each cell to the sum of its pixels in a line, and clear the line."""
    for x in range(cells.size):
        at = CELL * x
        cells[x] = line[at] + line[at + 1] + line[at + 2] + line[at + 3]
    for x in range(line.size):
        line[x] = 0


@inner_loop
def stretch(cells: Float, line: Float) -> None:
    """Interpolate between the cells' centres. Beyond the outermost, the values are held."""
    following, inner = cells[1:], line[CELL // 2 :]
    for x in range(cells.size - 1):
        at, start, rise = CELL * x, cells[x], following[x] - cells[x]
        inner[at], inner[at + 1] = start + _F(0.125) * rise, start + _F(0.375) * rise
        inner[at + 2], inner[at + 3] = start + _F(0.625) * rise, start + _F(0.875) * rise
    end = CELL * cells.size
    line[0] = line[1] = cells[0]
    line[end - 2] = line[end - 1] = cells[cells.size - 1]


@inner_loop
def rows_about(y: int, count: int) -> tuple[int, int, np.float32]:
    """Return the rows of cells whose centres lie about a row of pixels, and the lower's share."""
    position = min(max((y + 0.5) / CELL - 0.5, 0.0), count - 1.0)
    upper = int(position)
    return upper, min(upper + 1, count - 1), _F(position - upper)


@inner_loop
def blend(above: Float, below: Float, share: np.float32, out: Float) -> None:
    for x in range(out.size):
        out[x] = above[x] + share * (below[x] - above[x])
