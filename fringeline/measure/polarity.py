"""Tell whether the things in a phase stand up from their background, or are pits in it."""

import numpy as np

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float
from fringeline.common.layout import TRUSTED
from fringeline.preprocess.holography.flatten import background, fit_background

_LEAST_RAD = 0.1  # under this, the optics leave as much
_SPREADS = 4  # of the background's own, from which a pixel stands out
_FEWEST = 12  # pixels that stand out
_CLEAR = 3  # times as much on one side as on the other
_QUIET = 0.3, 0.385  # a quantile that cells leave to the background, and a normal law's size there


def polarity(unwrapped: Float, confidence: Float, uncertainty: Float) -> int:
    """Return 1 if things stand up from a smooth background, -1 if they are pits, or else 0.

    Parameters
    ----------
    unwrapped, confidence, uncertainty : (rows, columns) float32 arrays
        The phase in radians, how far it is trusted, and one sigma of it.
    """
    if np.count_nonzero(trusted := confidence > TRUSTED) < _FEWEST:
        return 0
    fit = fit_background(wrap(np.where(trusted, unwrapped, np.float32(np.nan))), 2)
    heights = (unwrapped - background((len(unwrapped), unwrapped.shape[1]), fit))[trusted]
    turns = np.rint(heights / (2 * np.pi))
    level = turns[np.abs(wrap(heights)) <= np.quantile(np.abs(wrap(heights)), _QUIET[0])]
    heights -= 2 * np.pi * np.quantile(level, 0.5, method="nearest")
    spread = max(np.quantile(np.abs(heights), _QUIET[0]) / _QUIET[1], _LEAST_RAD / _SPREADS)
    out = heights[np.abs(heights) > _SPREADS * np.maximum(spread, uncertainty[trusted])]
    up, down = np.square(out[out > 0]).sum(), np.square(out[out < 0]).sum()
    return 0 if out.size < _FEWEST else int(up > _CLEAR * down) - int(down > _CLEAR * up)
