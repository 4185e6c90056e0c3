"""Give small, dark spots their depth back, which a denoiser takes for speckle's dark spikes.

Those spikes are deep in dB but narrow, so the mean power of a few grains is never far under that of
the ground. It follows a gamma law, against which a disc is held.
"""

from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import WIDTH, every, read, total, where, write
from fringeline.preprocess.oct.bars import CELL
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.grid import Grid
from fringeline.preprocess.oct.speckle import (
    SKEW,
    SPECKLE_DB,
    correlation,
    ramp,
    settled_skew,
    variance_of_mean,
)

_RADII = 2.3, 3.2, 4.2  # samples, which are pixels unless the grain is coarse
_SHIFT = 2  # samples, by which a disc may lie beside its candidate
_REACH = int(_RADII[-1]) + _SHIFT
_GROUND = 8  # samples from a pore to the ground round it
_RIM = 2.5  # samples beyond a disc, over which a pore fades out
_CANDIDATE = 2.8  # standard deviations that were removed from 2 cells by 3 bins
_DARK = 3.6  # and that it must lie under the ground, with what the denoiser kept of it
_AT_RIM = 2  # grains that lie partly within a disc; all of them must be dark too
_ODDS = 11.5, 13.5  # their log: chance reaches the first about once in a frame, the second never
_NORMAL = 0.2  # of one look's skewness, at which the gamma law is as good as a normal one
_NEPERS = SPECKLE_DB * np.log(10) / 10  # of power, in one speckle
_F = np.float32


def give_back_pores(
    level: Float,
    denoised: Float,
    cells: Float,
    form: ScanForm,
    grid: Grid,
    rougher: tuple[Float, Float],
) -> None:
    """Darken a denoised scan, in place, where a spot has less light than speckle ever has.

    Parameters
    ----------
    level, denoised : (depth, A-scans) float32 arrays
        The scan's level before and after denoising.
    cells
        What `removed_cells` gave.
    form, grid
        The scan's.
    rougher
        What `give_back_lines` and `give_back_bars` gave.
    """
    down = variance_of_mean(grid.grain[0], (1 / CELL,) * 2 * CELL)
    spread = grid.noise * (down * variance_of_mean(grid.grain[1], (1, 1, 1))) ** 0.5
    found = np.empty((cells.size // 32, 4), np.float32)
    sums = np.zeros((3, cells.shape[1]), np.float32)
    found = found[: _candidates(cells, rougher[0], _F(-_CANDIDATE * spread), sums, found)]
    # A grain that is coarser than stated shows only in the sums along it.
    row, column = found[:, :2].T.astype(int)
    strips = row * len(rougher[1]) // (CELL * cells.shape[1] + 1)
    found[:, 2] = np.maximum(found[:, 2], rougher[1][strips, column])
    found[:, 3] *= grid.unit / 6
    found[:, :2] = found[:, :2] * grid.bins + (0, grid.bins[1] // 2)
    grain = form.grain_px[0] / grid.arms[0], form.grain_px[1] / grid.arms[1]
    # Averaging takes speckle's skew away, and as much of its size in nepers.
    share = max(settled_skew(form.skew) / SKEW, _NORMAL)
    offsets, counts, grains = _discs(*grain)
    # A normal law's tail is long, so it forgives less of an error in the grain.
    grains = (grains / _F(share**2) + _F(_AT_RIM)) * _F(share**0.5)
    # On a scale of its own the denoised level is that of the mean, which lies over the mean level.
    lift = np.euler_gamma / _NEPERS * share * form.speckle * (form.zero is None)
    gain = _F(share * _NEPERS / form.speckle)
    level, power = np.ascontiguousarray(level), np.empty((2 * _REACH + 1,) * 2, np.float32)
    _judge(level, denoised, found, grid.arms, gain, _F(lift), offsets, counts, grains, power)


@lru_cache(16)
def _discs(down: float, across: float) -> tuple[np.ndarray, np.ndarray, Float]:
    """Return the samples from the middle outwards, and each disc's number of them and of grains."""
    offsets = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1).T - _REACH
    offsets = offsets[np.argsort(np.hypot(*offsets.T), kind="stable")]
    counts = np.searchsorted(np.hypot(*offsets.T), _RADII)
    apart = offsets[:, None] - offsets
    alike = correlation(down, apart[..., 0]) * correlation(across, apart[..., 1])
    return (
        offsets,
        counts,
        np.array([1 / alike[:n, :n].mean() for n in counts], np.float32),
    )


@inner_loop
def _candidates(cells: Float, rougher: Float, limit: np.float32, sums: Float, found: Float) -> int:
    """Fill `found` with the darkest windows of 2 cells by 3 bins, and count them.

    Each has its row, its bin, the roughness there, and by how much its sum is short of `_DARK`.
    """
    count, length = 0, cells.shape[1] - 1
    for x in range(len(cells) - 2):
        before, here, after = sums[(x + 1) % 3], sums[(x + 2) % 3], sums[x % 3]
        for k in range(0, length, WIDTH):
            window = every(0)
            for column in range(x, x + 3):
                window += read(cells, (column, k), 0) + read(cells, (column, k + 1), 0)
            write(after[:length], k, window)
        rough = rougher[x * len(rougher) // len(cells)]
        for first in range(1, length, WIDTH):
            any_low = total(where(read(here, first, 0) < limit, 1, 0))
            for k in range(first, min(first + WIDTH, length) if any_low else 0):
                own = rough[(k + 1) * CELL]
                lowest = min(before[k], here[k - 1]) > here[k] <= min(after[k], here[k + 1])
                if lowest and here[k] < min(limit, limit * own) and count < len(found):
                    found[count, 0], found[count, 1], found[count, 2] = (k + 1) * CELL, x, own
                    found[count, 3] = here[k] - limit * own * _F(_DARK / _CANDIDATE)
                    count += 1
    return count


@inner_loop
def _judge(
    level: Float,
    denoised: Float,
    found: Float,
    arms: tuple[int, int],
    gain: np.float32,
    lift: np.float32,
    offsets: np.ndarray,
    counts: np.ndarray,
    grains: Float,
    power: Float,
) -> None:
    down, across = arms
    for k in range(len(found)):
        spot = found[k]
        y, x, dy, dx = int(spot[0]), int(spot[1]), _GROUND * down, _GROUND * across
        if not (dy <= y < len(level) - dy and dx <= x < level.shape[1] - dx):
            continue
        # A dark layer, a shadow or an edge goes on in one direction at least.
        ground = _F(np.inf)
        for turn in range(-_GROUND, _GROUND + 2):
            a, b = (turn * down, dx) if turn <= _GROUND else (dy, 0)
            ground = min(ground, (denoised[y + a, x + b] + denoised[y - a, x - b]) / _F(2) + lift)
        if ground - lift - denoised[y, x] < spot[3]:
            continue
        for i in range(len(power)):
            for j in range(len(power)):
                value = level[y + (i - _REACH) * down, x + (j - _REACH) * across]
                power[i, j] = np.exp(min(gain * (value - ground), _F(10)))
        odds, i, j, radius = _darkest(power, offsets, counts, grains)
        odds /= spot[2] * spot[2]
        if odds > _ODDS[0]:
            _deepen(level, denoised, y + i * down, x + j * across, arms, radius, ramp(odds, _ODDS))


@inline
def _darkest(
    power: Float, offsets: np.ndarray, counts: np.ndarray, grains: Float
) -> tuple[float, int, int, float]:
    """Return the log of the odds against speckle, the shift and the radius of the best disc."""
    best = 0.0, 0, 0, 0.0
    for i in range(-_SHIFT, _SHIFT + 1):
        for j in range(-_SHIFT, _SHIFT + 1):
            sums, first = _F(0), 0
            for disc in range(len(_RADII)):
                for k in range(first, counts[disc]):
                    sums += power[_REACH + i + offsets[k, 0], _REACH + j + offsets[k, 1]]
                first = counts[disc]
                mean = sums / first + 1e-9
                lack = 1 - mean
                if lack < 0 or grains[disc] * lack * lack < 1:  # nor is a larger disc dark
                    break
                odds = grains[disc] * (mean - 1 - np.log(mean))
                if odds > best[0]:
                    best = odds, i, j, _RADII[disc]
    return best


@inline
def _deepen(
    level: Float,
    denoised: Float,
    row: int,
    column: int,
    arms: tuple[int, int],
    radius: float,
    sure: np.float32,
) -> None:
    """Fit a disc with a soft rim to what is still missing, and add it."""
    down, across = int((radius + _RIM) * arms[0]), int((radius + _RIM) * arms[1])
    sums = squares = 0.0
    for painting in (False, True):
        for y in range(max(row - down, 0), min(row + down + 1, len(level))):
            for x in range(max(column - across, 0), min(column + across + 1, level.shape[1])):
                away = np.hypot((y - row) / arms[0], (x - column) / arms[1])
                weight = min(max((radius + _RIM - away) / (_RIM + 1), 0.0), 1.0)
                weight *= weight
                if painting:
                    denoised[y, x] += sure * weight * min(sums / squares, 0.0)
                else:
                    sums += weight * (level[y, x] - denoised[y, x])
                    squares += weight * weight
