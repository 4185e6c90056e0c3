"""The most accurate unwrapper that fits a frame's time, as bench/unwrap.py measures them."""

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.arrays import Float
from fringeline.unwrap.costantini import cut_costantini
from fringeline.unwrap.herraez import cut_roughest
from fringeline.unwrap.jumps import Jumps, Loops, checked_phase, integrate

# The steps that Costantini's searches may take, of about 40 ns each: a millisecond's worth, and
# half of what Herraez's tree would take.
_FREE_STEPS, _PIXELS_A_STEP = 30_000, 5
_LONE_STEPS = 50  # what a residue with no partner beside it takes: 30 to 350, more among many


def unwrap_auto(
    wrapped: ArrayLike, mask: ArrayLike | None = None, joins: Float | None = None
) -> Float:
    """Unwrap a 2-D phase by Costantini's method where that is quick, and else by Herraez's.

    Both simply integrate a phase without residues. Costantini's searches may take 30,000 steps,
    and one more for every five pixels. The choice goes by the phase alone, never by the clock, so
    a replay gives the same result.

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

    See Also
    --------
    unwrap_costantini, unwrap_herraez : The two methods, with their papers.

    Examples
    --------
    >>> import numpy as np
    >>> from fringeline.unwrap import unwrap_auto
    >>> ramp = np.add.outer(0.5 * np.arange(8), 2.0 * np.arange(8))
    >>> wrapped = np.angle(np.exp(1j * ramp))
    >>> unwrapped = unwrap_auto(wrapped)
    >>> np.allclose(unwrapped - unwrapped[0, 0], ramp, atol=1e-5)
    True
    """
    phase = checked_phase(wrapped, mask, joins)
    loops, budget = Loops.of(phase), _FREE_STEPS + phase.size // _PIXELS_A_STEP
    most_lone = budget // _LONE_STEPS
    if loops.residues <= most_lone or _count_lone(loops.charges) <= most_lone:
        if cut_costantini(phase, loops, joins, budget):
            return integrate(phase, loops.jumps)
        loops = Loops.of(phase)
    return cut_roughest(phase, loops, joins)


def _count_lone(charges: Jumps) -> int:
    """Return about how many residues have no opposite one among their eight neighbours."""
    near = charges.ravel() < 0
    for step in (1, charges.shape[1]):
        before = near.copy()
        near[step:] |= before[:-step]
        near[:-step] |= before[step:]
    return 2 * int(np.count_nonzero((charges.ravel() > 0) > near))
