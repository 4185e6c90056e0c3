"""Find the A-scans of a B-scan that a saturated detector or a wavering source has spoilt.

Such a streak runs through the air at every depth, which neither a shadow nor a row of beads does.
A saturated detector adds power, which hardly shows where the sample is bright.
"""

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import LANE, WIDTH, every, load, read, where, write
from fringeline.preprocess.oct.air import Survey, added_db
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.running import column_sums, quantile, running_mean, running_median

_BESIDE = 41  # A-scans, of which under half may be streaks
_PROVES, _SHOWS = 5.5, 3.2  # standard errors: of a streak, and of the A-scans next to one
_LEAST_DB = 0.3
_NEIGHBOURS = 3  # good A-scans on each side, that say what should be there
_SIDES = np.arange(-_NEIGHBOURS, _NEIGHBOURS)
_DARK_DB = 5  # over the floor, under which they show no sample
_FEWEST = 32  # rows, of the air or of the sample, that say anything
_STRETCHES = 6  # of the air from top to bottom, each with its own share of a streak
_WEAKEST = 0.25  # of the mean, that the top one and all but one other must have
_EVEN = 0.3  # of what it adds to an A-scan's brighter half, that a streak adds to the darker
_ONE_PITCH = 0.25  # of the power down an A-scan; coarse speckle has half as much in one wave
_LATE = 5.0  # the log of the odds, from which an A-scan's top is plain air and not a streak
_RIPPLE = 9  # rows, over which speckle and a streak's own fringes are averaged to measure them
_F = np.float32


def find_streaks(level: Float, form: ScanForm, survey: Survey) -> tuple[np.ndarray, Float]:
    """Find vertical streaks, and what they add.

    Parameters
    ----------
    level : (depth, A-scans) float32 array
        The scan's level.
    form, survey
        The scan's.

    Returns
    -------
    columns : (n,) integer array
        The A-scans that have one.
    added : (depth, n) float32 array
        What it adds to each pixel's level.
    """
    per_db, grain = form.level_per_db, form.grain_px[0]
    level = np.ascontiguousarray(level)
    suspect = _suspects(level, per_db, survey)
    if not (columns := suspect.nonzero()[0]).size:
        return columns, np.zeros((len(level), 0), np.float32)
    good = np.flatnonzero(~suspect)
    near = good.take(good.searchsorted(columns)[:, None] + _SIDES, mode="clip")
    own, beside, spread, streak = np.empty((4, len(level), columns.size), np.float32)
    _gather(level, columns, near.astype(np.uint32), _F(1 / per_db), own, beside, spread)
    dark = (running_mean(beside, 9) < survey.floor + _DARK_DB).astype(np.float32)
    counts, heights = column_sums(dark), np.empty((_STRETCHES, columns.size), np.float32)
    _by_stretch(excess := own - beside, dark, counts, heights, streak)
    height = heights.mean(0)
    shares = heights / np.where(height, height, np.inf)
    uneven = np.zeros(level.shape[1] + 2)
    even = _is_even(own, beside, spread, dark, grain)
    even[even] = ~_is_periodic(((excess - height) * dark).T[even])
    # The faint flank of a row of beads can pass for even.
    uneven[columns + 1] = np.abs(height) * ~even
    flank = np.maximum(uneven[columns], uneven[columns + 2]) > np.abs(height)
    found = (counts >= _FEWEST) & even & ~flank
    found &= np.minimum(shares[0], np.sort(shares, 0)[1]) > _WEAKEST
    found &= ~_starts_late(columns, excess, streak, dark)
    under = running_mean(beside, 3) - _F(survey.floor)
    bright = (under > _DARK_DB + height).astype(np.float32)
    flickers = (column_sums(bright) >= _FEWEST) & (_mean(excess, bright) > 0.6 * height)
    under *= (under >= _DARK_DB) | (dark == 0)
    added = np.where(flickers | (height < 0), height, added_db(np.maximum(streak, 0), under))
    return columns[found], added.compress(found, 1) * _F(per_db)


def _suspects(level: Float, per_db: float, survey: Survey) -> Mask:
    """Return the A-scans whose dark parts differ from their neighbours'."""
    sums, blocks = np.zeros(level.shape[1], np.float32), survey.dark.shape[1]
    edges = np.arange(blocks + 1) * sums.size // blocks
    _sum_dark(level, survey.dark, survey.db.T.copy().min(0) * _F(per_db), edges, sums)
    counts = column_sums(survey.dark).repeat(edges[1:] - edges[:-1])
    if counts.max() < _FEWEST:
        return np.zeros(sums.size, bool)
    profile = sums / np.maximum(counts, 1) / per_db
    offsets = np.where(counts >= _FEWEST, profile - running_median(profile, _BESIDE), 0)
    sizes = np.abs(offsets) * np.sqrt(counts)
    sizes /= 1.48 * quantile(sizes[counts >= _FEWEST], 0.5) + 1e-9
    proven = (sizes > _PROVES) & (np.abs(offsets) > _LEAST_DB)
    if not proven.any():
        return np.asarray(proven)
    return np.asarray(proven | ((sizes > _SHOWS) & (np.convolve(proven, [1, 1, 1], "same") > 0)))


def _mean(values: Float, chosen: Float) -> Float:
    """Return each column's mean over the rows in which `chosen` is 1 and not 0."""
    return np.asarray(column_sums(values * chosen) / np.maximum(column_sums(chosen), 1))


def _starts_late(columns: np.ndarray, excess: Float, streak: Float, dark: Float) -> Mask:
    """Return whether each A-scan has plain air above what raises it, as a wall has.

    For each row at which it may start, the odds are taken that the rows above hold nothing, against
    that they hold a streak. Neighbours are judged together.
    """
    begins = np.concatenate(([True], columns[1:] - columns[:-1] > 1))
    groups, shown = begins.cumsum() - 1, dark * streak
    lacks, whole = np.zeros((2, len(dark), groups[-1] + 1), np.float32)
    _sum_groups(shown * (streak - excess), groups, lacks)
    _sum_groups(shown * streak, groups, whole)
    noise = _RIPPLE * np.square(running_mean(lacks, _RIPPLE)).sum(0) / (whole.sum(0) + 1e-9)
    odds = (lacks - whole / 2).cumsum(0).max(0) / (noise + 1e-9)
    return np.asarray(odds > _LATE)[groups]


def _is_even(own: Float, beside: Float, spread: Float, dark: Float, grain: float) -> Mask:
    """Return whether each A-scan's darker half differs from its neighbours', as its brighter does.

    A row of beads raises the brighter half, and leaves the darker nearly as it is. Either half's
    mean lies one mean deviation from that of the whole.
    """
    mean, usual = _mean(own, dark), _mean(spread, dark)
    lift, wider = mean - _mean(beside, dark), _mean(np.abs(own - mean), dark) - usual
    error = 1.7 * usual * np.sqrt(grain / np.maximum(column_sums(dark), 1))
    low, high = np.sign(lift) * (lift - wider), np.abs(lift + wider)
    return np.asarray(low - _SHOWS * error > _EVEN * high)


def _is_periodic(ripple: Float) -> Mask:
    """Return whether each row rises and falls at one pitch, as beads do that nearly merge."""
    power = np.square(np.abs(fft.rfft(ripple, 2 * ripple.shape[1])))
    return np.asarray(2 * power[:, 2 * _STRETCHES :].max(1, initial=0) > _ONE_PITCH * power.sum(1))


@inner_loop
def _gather(
    level: Float,
    columns: np.ndarray,
    near: np.ndarray,
    gain: np.float32,
    own: Float,
    beside: Float,
    spread: Float,
) -> None:
    """Take these A-scans, and their neighbours' mean and mean deviation, times a gain."""
    count = 2 * _NEIGHBOURS
    for y in range(len(level)):
        row = level[y]
        for k in range(columns.size):
            total = apart = _F(0)
            for j in range(count):
                total += row[near[k, j]]
            for j in range(count):
                apart += abs(row[near[k, j]] - total / _F(count))
            own[y, k], beside[y, k] = gain * row[columns[k]], gain * total / _F(count)
            spread[y, k] = gain * apart / np.sqrt(_F(count * (count - 1)))


@inner_loop
def _by_stretch(excess: Float, dark: Float, counts: Float, heights: Float, streak: Float) -> None:
    """Find each A-scan's mean in each stretch of the air, and interpolate between their middles.

    Rows are counted in the air alone, which is cut into stretches from the top down.
    """
    for x in range(0, counts.size, WIDTH):
        count = max(read(counts, x, 0), 1)
        for stretch in range(_STRETCHES):
            passed = sums = rows = every(0)
            for y in range(len(dark)):
                air = read(dark, (y, x), 0)
                passed += air
                beyond = (passed - 0.5) * _STRETCHES - stretch * count
                air = where(beyond < 0, 0, where(beyond < count, air, 0))
                sums, rows = sums + air * read(excess, (y, x), 0), rows + air
            write(heights, (stretch, x), sums / max(rows, 1))
        passed = every(0)
        for y in range(len(dark)):
            passed += read(dark, (y, x), 0)
            at = min(max((passed - 0.5) * _STRETCHES / count - 0.5, 0), _STRETCHES - 1.001)
            sums = every(0)
            for stretch in range(_STRETCHES):
                sums += max(1 - abs(at - stretch), 0) * read(heights, (stretch, x), 0)
            write(streak, (y, x), sums)


@inner_loop
def _sum_groups(values: Float, groups: np.ndarray, sums: Float) -> None:
    for y in range(len(values)):
        for k in range(groups.size):
            sums[y, groups[k]] += values[y, k]


@inner_loop
def _sum_dark(level: Float, dark: Mask, floors: Float, edges: np.ndarray, sums: Float) -> None:
    """Sum by how much each A-scan's dark parts exceed their row's floor."""
    lane = load(LANE, 0)
    # A band of rows is summed in the registers, and stays in the cache from block to block.
    for top in range(0, len(level), WIDTH):
        for block in range(edges.size - 1):
            for x in range(edges[block], edges[block + 1], WIDTH):
                band = every(0)
                for y in range(top, min(top + WIDTH, len(level))):
                    if dark[y, block]:
                        band += read(level, (y, x), 0) - floors[y]
                write(sums, x, read(sums, x, 0) + where(lane < edges[block + 1] - x, band, 0))
