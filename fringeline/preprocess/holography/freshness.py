"""Tell roughness from noise by the stream: noise is new in every frame, and roughness stays."""

import numpy as np

from fringeline.common.angles import wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop

_ACROSS = 40  # places along each axis
# Under the first share the frame is only repeated, noise and all. Over the second, what stays may
# be the noise of a reference that was subtracted elsewhere, which makes up half.
_REPEATED, _ROUGH = 1e-3, 0.35


def finest_detail(wrapped: Float) -> Float:
    """Return what alternates along both axes, at fixed places; NaN where pixels are missing."""
    out = np.empty([min(max(side - 2, 0), _ACROSS) for side in wrapped.shape], np.float32)
    _sample(wrapped, out)
    return out


def fresh_share(now: Float, before: Float, frozen: bool) -> float | None:
    """Return the share of the finest detail's power that is noise, if that is clearly small.

    Parameters
    ----------
    now, before : float32 arrays
        The `finest_detail` of two frames in a row.
    frozen : bool
        Whether a reference was subtracted from both. Its noise stays, and is as strong as theirs.
    """
    if now.shape != before.shape:
        return None
    both = np.abs([now - before, now]).reshape(2, -1)
    both = both[:, (both[0] >= 0) & (both[1] > 0)]
    if both.shape[1] < _ACROSS:
        return None
    change, size = np.partition(both, both.shape[1] // 2)[:, both.shape[1] // 2].tolist()
    share = (change / size) ** 2 / (1 if frozen else 2)
    return share if _REPEATED < share < _ROUGH else None


@inner_loop
def _sample(wrapped: Float, out: Float) -> None:
    for i in range(out.shape[0]):
        y = i * (wrapped.shape[0] - 2) // out.shape[0]
        for j in range(out.shape[1]):
            x, total = j * (wrapped.shape[1] - 2) // out.shape[1], np.float32(0)
            for k in range(4):
                top, below, at = wrapped[y + k // 2], wrapped[y + k // 2 + 1], x + k % 2
                twist = wrap_scalar(top[at] - top[at + 1] - below[at] + below[at + 1])
                total += twist if k in (0, 3) else -twist
            out[i, j] = total
