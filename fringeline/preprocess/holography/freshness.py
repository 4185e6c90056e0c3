"""Tell roughness from noise by the stream: noise is new in every frame, and roughness stays."""

import numpy as np

from fringeline.common.angles import wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop

FRAMES = 3
_DRIFTS = 1.2  # new noise differs alike between any two frames; a running mean's, by 1.4 to 1
_ACROSS = 40  # places along each axis
# Under the first share the frame is only repeated, noise and all. Over the second, what stays may
# be the noise of a reference that was subtracted elsewhere, which makes up half.
_REPEATED, _ROUGH = 1e-3, 0.35


def finest_detail(wrapped: Float) -> Float:
    """Return what alternates along both axes, at fixed places; NaN where pixels are missing."""
    out = np.empty([min(max(side - 2, 0), _ACROSS) for side in wrapped.shape], np.float32)
    _sample(wrapped, out)
    return out


def fresh_share(details: Float) -> float | None:
    """Return the share of the finest detail's power that is noise, if that is clearly small.

    `details` is the `finest_detail` of the last `FRAMES` frames, the newest first.
    """
    if len(details) < FRAMES:
        return None
    now, before, earlier = details.reshape(FRAMES, -1)
    sizes = np.abs([now, now - before, now - earlier, before - earlier])
    sizes = sizes[:, (sizes[0] > 0) & (sizes[1] + sizes[2] >= 0)]
    if sizes.shape[1] < _ACROSS:
        return None
    size, *changes = np.partition(sizes, sizes.shape[1] // 2)[:, sizes.shape[1] // 2].tolist()
    share = (changes[0] / size) ** 2 / 2
    return share if _REPEATED < share < _ROUGH and max(changes) < _DRIFTS * min(changes) else None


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
