"""Costantini unwrapping: the cheapest cuts that cancel all residues (IEEE TGRS 36, 813, 1998)."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.errors import FringelineError
from fringeline.unwrap.flow import Costs, cut_cheapest
from fringeline.unwrap.jumps import Loops, checked_phase, integrate
from fringeline.unwrap.quality import join_weight, price_edges

_PER_RAD = 1000  # a cut's cost on smooth ground; a whole turn's must fit the flow's `BUCKETS`
_HALVING = 40  # rad^2 of roughness at an edge's two ends, at which its cut costs half
_F = np.float32
MOST_PIXELS = 2048 * 2048  # pure noise then takes seconds


def unwrap_costantini(
    wrapped: ArrayLike, mask: ArrayLike | None = None, joins: Float | None = None
) -> Float:
    """Unwrap a 2-D phase along the cheapest cuts, found by minimum-cost flow [1]_.

    A phase without residues is simply integrated. Otherwise the time grows with the number of
    residues, and with how far apart they lie.

    Parameters
    ----------
    wrapped : (rows, columns) array_like
        The real phase in radians, usually in [-pi, pi]. Pixels that are NaN, infinite or masked
        in a masked array are left out.
    mask : (rows, columns) array_like of bool, optional
        True at further pixels to leave out.
    joins : (2, rows, columns) array, optional
        The field's `join_strengths`, which lead the cuts through the dips in its amplitude.

    Returns
    -------
    unwrapped : (rows, columns) float32 array
        The phase in radians, which differs from `wrapped` by whole turns, and is NaN at pixels
        left out. Each island is unwrapped on its own, so its level is open by whole turns.

    Raises
    ------
    FringelineError
        If `wrapped` is empty, not 2-D, not real or has finite values beyond +-10,000, or if
        `mask` or `joins` has another shape.
        Also if the phase has more than 2048 x 2048 pixels.

    References
    ----------
    .. [1] Costantini, IEEE TGRS 36, 813 (1998).

    Examples
    --------
    >>> import numpy as np
    >>> from fringeline.unwrap import unwrap_costantini
    >>> ramp = np.add.outer(0.5 * np.arange(8), 2.0 * np.arange(8))
    >>> wrapped = np.angle(np.exp(1j * ramp))
    >>> unwrapped = unwrap_costantini(wrapped)
    >>> np.allclose(unwrapped - unwrapped[0, 0], ramp, atol=1e-5)
    True
    """
    phase = checked_phase(wrapped, mask, joins)
    if phase.size > MOST_PIXELS:
        raise FringelineError(
            f"Costantini takes up to {MOST_PIXELS:,} pixels, not {phase.shape}. Use herraez."
        )
    loops = Loops.of(phase)
    cut_costantini(phase, loops, joins, 2**62)
    return integrate(phase, loops.jumps)


def cut_costantini(phase: Float, loops: Loops, joins: Float | None, budget: int) -> bool:
    """Cancel every residue by changing the jumps; return False if `budget` steps are too few."""
    if not loops.residues:
        return True
    costs = np.empty((2, *loops.jumps.shape), np.int16)
    return cut_cheapest(loops, costs, partial(price_edges, cost_edges, phase, joins, costs), budget)


@inner_loop
def cost_edges(
    phase: Float, rough: Float, joins: Float, wanted: Mask, top: int, out: Costs
) -> None:
    """For `price_edges`: the costs of one turn more and of one turn less on each edge.

    A cut is cheap where the phase is rough, and in the direction in which the step was already
    close to half a turn the other way. At a weak join it is all but free, and beside a missing
    pixel it is free, so that a search crosses a mask in one straight run.
    """
    for y in range(top, top + len(rough) - 1):
        for axis in range(min(2, len(phase) - y) if wanted[y] else 0):
            starts, ends = phase[y], phase[y + axis, 1 - axis :]
            near, far = rough[y - top], rough[y - top + axis, 1 - axis :]
            join, more, less = joins[axis, y % joins.shape[1]], out[0, axis, y], out[1, axis, y]
            for x in range(ends.size):
                step = -wrap_scalar(starts[x] - ends[x])  # as the jumps round it
                weight = _F(_PER_RAD) * join_weight(join[x])
                weight /= _F(1) + (near[x] + far[x]) / _F(_HALVING)
                up, down = weight * (PI + step), weight * (PI - step)
                more[x] = np.int32(_F(1) + up if up > -1 else _F(0))
                less[x] = np.int32(_F(1) + down if down > -1 else _F(0))
