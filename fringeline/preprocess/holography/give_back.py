"""Hold what a denoiser removed against the noise that was there.

Noise has a known power, and averages to nothing over a wide area. What breaks either rule is the
sample's. A network's result gets it back, and any other denoiser's uncertainty grows by it.
"""

from typing import NamedTuple

import numpy as np

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.parallel import split_if_large
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.holography.cells import CELL, add_up, blend, rows_about, stretch
from fringeline.preprocess.holography.filter_bank import PIXELS, soft_sine
from fringeline.preprocess.holography.phase_noise import RANDOM, PhaseNoise, grain_area

# What was removed, over the noise's variance, from which it is more than chance: as a mean over
# 5 x 5 grains, and over 11 x 11. At twice as far over 1, it is certain.
_NEAR_CHANCE, _WIDE_CHANCE = 2.3, 1.3
_SPIKES = 4.0  # times as far over 1, where the noise has spikes of its own
_LARGEST = np.float32(1e6)  # of that ratio, which keeps the sums finite
_WIDE = 1, 1, 2  # the spacings, in cells, of a mean with a standard deviation of 8 px
_WIDE_PX = 4 * np.pi * 8**2  # the pixels that it averages, in effect
_LEAST_SLOPE = 0.2  # the mean slope of a sine: 1 in faint noise, and 0 in noise alone
_UNTOLD = (
    0.06  # the share of the noise's variance that a network of another form leaves, at a guess
)
_F = np.float32


class Denoised(NamedTuple):
    phase: Float  # wrapped
    uncertainty: Float  # one sigma, in radians


def give_back(
    wrapped: Float, denoised: Float, noise: PhaseNoise, left: Float | None = None
) -> Denoised:
    """Restore what a network mistook for noise.

    Where more was removed than the noise accounts for, the rest is signal. Unless the noise is
    spiky, that share of what was removed is given back, as a Wiener filter would. So is the mean
    over 8 px of all that was removed, which leaves a faint, wide signal its full height.

    Parameters
    ----------
    wrapped, denoised : (rows, columns) float32 arrays
        The phase before and after denoising, in radians. NaN pixels stay NaN.
    noise : PhaseNoise
        That of `wrapped`.
    left : (rows, columns) float32 array, optional
        The variance that the network expects of its own result.

    Returns
    -------
    Denoised
        The wrapped phase and its uncertainty.
    """
    return _weigh(
        wrapped, denoised, noise, _smooth_share(noise, _UNTOLD) if left is None else left, True
    )


def assess(wrapped: Float, denoised: Float, noise: PhaseNoise, passed: float = _UNTOLD) -> Denoised:
    """Return a denoiser's result as it is, with an uncertainty that covers what it has erased.

    `passed` is the share of the noise's variance that it lets through. The rest is as for
    `give_back`.
    """
    return Denoised(
        denoised, _weigh(wrapped, denoised, noise, _smooth_share(noise, passed), False)[1]
    )


def _smooth_share(noise: PhaseNoise, share: float) -> Float:
    return local_mean(noise.variance, 1, 1) * _F(share)


def _weigh(
    wrapped: Float, denoised: Float, noise: PhaseNoise, left: Float, restore: bool
) -> Denoised:
    rows, columns = wrapped.shape
    ratio, sigma = np.empty_like(wrapped), np.empty_like(wrapped)
    sums = np.empty((4, -(-rows // CELL), -(-columns // CELL)), np.float32)
    images = wrapped, denoised, noise.variance
    split_if_large(lambda a, b: _sum_up(*images, a, b, ratio, sums), sums.shape[1], wrapped.size)
    if restore and noise.spiky:  # a burst of spikes would pass for signal, and come back
        near = wide = np.ones_like(ratio)
    else:
        step = max(round(noise.grain / 1.5), 1)
        near = local_mean(ratio, step, step)
        wide = local_mean(near, 3 * step)
    weight, sine, slope, power = (local_mean(plane, *_WIDE) for plane in sums)
    slope = np.maximum(slope, _F(_LEAST_SLOPE) * weight) + _F(1e-20)
    grains = _WIDE_PX / grain_area(noise.grain)
    means = np.stack([sine / slope, power / slope * (_F(PIXELS / grains) / slope)])
    caution = _F(_SPIKES if noise.spiky else 1)

    def finish(first: int, last: int) -> None:
        _finish(*images, left, near, wide, means, caution, restore, first, last, ratio, sigma)

    split_if_large(finish, rows, wrapped.size)
    return Denoised(ratio, sigma)


@kernel
def _sum_up(
    wrapped: Float,
    denoised: Float,
    variance: Float,
    first: int,
    last: int,
    ratio: Float,
    sums: Float,
) -> None:
    """Fill `ratio` with the removed power over the noise's, and sum those rows of cells."""
    lines = np.zeros((5, CELL * sums.shape[2]), np.float32)
    for row in range(first, last):
        for y in range(CELL * row, min(CELL * (row + 1), len(wrapped))):
            _sum_row(wrapped[y], denoised[y], variance[y], ratio[y], lines)
        for kind in range(4):
            add_up(lines[kind], sums[kind, row])


@inner_loop
def _sum_row(wrapped: Float, denoised: Float, variance: Float, ratio: Float, lines: Float) -> None:
    """Sum the weights, and the weighted sine of what was removed, its slope and its square."""
    weights, sine, slope, squares, removed = lines[0], lines[1], lines[2], lines[3], lines[4]
    for x in range(ratio.size):
        removed[x] = wrap_scalar(wrapped[x] - denoised[x])
        power = removed[x] * removed[x] / variance[x]
        ratio[x] = _F(1) if np.isnan(power) else min(power, _LARGEST)
    for x in range(ratio.size):
        absent = np.isnan(removed[x])
        angle, weight = (_F(0), _F(0)) if absent else (removed[x], _F(1) / variance[x])
        square = angle * angle * (_F(1) / (PI * PI))
        weights[x] += weight
        sine[x] += weight * soft_sine(angle)
        squares[x] += (weight * soft_sine(angle)) ** 2
        slope[x] += weight * (_F(1) - square) * (_F(1) - _F(5) * square)


@kernel
def _finish(
    wrapped: Float,
    denoised: Float,
    variance: Float,
    left: Float,
    near: Float,
    wide: Float,
    means: Float,
    caution: np.float32,
    restore: bool,
    first: int,
    last: int,
    phase: Float,
    sigma: Float,
) -> None:
    cells = np.empty(means.shape[2], np.float32)
    lines = np.empty((3, CELL * cells.size), np.float32)  # the mean, its variance, and the share
    for y in range(first, last):
        upper, lower, below = rows_about(y, means.shape[1])
        for kind in range(2):
            blend(means[kind, upper], means[kind, lower], below, cells)
            stretch(cells, lines[kind])
        _share_row(near[y], wide[y], caution, lines[2])
        if restore:
            _restore_row(wrapped[y], denoised[y], variance[y], left[y], lines, phase[y], sigma[y])
        else:
            _assess_row(denoised[y], variance[y], left[y], near[y], lines, sigma[y])


@inner_loop
def _share_row(near: Float, wide: Float, caution: np.float32, share: Float) -> None:
    """Fill `share` with the part of the removed power that is surely signal."""
    for x in range(near.size):
        over = max(
            (near[x] - _F(1)) / _F(_NEAR_CHANCE - 1), (wide[x] - _F(1)) / _F(_WIDE_CHANCE - 1)
        )
        sure = min(max(over / caution - _F(1), _F(0)), _F(1))
        share[x] = max(_F(1) - _F(1) / near[x], _F(0)) * sure


@inner_loop
def _restore_row(
    wrapped: Float,
    denoised: Float,
    variance: Float,
    left: Float,
    lines: Float,
    phase: Float,
    sigma: Float,
) -> None:
    mean, scatter, share = lines[0], lines[1], lines[2]
    for x in range(phase.size):
        removed = wrap_scalar(wrapped[x] - denoised[x])
        phase[x] = wrap_scalar(denoised[x] + mean[x] + share[x] * (removed - mean[x]))
    for x in range(phase.size):
        error = (_F(1) - share[x]) * max(left[x], scatter[x]) + share[x] * variance[x]
        sigma[x] = np.sqrt(min(error, RANDOM)) + _F(0) * denoised[x]


@inner_loop
def _assess_row(
    denoised: Float, variance: Float, left: Float, near: Float, lines: Float, sigma: Float
) -> None:
    mean, share = lines[0], lines[2]
    for x in range(sigma.size):
        error = left[x] + share[x] * near[x] * variance[x] + mean[x] * mean[x]
        sigma[x] = np.sqrt(min(error, RANDOM)) + _F(0) * denoised[x]
