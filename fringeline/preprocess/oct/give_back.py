"""Hold what a denoiser removed from a B-scan against the speckle that was there.

Speckle has a known power, averages to nothing along any line and over the frame, and has no bright
points. Whatever breaks one of these rules is the sample's, and is given back.
"""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lane_math import exp
from fringeline.common.lanes import WIDTH, every, read, total, where, write
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.oct.bars import give_back_bars, removed_cells
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.grid import LARGEST, Grid
from fringeline.preprocess.oct.levels import flat, largest_size
from fringeline.preprocess.oct.lines import give_back_lines
from fringeline.preprocess.oct.points import clear_lone, find_points, give_back_points
from fringeline.preprocess.oct.pores import give_back_pores
from fringeline.preprocess.oct.speckle import blackness

_POWER_CHANCE = 2.0  # times the speckle's variance, that its mean over 5 x 5 bins may reach
_BRIGHTEST = 3.2  # the log of a pixel over its mean, beyond which it is a bead and no speckle
_DOT = 0.35  # speckles: half of a bump so high is kept, on a floor that is all black
_STEPS = 8  # in the table of lifts, for each unit
_PRIOR = 50  # pixels' worth of the frame's own ratio, in that of each band of levels
_SUMMED = 1024  # pixels at a time in float32
_FURTHEST = 40  # nepers over the denoised scan's top, up to which a pixel's sum stays finite
_F, _U = np.float32, np.uint64


def give_back(
    level: Float, form: ScanForm, grid: Grid, noisy: Float, denoised: Float, centre: float
) -> Float:
    """Return a denoised scan's level on the frame's pixels, with what the network mistook.

    Parameters
    ----------
    level : (depth, A-scans) float32 array
        The scan's level before denoising.
    form, grid
        The scan's.
    noisy, denoised, centre
        What `Grid.shrink` gave, and the network's answer to it, which is changed.
    """
    if form.black_level is not None:
        black, speckle = (form.black_level - centre) / grid.unit, form.speckle / grid.unit
        _calm_floor(denoised.ravel(), local_mean(denoised, 3, 8).ravel(), _F(black), _F(speckle))
    if form.averaged:  # fully developed speckle has dark spikes that would pass for too much power
        _give_back_power(noisy, denoised, grid.noise)
    rougher = give_back_lines(noisy, denoised, grid.noise, grid.grain)
    points = find_points(level, form, grid, denoised, centre, rougher)
    cells = removed_cells(noisy, denoised)
    clear_lone(cells, points, grid)
    rougher_down = give_back_bars(cells, denoised, grid.noise, grid.grain)
    out = keep_brightness(level, form, grid, noisy, denoised, centre)
    give_back_pores(level, out, cells, form, grid, (rougher, rougher_down))
    give_back_points(level, out, points, form, grid)
    if not largest_size(noisy) < LARGEST:  # the network has not seen how far
        np.copyto(out, level, where=np.abs(level - _F(centre)) > LARGEST * grid.unit)
    return out


def _give_back_power(noisy: Float, denoised: Float, noise: float) -> None:
    """Where more was removed than the speckle accounts for, give that share back."""
    removed = noisy - denoised
    power = local_mean(removed * removed, 1, 1) + _F(1e-20)
    # A floor whose mean was subtracted has more noise than the sample has speckle.
    levels, powers = (image[::7, ::7].ravel() for image in (denoised, power))
    floor = float(np.quantile(levels, 0.2))
    empty = max(float(np.median(powers[levels <= floor])), noise**2)
    expected = np.where(denoised < floor + 0.5 * empty**0.5, _F(empty), _F(noise**2))
    denoised += removed * np.maximum(1 - _F(_POWER_CHANCE) * expected / power, _F(0))


@inner_loop
def _calm_floor(denoised: Float, wide: Float, black: np.float32, speckle: np.float32) -> None:
    """Where few grains stand over black, each leaves a faint dot. Such dots go to the wide mean."""
    for at in range(0, denoised.size, WIDTH):
        value, mean = read(denoised, at, 0), read(wide, at, 0)
        detail, doubt = value - mean, _DOT * speckle * blackness((mean - black) / speckle)
        share = doubt * doubt / (detail * detail + doubt * doubt + 1e-20)
        write(denoised, at, value - share * detail)


def keep_brightness(
    level: Float, form: ScanForm, grid: Grid, noisy: Float, denoised: Float, centre: float
) -> Float:
    """Return the denoised level on the pixels, with the mean that the scan has on its own scale."""
    rows, columns = grid.shape
    if form.zero is None:
        lost = _removed(noisy, denoised, rows, columns) / (rows * columns)
        return grid.expand(denoised, centre + grid.unit * lost)
    # The mean of the logarithm lies under the logarithm of the mean, the more so with more speckle.
    step = max(len(level) // 256, 1)
    smooth = denoised[np.arange(0, len(level), step) // grid.bins[0], :columns]
    lowest, highest = denoised.min(), denoised.max()
    sums, line = np.zeros((int(highest - lowest) + 2, 3)), np.empty(columns, np.float32)
    scale = _F(grid.unit), _F(centre), smooth.min()
    _sum_bands(np.ascontiguousarray(level), step, smooth, grid.bins[1], scale, line, sums)
    counts, levels, ratios = sums[sums[:, 0] > 0].T
    usual = ratios.sum() / counts.sum()
    lifts = np.log((ratios + _PRIOR * usual) / (counts + _PRIOR)) / grid.unit
    table = np.interp(np.arange(lowest, highest + 1, 1 / _STEPS), levels / counts, lifts)
    _lift(denoised.ravel(), lowest, table.astype(np.float32))
    return grid.expand(denoised, centre)


@inner_loop
def _removed(noisy: Float, denoised: Float, rows: int, columns: int) -> float:
    """Return the sum of what was removed from the first rows and columns."""
    removed = 0.0
    for y in range(rows):
        before, after, sums = noisy[y, :columns], denoised[y, :columns], every(0)
        for x in range(0, columns, WIDTH):
            sums += read(before, x, 0) - read(after, x, 0)
        removed += total(sums)
    return removed


@inner_loop
def _sum_bands(
    level: Float,
    step: int,
    smooth: Float,
    across: int,
    scale: tuple[np.float32, np.float32, np.float32],
    line: Float,
    sums: np.ndarray,
) -> None:
    """For each band of denoised levels, sum 1, that level, and one pixel's value over its own.

    `smooth` has the bins of each `step`-th row, and `scale` their unit, centre and lowest.
    """
    unit, centre, lowest = scale
    for y in range(len(smooth)):
        pixels, bins = level[y * step], smooth[y]
        for x in range(line.size):
            line[x] = pixels[_U(x * across)]
        for x in range(0, line.size, WIDTH):
            over = read(line, x, 0) - (read(bins, x, 0) * unit + centre)
            write(line, x, exp(min(over, _BRIGHTEST)))
        for x in range(line.size):
            band = _U(bins[x] - lowest)
            sums[band, 0] += 1
            sums[band, 1] += bins[x]
            sums[band, 2] += line[x]


@inner_loop
def _lift(levels: Float, first: np.float32, lifts: Float) -> None:
    """Add to each level its lift, from a table that starts at the first level."""
    for i in range(levels.size):
        at = (levels[i] - first) * _F(_STEPS)
        band = np.uint32(at)
        levels[i] += lifts[band] + (at - _F(band)) * (lifts[band + _U(1)] - lifts[band])


def as_values(level: Float, denoised: Float, form: ScanForm) -> Float:
    """Turn a denoised level into values on the scan's own scale, in place, with the scan's mean."""
    if form.zero is not None:
        _as_values(flat(level), denoised.reshape(-1), denoised.max(), _F(form.zero))
    return denoised


@inner_loop
def _as_values(level: Float, denoised: Float, top: np.float32, zero: np.float32) -> None:
    """What was lost is nearly all in the brightest parts, whose peaks any mean of logs lowers.

    Heights are taken over the `top` one, which keeps their squares finite.
    """
    lost = squares = 0.0
    for first in range(0, level.size, _SUMMED):
        more = weights = every(0)
        for at in range(first, min(first + _SUMMED, level.size), WIDTH):
            before, after = read(level, at, 0), read(denoised, at, 0)
            height = exp(after - top)
            # A pixel that stands as it was measured has lost nothing.
            more += where(before == after, 0, exp(min(before - top, _FURTHEST)) - height)
            weights += where(before == after, 0, height * height)
        lost, squares = lost + total(more), squares + total(weights)
    gain = min(max(lost / (squares + 1e-30), -0.5), 0.5)
    for at in range(0, level.size, WIDTH):
        before, after = read(level, at, 0), read(denoised, at, 0)
        after += where(before == after, 0, gain * exp(after - top))
        write(denoised, at, exp(after) + zero)
