"""Tell whether the things in a phase stand up from their background, or are pits in it."""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import ndimage

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float, Mask
from fringeline.common.layout import TRUSTED
from fringeline.preprocess.holography.flatten import background, fit_background

_LEAST_RAD = 0.1  # under this, the optics leave as much
_SPREADS = 6  # of the background's own, from which a pixel stands out; gaps between cells do not
_LEVEL = 2  # of them, within which it is background
_FEWEST = 12  # pixels that stand out
_CLEAR = 3  # times as much on one side as on the other
_QUIET = 0.3, 0.385  # a quantile that cells leave to the background, and a normal law's size there
_MARGIN = 20  # a side over the part of it, at each end, that is left out
_ORDER = 4  # of a lens's aberrations: coma and spherical aberration are no sample
_ROUNDS, _SIDE = 6, 64  # of fitting those, and the points a side that they are fitted to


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
    heights = unwrapped - background((len(unwrapped), unwrapped.shape[1]), fit)
    off = np.abs(wrap(heights[trusted]))
    turns = np.rint(heights[trusted][off <= np.quantile(off, _QUIET[0])] / (2 * np.pi))
    heights -= 2 * np.pi * np.quantile(turns, 0.5, method="nearest")
    heights = _less_aberrations(heights, trusted)
    spread = _spread(heights[trusted])
    out = trusted & (np.abs(heights) > _SPREADS * np.maximum(spread, uncertainty))
    # What is left of the optics grows towards the frame's corners, and rings along its edges.
    parts, _ = ndimage.label(out)
    out &= ~np.isin(parts, parts[np.ix_((0, 1, -2, -1), (0, 1, -2, -1))])
    inner = tuple(slice(side // _MARGIN, side - side // _MARGIN) for side in out.shape)
    things = heights[inner][out[inner]]
    up, down = np.square(things[things > 0]).sum(), np.square(things[things < 0]).sum()
    return 0 if things.size < _FEWEST else int(up > _CLEAR * down) - int(down > _CLEAR * up)


def _spread(heights: np.ndarray) -> float:
    return max(float(np.quantile(np.abs(heights), _QUIET[0])) / _QUIET[1], _LEAST_RAD / _SPREADS)


def _less_aberrations(heights: Float, trusted: Mask) -> Float:
    """Return nearly level heights less the polynomial that their background follows."""
    down, across = (legvander(np.linspace(-1, 1, side), _ORDER) for side in heights.shape)
    i, j = np.nonzero(np.add.outer(*[np.arange(_ORDER + 1)] * 2) <= _ORDER)
    y, x = (index[:: max(index.size // _SIDE**2, 1) | 1] for index in np.nonzero(trusted))
    terms, values = down[y][:, i] * across[x][:, j], heights[y, x]
    factors: np.ndarray = np.zeros(i.size)
    for _ in range(_ROUNDS):
        left = values - terms @ factors
        level = np.abs(left) < _LEVEL * _spread(left)
        factors = np.linalg.lstsq(terms[level], values[level])[0]
    return heights - (down[:, i] * factors @ across[:, j].T).astype(np.float32)
