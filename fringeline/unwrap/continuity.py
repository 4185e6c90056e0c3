"""Choose the whole turns that unwrapping leaves open, so that a stream does not jump."""

import numpy as np
from scipy import ndimage

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float


def anchor(unwrapped: Float, confidence: Float, previous: Float | None) -> Float:
    """Shift each island by whole turns, in place, to where it was in `previous`.

    An island with no past gets its median within half a turn of zero. Returns the `previous` for
    the next frame, which keeps the last known value of pixels that are NaN now.
    """
    if previous is not None and previous.shape != unwrapped.shape:
        # The same scene on a finer grid.
        nearest = (
            np.arange(new) * old // new
            for new, old in zip(unwrapped.shape, previous.shape, strict=True)
        )
        previous = previous[np.ix_(*nearest)]
    if not np.isnan(unwrapped.max()):
        every = max(1, min(unwrapped.shape) // 24)
        grid = np.s_[::every, ::every]
        before = None if previous is None else previous[grid]
        if shift := _turns(unwrapped[grid], confidence[grid], before, None, 1)[0]:
            unwrapped -= TURN * shift
        return unwrapped.copy()
    missing = np.isnan(unwrapped)
    labels, count = ndimage.label(~missing)
    unwrapped -= TURN * _turns(unwrapped, confidence, previous, labels, count + 1)[labels]
    return unwrapped.copy() if previous is None else np.where(missing, previous, unwrapped)


def _turns(
    phase: Float, confidence: Float, previous: Float | None, labels: np.ndarray | None, count: int
) -> Float:
    """Return each label's weighted median of the whole turns by which the phase has moved."""
    weight = confidence + np.float32(1e-3)
    if previous is not None:
        unknown = np.isnan(previous)
        weight[unknown] *= 1e-6
        phase = np.where(unknown, phase, phase - previous)
    moved = np.rint(np.where(np.isnan(phase), 0, phase) / TURN).astype(np.int64).ravel()
    if not moved.any():
        return np.zeros(count, np.float32)
    lowest, span = moved.min(), np.ptp(moved) + 1
    keys = moved - lowest if labels is None else labels.ravel() * span + moved - lowest
    if count * span > 4 * moved.size + 1024:  # many islands: keep only the bins that occur
        used, keys = np.unique(keys, return_inverse=True)
    else:
        used = np.arange(count * span)
    running = np.cumsum(np.bincount(keys, weight.ravel(), used.size))
    ends = np.concatenate([[0], running])[np.searchsorted(used, np.arange(count + 1) * span)]
    middle = np.searchsorted(running, (ends[:-1] + ends[1:]) / 2).clip(max=used.size - 1)
    return np.asarray(used[middle] % span + lowest, np.float32)
