"""The most accurate unwrapper that fits a frame's time, as bench/unwrap.py measures them."""

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.arrays import Float
from fringeline.unwrap.costantini import unwrap_costantini
from fringeline.unwrap.herraez import unwrap_herraez

_COSTANTINI_PIXELS = 64 * 64  # about 5 ms


def unwrap_auto(
    wrapped: ArrayLike, mask: ArrayLike | None = None, joins: Float | None = None
) -> Float:
    """Unwrap a 2-D phase by Costantini's method up to 4,096 pixels, and by Herraez's above.

    Both simply integrate a phase without residues. The choice goes by size alone, never by the
    clock, so a replay gives the same result.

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
    small = np.size(wrapped) <= _COSTANTINI_PIXELS
    return (unwrap_costantini if small else unwrap_herraez)(wrapped, mask, joins)
