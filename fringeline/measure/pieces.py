"""Give whole turns to the parts of a pupil that lack them: pieces between vanes, and its rim."""

import numpy as np
from scipy import ndimage

from fringeline.common.angles import TURN, wrap
from fringeline.common.arrays import Float, Mask
from fringeline.measure.pupil import Pupil
from fringeline.measure.zernike_terms import zernike_terms

_SMALLEST = 0.01  # of the usable pixels; anything less is a speck
_TERMS = 28  # of the smooth surface that the pieces must share: up to the sixth order
_SAMPLED = 2000  # pixels, of which the smallest piece then has 20
_MOST_OFF = 0.2  # turns by which a piece may miss that surface
_RIM_PX = 5  # a cut spoils the confidence this far round it
_MOST_STEP_RAD = 1.5  # between neighbours, beyond which the turn is in doubt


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


def reach_rim(phase: Float, valid: Mask, sure: Mask) -> tuple[Float, Mask]:
    """Carry a phase out to its pupil's rim, which loses its trust to the noise beyond.

    Parameters
    ----------
    phase : (rows, columns) float32 array
        Unwrapped where it is valid, and right but for whole turns where it is sure.
    valid, sure : (rows, columns) bool arrays

    Returns
    -------
    (phase, valid)
        With the sure pixels that a few small steps join to the valid ones.
    """
    phase, valid, width = np.pad(phase, 1), np.pad(valid, 1), phase.shape[1] + 2
    values, known = phase.ravel(), valid.ravel()
    waiting = np.flatnonzero(np.pad(sure, 1) & ~valid)
    for beside in (1, -1, width, -width) * _RIM_PX:
        step = wrap(values[waiting] - values[waiting + beside])
        joined = known[waiting + beside] & (np.abs(step) < _MOST_STEP_RAD)
        done, waiting = waiting[joined], waiting[~joined]
        values[done], known[done] = values[done + beside] + step[joined], True
    return phase[1:-1, 1:-1], valid[1:-1, 1:-1]
