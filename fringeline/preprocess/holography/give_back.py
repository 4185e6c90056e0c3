"""Hold what a denoiser removed against the noise that was there.

Noise has a known power, and averages to nothing over a wide area. What breaks either rule is the
sample's. A network's result gets it back, and any other denoiser's uncertainty grows by it.
"""

from typing import NamedTuple

import numpy as np

from fringeline.common import lanes
from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import WIDTH, Lanes, load, read, where, write
from fringeline.common.parallel import split_if_large
from fringeline.common.smoothing import advance_means, local_mean, recent_rows
from fringeline.preprocess.holography.cells import CELL, SPAN, add, add_up, blend, stretch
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
    ratio, phase, sigma = (np.empty((rows, columns), _F) for _ in range(3))
    sums = np.empty((4, -(-rows // CELL), -(-columns // CELL)), _F)
    *images, left = (np.ascontiguousarray(a, _F) for a in (wrapped, denoised, noise.variance, left))

    def sum_up(first: int, last: int) -> None:
        _sum_up(images[0], images[1], images[2], first, last, lanes.zeros(4, SPAN), ratio, sums)

    split_if_large(sum_up, sums.shape[1], wrapped.size)
    weight, sine, slope, power = local_mean(sums, *_WIDE)
    slope = np.maximum(slope, _F(_LEAST_SLOPE) * weight) + _F(1e-20)
    grains = _WIDE_PX / grain_area(noise.grain)
    means = np.array([sine / slope, power / slope * (_F(PIXELS / grains) / slope)])
    step, caution = max(round(noise.grain / 1.5), 1), _F(_SPIKES if noise.spiky else 1)
    spacings = step, step, 3 * step  # the near mean is the second, and the wide one the third
    if restore and noise.spiky:  # a burst of spikes would pass for signal, and come back
        ratio.fill(1)

    def finish(first: int, last: int) -> None:
        spare = recent_rows(spacings, columns), lanes.empty(2, sums.shape[2] + 2 * WIDTH)
        given = images[0], images[1], images[2], left, ratio, means, np.array(spacings)
        _finish(*given, caution, restore, first, last, *spare, phase, sigma)

    split_if_large(finish, rows, wrapped.size)
    return Denoised(phase, sigma)


@inner_loop
def _sum_up(
    wrapped: Float,
    denoised: Float,
    variance: Float,
    first: int,
    last: int,
    lines: Float,
    ratio: Float,
    sums: Float,
) -> None:
    """Fill `ratio` with the removed power over the noise's, and sum those rows of cells.

    The sums are of the weights, and the weighted sine of what was removed, its slope and square.
    """
    rows, columns = wrapped.shape
    for row in range(first, last):
        for left in range(0, columns, SPAN):
            for y in range(CELL * row, min(CELL * (row + 1), rows)):
                for x in range(left, min(left + SPAN, columns), WIDTH):
                    removed = wrap_scalar(read(wrapped, (y, x), np.nan) - read(denoised, (y, x), 0))
                    weight, present = 1 / read(variance, (y, x), 1), removed == removed
                    power = removed * removed * weight
                    write(ratio, (y, x), where(power == power, min(power, _LARGEST), 1))
                    angle, weight = where(present, removed, 0), where(present, weight, 0)
                    sine, square = weight * soft_sine(angle), angle * angle * (1 / (PI * PI))
                    add(lines, 0, x, weight)
                    add(lines, 1, x, sine)
                    add(lines, 2, x, weight * (1 - square) * (1 - 5 * square))
                    add(lines, 3, x, sine * sine)
            for kind in range(len(sums)):
                write(sums, (kind, row, left // CELL), add_up(lines, kind))


@inner_loop
def _finish(
    wrapped: Float,
    denoised: Float,
    variance: Float,
    left: Float,
    ratio: Float,
    means: Float,
    spacings: np.ndarray,
    caution: np.float32,
    restore: bool,
    first: int,
    last: int,
    recent: Float,
    lines: Float,
    phase: Float,
    sigma: Float,
) -> None:
    reach = spacings[0] + spacings[1] + spacings[2]
    for y in range(first - 2 * reach, last):
        advance_means(ratio, spacings, y + reach, first - reach, recent)
        if y < first:
            continue
        blend(means, y, lines)
        kept = y % recent.shape[1]
        for x in range(0, wrapped.shape[1], WIDTH):
            near, mean = load(recent, (1, kept, x)), stretch(lines, 0, x)
            share = _signal_share(near, load(recent, (2, kept, x)), caution)
            smooth, noise = read(denoised, (y, x), 0), read(variance, (y, x), 0)
            error = read(left, (y, x), 0)
            if restore:
                removed = wrap_scalar(read(wrapped, (y, x), 0) - smooth)
                write(phase, (y, x), wrap_scalar(smooth + mean + share * (removed - mean)))
                error = (1 - share) * max(error, stretch(lines, 1, x)) + share * noise
            else:
                error += share * near * noise + mean * mean
            write(sigma, (y, x), np.sqrt(min(error, RANDOM)) + 0 * smooth)


@inline
def _signal_share(near: Lanes, wide: Lanes, caution: np.float32) -> Lanes:
    """Return the part of the removed power that is surely signal."""
    over = max((near - 1) / (_NEAR_CHANCE - 1), (wide - 1) / (_WIDE_CHANCE - 1))
    return max(1 - 1 / near, 0) * min(max(over / caution - 1, 0), 1)
