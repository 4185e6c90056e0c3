"""Give back what a denoiser took out beyond the noise that was there."""

import numpy as np

from fringeline.common.angles import wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.smoothing import local_mean

# What was removed, over the noise's variance, from which it is more than chance: as a mean over
# 5 x 5 px, and over 11 x 11. At twice as far over 1, it is certain.
_NEAR_CHANCE, _WIDE_CHANCE = 2.3, 1.3
_LARGEST = np.float32(1e6)  # of that ratio, which keeps the sums finite
_F = np.float32


def give_back(wrapped: Float, denoised: Float, variance: Float) -> Float:
    """Restore the detail that a denoiser mistook for noise.

    Where more was removed than the noise accounts for, the rest is signal. Its share of what was
    removed is given back, as a Wiener filter would.

    Parameters
    ----------
    wrapped, denoised : (rows, columns) float32 arrays
        The phase before and after denoising, in radians. NaN pixels stay NaN.
    variance : (rows, columns) float32 array
        That of the noise in `wrapped`, in radians squared.

    Returns
    -------
    (rows, columns) float32 array
        The wrapped phase, between the two.
    """
    out = np.empty_like(wrapped)
    _removed(wrapped.ravel(), denoised.ravel(), variance.ravel(), out.ravel())
    near = local_mean(out, 1, 1)
    _restore(
        wrapped.ravel(), denoised.ravel(), near.ravel(), local_mean(near, 3).ravel(), out.ravel()
    )
    return out


@inner_loop
def _removed(wrapped: Float, denoised: Float, variance: Float, out: Float) -> None:
    for i in range(out.size):
        removed = wrap_scalar(wrapped[i] - denoised[i])
        ratio = removed * removed / variance[i]
        out[i] = _F(1) if np.isnan(ratio) else min(ratio, _LARGEST)


@inner_loop
def _restore(wrapped: Float, denoised: Float, near: Float, wide: Float, out: Float) -> None:
    for i in range(out.size):
        sure = max(
            (near[i] - _F(1)) / _F(_NEAR_CHANCE - 1), (wide[i] - _F(1)) / _F(_WIDE_CHANCE - 1)
        )
        share = max(_F(1) - _F(1) / near[i], _F(0)) * min(max(sure - _F(1), _F(0)), _F(1))
        out[i] = wrap_scalar(denoised[i] + share * wrap_scalar(wrapped[i] - denoised[i]))
