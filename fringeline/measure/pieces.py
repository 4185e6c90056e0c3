"""Join the pieces of a pupil that vanes cut apart, and whose whole turns are therefore open."""

import numpy as np
from scipy import ndimage

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float, Mask
from fringeline.measure.pupil import Pupil
from fringeline.measure.zernike_terms import zernike_terms

_SMALLEST = 0.01  # of the usable pixels; anything less is a speck
_TERMS = 28  # of the smooth surface that the pieces must share: up to the sixth order
_SAMPLED = 2000  # pixels, of which the smallest piece then has 20
_MOST_OFF = 0.2  # turns by which a piece may miss that surface


def join_pieces(phase: Float, usable: Mask, pupil: Pupil) -> tuple[Float, Mask] | None:
    """Shift each piece by the whole turns that put it on one smooth surface with the largest.

    Parameters
    ----------
    phase : (rows, columns) float32 array
        Unwrapped within each piece.
    usable : (rows, columns) bool array
        The pixels that are right but for their piece's whole turns.
    pupil : Pupil
        The pieces lie in it.

    Returns
    -------
    (phase, joined) or None
        A piece that no whole turns fit is not among the joined pixels. None if there is one piece.
    """
    shape = phase.shape[0], phase.shape[1]
    labels, _ = ndimage.label(usable & pupil.mask(shape))
    sizes = np.bincount(labels.ravel())[1:]
    pieces = 1 + np.argsort(-sizes)[: np.count_nonzero(sizes > _SMALLEST * sizes.sum())]
    if pieces.size < 2:
        return None
    members = np.flatnonzero(np.isin(labels, pieces))
    some = np.unravel_index(np.random.default_rng(0).choice(members, _SAMPLED), shape)
    (y, x), hole = pupil.axes(shape), pupil.inner_radius / pupil.radius
    smooth = zernike_terms(_TERMS, x[some[1]], y[some[0]], hole)
    design = np.r_[smooth, labels[some] == pieces[1:, None]].T
    offsets = np.r_[0, np.linalg.lstsq(design, phase[some] / TURN)[0][_TERMS:]]
    turns, fits = np.zeros(sizes.size + 1, np.float32), np.zeros(sizes.size + 1, bool)
    turns[pieces], fits[pieces] = np.rint(offsets), np.abs(offsets - np.rint(offsets)) < _MOST_OFF
    return phase - TURN * turns[labels], fits[labels]
