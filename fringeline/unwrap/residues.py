"""What the unwrappers share that cancel residues by searching outwards from each one.

A search moves from loop to loop. It needs the prices of the edges that it crosses, which are at
first worked out only near the residues.
"""

from collections.abc import Callable

import numpy as np

from fringeline.common.arrays import Mask
from fringeline.common.compiled import inline
from fringeline.unwrap.jumps import Loops

OUTSIDE, UNPRICED = 100, 101  # in place of the charges of loops that no search may enter
DONE, TOO_LONG, NEEDS_PRICES = range(3)  # how searching ends
_NEAR_ROWS = 12  # most residues have their partner well within this


@inline
def sides_of_a_loop(rows: int, columns: int) -> tuple[tuple[int, ...], ...]:
    """For its top, right, bottom and left: the edge, the loop beyond, and the jump's sign.

    The first two are flat offsets. What lies beyond the top row is the last row, which is outside.
    """
    size = rows * columns
    return (0, size + 1, columns, size), (-columns, 1, columns, -1), (1, 1, -1, -1)


def cancel_residues(
    loops: Loops, price: Callable[[Mask], None], search: Callable[[np.ndarray], int]
) -> bool:
    """Search until no residue is left, or return False if that takes too long.

    Parameters
    ----------
    price
        Works out the prices of the edges in the rows that are True.
    search
        Cancels the residues at these flat indices, in `loops`, and returns how that ended.
    """
    charges, rows = loops.charges, len(loops.charges)
    starts = (charges.ravel() != 0).nonzero()[0]
    window = np.ones(2 * _NEAR_ROWS + 1, np.int32)
    near = np.convolve(loops.by_row, window)[_NEAR_ROWS : _NEAR_ROWS + rows] > 0
    unpriced = np.flatnonzero(~(near[:-1] & near[1:]))
    price(near)
    charges[unpriced, :-1], charges[-1], charges[:, -1] = UNPRICED, OUTSIDE, OUTSIDE
    if (ended := search(starts)) == NEEDS_PRICES:
        price(~near)
        charges[unpriced, :-1] = 0
        ended = search(starts)
    return ended == DONE
