"""Hold what a denoiser removed from a B-scan against the speckle that was there.

Speckle has a known power, averages to nothing along any line and over the frame, and has no bright
points. Whatever breaks one of these rules is the sample's, and is given back.
"""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.oct.bars import give_back_bars, removed_cells
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.grid import LARGEST, Grid
from fringeline.preprocess.oct.lines import give_back_lines
from fringeline.preprocess.oct.points import clear_lone, find_points, give_back_points
from fringeline.preprocess.oct.pores import give_back_pores
from fringeline.preprocess.oct.speckle import blackness

_POWER_CHANCE = 2.0  # times the speckle's variance, that its mean over 5 x 5 bins may reach
_BRIGHTEST = 3.2  # the log of a pixel over its mean, beyond which it is a bead and no speckle
_DOT = 0.35  # speckles: half of a bump so high is kept, on a floor that is all black
_STEPS = 8  # in the table of lifts, for each unit
_PRIOR = 50  # pixels' worth of the frame's own ratio, in that of each band of levels
_F = np.float32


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
    if not -LARGEST < noisy.min() <= noisy.max() < LARGEST:  # the network has not seen how far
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
    for i in range(denoised.size):
        detail = denoised[i] - wide[i]
        doubt = _F(_DOT) * speckle * blackness((wide[i] - black) / speckle)
        denoised[i] -= detail * doubt * doubt / (detail * detail + doubt * doubt + _F(1e-20))


def keep_brightness(
    level: Float, form: ScanForm, grid: Grid, noisy: Float, denoised: Float, centre: float
) -> Float:
    """Return the denoised level on the pixels, with the mean that the scan has on its own scale."""
    before, after = (bins[: grid.shape[0], : grid.shape[1]] for bins in (noisy, denoised))
    if form.zero is None:
        lost = before.sum(1).sum(dtype=float) - after.sum(1).sum(dtype=float)
        return grid.expand(denoised, centre + grid.unit * lost / before.size)
    # The mean of the logarithm lies under the logarithm of the mean, the more so with more speckle.
    rows = np.arange(0, len(level), max(len(level) // 256, 1))
    smooth = after[rows // grid.bins[0]]
    pixels = level[rows, :: grid.bins[1]]  # one in each bin
    ratio = np.exp(np.minimum(pixels - (smooth * _F(grid.unit) + _F(centre)), _F(_BRIGHTEST)))
    lowest, bands = denoised.min(), (smooth - smooth.min()).astype(np.intp).ravel()
    counts, levels, total = (np.bincount(bands, w) for w in (None, smooth.ravel(), ratio.ravel()))
    lifts = np.log((total + _PRIOR * ratio.mean()) / (counts + _PRIOR))[counts > 0] / grid.unit
    steps = np.arange(lowest, denoised.max() + 1, 1 / _STEPS)
    table = np.interp(steps, levels[counts > 0] / counts[counts > 0], lifts)
    _lift(denoised.ravel(), lowest, table.astype(np.float32))
    return grid.expand(denoised, centre)


@inner_loop
def _lift(levels: Float, first: np.float32, lifts: Float) -> None:
    """Add to each level its lift, from a table that starts at the first level."""
    for i in range(levels.size):
        at = (levels[i] - first) * _F(_STEPS)
        band = int(at)
        levels[i] += lifts[band] + (at - band) * (lifts[band + 1] - lifts[band])


def as_values(level: Float, denoised: Float, form: ScanForm) -> Float:
    """Turn a denoised level into values on the scan's own scale, in place, with the scan's mean."""
    if form.zero is not None:
        top = denoised.max()  # which keeps the squares finite
        after = np.exp(denoised - top)
        lost = np.exp(np.minimum(level - top, _F(40))).sum(dtype=float) - after.sum(dtype=float)
        # It is nearly all in the brightest parts, whose peaks any mean of logarithms lowers.
        after *= denoised != level  # a pixel that stands as it was measured has lost nothing
        denoised += after * _F(np.clip(lost / (np.vdot(after, after) + 1e-30), -0.5, 0.5))
    return form.value(denoised)
