"""Find the A-scans of a B-scan that a saturated detector or a wavering source has spoilt.

Such a streak runs through the air at every depth, which neither a shadow nor a row of beads does.
A saturated detector adds power, which hardly shows where the sample is bright.
"""

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.preprocess.oct.air import Survey, added_db, quantile
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.running import running_mean, running_median

_BESIDE = 41  # A-scans, of which under half may be streaks
_PROVES, _SHOWS = 5.5, 3.2  # standard errors: of a streak, and of the A-scans next to one
_LEAST_DB = 0.3
_NEIGHBOURS = 3  # good A-scans on each side, that say what should be there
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
    suspect = _suspects(level, per_db, survey)
    columns, good = np.flatnonzero(suspect), np.flatnonzero(~suspect)
    if not columns.size:
        return columns, np.zeros((len(level), 0), np.float32)
    near = np.searchsorted(good, columns)[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS)
    near = good[near.clip(0, good.size - 1)]
    own, beside, spread = np.empty((3, len(level), columns.size), np.float32)
    _gather(level, columns, near, _F(1 / per_db), own, beside, spread)
    dark = running_mean(beside, 9) < survey.floor + _DARK_DB
    # Rows are counted in the air alone, which is cut into stretches from the top down.
    place = (dark.cumsum(0) - 0.5) * _STRETCHES / np.maximum(dark.sum(0), 1)
    heights = _by_stretch(excess := own - beside, dark, place)
    height = heights.mean(0)
    shares = heights / np.where(height, height, np.inf)
    uneven = np.zeros(level.shape[1] + 2)
    even = _is_even(own, beside, spread, dark, grain) & ~_is_periodic((excess - height) * dark)
    # The faint flank of a row of beads can pass for even.
    uneven[columns + 1] = np.abs(height) * ~even
    flank = np.maximum(uneven[columns], uneven[columns + 2]) > np.abs(height)
    found = (dark.sum(0) >= _FEWEST) & even & ~flank
    found &= np.minimum(shares[0], np.sort(shares, 0)[1]) > _WEAKEST
    streak = _between(heights, place)
    found &= ~_starts_late(columns, excess, streak, dark)
    under = running_mean(beside, 3) - _F(survey.floor)
    bright = under > _DARK_DB + height
    flickers = (height < 0) | ((bright.sum(0) >= _FEWEST) & (_mean(excess, bright) > 0.6 * height))
    added = np.where(
        flickers, height, added_db(streak.clip(0), np.where(dark & (under < _DARK_DB), 0, under))
    )
    return columns[found], (added[:, found] * per_db).astype(np.float32)


def _suspects(level: Float, per_db: float, survey: Survey) -> Mask:
    """Return the A-scans whose dark parts differ from their neighbours'."""
    sums, counts = np.zeros(level.shape[1], np.float32), survey.dark.sum(0)
    _sum_dark(level, survey.dark, survey.db.min(1) * _F(per_db), sums)
    counts = counts.repeat(np.diff(np.arange(counts.size + 1) * sums.size // counts.size))
    if counts.max() < _FEWEST:
        return np.zeros(sums.size, bool)
    profile = sums / np.maximum(counts, 1) / per_db
    offsets = np.where(counts >= _FEWEST, profile - running_median(profile, _BESIDE), 0)
    sizes = np.abs(offsets) * np.sqrt(counts)
    sizes /= 1.48 * quantile(sizes[counts >= _FEWEST], 0.5) + 1e-9
    proven = (sizes > _PROVES) & (np.abs(offsets) > _LEAST_DB)
    return np.asarray(proven | ((sizes > _SHOWS) & (np.convolve(proven, [1, 1, 1], "same") > 0)))


def _mean(values: Float, chosen: Mask) -> Float:
    return np.asarray((values * chosen).sum(0) / np.maximum(chosen.sum(0), 1), np.float32)


def _by_stretch(excess: Float, dark: Mask, place: np.ndarray) -> Float:
    """Return each A-scan's mean in each stretch of the air, as (stretches, A-scans)."""
    count = excess.shape[1]
    keys = (place.astype(np.intp) * count + np.arange(count))[dark]
    sums, counts = (np.bincount(keys, w, _STRETCHES * count) for w in (excess[dark], None))
    return np.asarray(sums / np.maximum(counts, 1), np.float32).reshape(_STRETCHES, count)


def _between(heights: Float, place: np.ndarray) -> Float:
    """Interpolate between the middles of the stretches."""
    at = (place - 0.5).clip(0, _STRETCHES - 1.001).astype(np.float32)
    upper, lower = (np.take_along_axis(heights, at.astype(np.intp) + n, 0) for n in (0, 1))
    return np.asarray(upper + (at - np.floor(at)) * (lower - upper))


def _starts_late(columns: np.ndarray, excess: Float, streak: Float, dark: Mask) -> Mask:
    """Return whether each A-scan has plain air above what raises it, as a wall has.

    For each row at which it may start, the odds are taken that the rows above hold nothing, against
    that they hold a streak. Neighbours are judged together.
    """
    begins = np.diff(columns, prepend=-2) > 1
    lacks, whole = (
        np.add.reduceat(dark * streak * part, np.flatnonzero(begins), 1)
        for part in (streak - excess, streak)
    )
    noise = _RIPPLE * np.square(running_mean(lacks, _RIPPLE)).sum(0) / (whole.sum(0) + 1e-9)
    odds = (lacks - whole / 2).cumsum(0).max(0) / (noise + 1e-9)
    return np.asarray(odds > _LATE)[begins.cumsum() - 1]


def _is_even(own: Float, beside: Float, spread: Float, dark: Mask, grain: float) -> Mask:
    """Return whether each A-scan's darker half differs from its neighbours', as its brighter does.

    A row of beads raises the brighter half, and leaves the darker nearly as it is. Either half's
    mean lies one mean deviation from that of the whole.
    """
    mean, usual = _mean(own, dark), _mean(spread, dark)
    lift, wider = mean - _mean(beside, dark), _mean(np.abs(own - mean), dark) - usual
    error = 1.7 * usual * np.sqrt(grain / np.maximum(dark.sum(0), 1))
    low, high = np.sign(lift) * (lift - wider), np.abs(lift + wider)
    return np.asarray(low - _SHOWS * error > _EVEN * high)


def _is_periodic(ripple: Float) -> Mask:
    """Return whether each A-scan rises and falls at one pitch, as beads do that nearly merge."""
    power = np.square(np.abs(fft.rfft(ripple, 2 * len(ripple), axis=0)))
    return np.asarray(2 * power[2 * _STRETCHES :].max(0, initial=0) > _ONE_PITCH * power.sum(0))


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
    count = near.shape[1]
    for y in range(len(level)):
        row = level[y]
        for k in range(columns.size):
            total = apart = _F(0)
            for j in range(count):
                total += row[near[k, j]]
            for j in range(count):
                apart += abs(row[near[k, j]] - total / count)
            own[y, k], beside[y, k] = gain * row[columns[k]], gain * total / count
            spread[y, k] = gain * apart / np.sqrt(_F(count * (count - 1)))


@inner_loop
def _sum_dark(level: Float, dark: Mask, floors: Float, sums: Float) -> None:
    columns, blocks = level.shape[1], dark.shape[1]
    for y in range(len(level)):
        for block in range(blocks):
            if dark[y, block]:
                first, last = block * columns // blocks, (block + 1) * columns // blocks
                part, target = level[y, first:last], sums[first:]
                for x in range(part.size):
                    target[x] += part[x] - floors[y]
