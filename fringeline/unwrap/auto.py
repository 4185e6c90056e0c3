"""The most accurate unwrapper that fits a frame's time, as bench/unwrap.py measures them."""

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.arrays import Float
from fringeline.unwrap.costantini import unwrap_costantini
from fringeline.unwrap.herraez import unwrap_herraez

_COSTANTINI_PIXELS = 64 * 64  # about 5 ms


def unwrap_auto(wrapped: ArrayLike, mask: ArrayLike | None = None) -> Float:
    """Costantini for small frames, else Herraez; both simply integrate a phase without residues.

    The choice goes by size alone, never by the clock, so a replay gives the same result.
    """
    small = np.size(wrapped) <= _COSTANTINI_PIXELS
    return (unwrap_costantini if small else unwrap_herraez)(wrapped, mask)
