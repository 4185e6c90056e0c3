"""Give small, bright scatterers their height back, which any wider mean takes from them.

Each bin's brightest pixel is a candidate. It is judged in a cross of five, and by itself.
"""

from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float, Shape
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import (
    LANE,
    WIDTH,
    Lanes,
    evens,
    load,
    odds,
    read,
    total,
    where,
    write,
)
from fringeline.preprocess.oct.bars import CELL
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.grid import Grid
from fringeline.preprocess.oct.speckle import (
    blackness,
    correlation,
    depth_when_clipped,
    ramp,
    settled_skew,
)

_DOWN, _ACROSS = 4, 3  # bins from a point to the ground round it
_CHANCE = 4.8  # standard deviations that noise of a normal law reaches among so many points
_PER_SKEW = 2.0, 3.5  # by which that moves for each unit of negative and of positive skewness
_CERTAIN = 1.15  # times as far out
_CERTAIN_ALONE = 1.0, 1.05  # the same for one pixel, whose law falls off faster
_BRIGHTEST = 0.25  # of a cross's height, by which its brightest pixel is higher if they are unlike
_AROUND = 1.2  # grains from a reflector, where its own light has gone
_WIDE = (
    0.57,
    0.68,
)  # of its height, that a ring round a point reaches if it is more than one reflector
_OWN = 0.6, 1.3  # speckles over the ground, between which a pixel becomes the point's own
_ROUGH = 1.15  # times the stated speckle, that the measured one may be by chance
_LEAST = 0.35  # speckles that a point needs over a ground that is all black
# In bins: the height that chance reaches, the speckle, black, and how far under it the noise lies.
_Bar = tuple[np.float32, np.float32, np.float32, np.float32]
_CROSS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_RING = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])
_F = np.float32


def find_points(
    level: Float, form: ScanForm, grid: Grid, denoised: Float, centre: float, rougher: Float
) -> Float:
    """Find the places that stand further over the ground on all sides than speckle ever does.

    Parameters
    ----------
    level : (depth, A-scans) float32 array
        The scan's level.
    form, grid
        The scan's.
    denoised, centre
        The denoised bins, and the centre that `Grid.shrink` gave.
    rougher
        What `give_back_lines` gave.

    Returns
    -------
    (n, 6) float32 array
        Each point's row and A-scan, how certain its cross is from 0 to 1, the ground's level, the
        share of the usual height that it needed, and how certain it is to be a lone reflector.
    """
    level, (cross, ring, chance, alone, least) = np.ascontiguousarray(level), _laws(form, grid)
    black = _F(-np.inf if form.black_level is None else (form.black_level - centre) / grid.unit)
    speckle = _F(form.speckle / grid.unit)
    bar = _F(chance / grid.unit), speckle, black, speckle * _F(depth_when_clipped(form.black_share))
    bins = denoised[: grid.shape[0]]
    points = np.empty((bins.size // 8 + bins.shape[1], 6), np.float32)
    heights, scale = np.full(bins.shape[1], -np.inf, np.float32), (_F(centre), _F(1 / grid.unit))
    points = points[: _candidates(level, bins, grid.bins, scale, bar, least, heights, points)]
    strips = points[:, 1].astype(int) * len(rougher) // denoised.shape[1]
    points[:, 4] *= np.maximum(rougher[strips, points[:, 0].astype(int)] / _ROUGH, 1)
    points[:, 3::2] = points[:, 3::2] * grid.unit + centre
    _judge(level, points, cross, ring, *grid.bins, _F(chance), _F(alone))
    return np.asarray(points[points[:, 2] + points[:, 5] > 0])


def give_back_points(
    level: Float, denoised: Float, points: Float, form: ScanForm, grid: Grid
) -> None:
    """Give each point's bright pixels their level back, in a denoised scan and in place.

    A bead of several grains has speckle, so they get their mean. A lone reflector has nothing to
    average, and its pixels stay as they were measured.
    """
    speckle, (down, across) = _F(form.speckle), map(round, form.grain_px)
    level = np.ascontiguousarray(level)
    _give_back(level, denoised, points, *grid.arms, speckle, False)
    _give_back(level, denoised, points, down, across, speckle, True)


def clear_lone(cells: Float, points: Float, grid: Grid) -> None:
    """Take the lone reflectors out of the `removed_cells`, since a column of them is no bar."""
    if cells.size and (lone := points[points[:, 5] > 0, :2]).size:
        rows, columns = (lone.astype(int)[:, None] // grid.bins + _RING).T
        at = np.ravel_multi_index((columns, rows // CELL), cells.shape, "clip")
        cells.reshape(-1)[at] = 0


@lru_cache(16)
def _laws(form: ScanForm, grid: Grid) -> tuple[np.ndarray, np.ndarray, float, float, np.float32]:
    """Return the offsets of a cross and a ring, and what a cross and a pixel reach by chance.

    Last comes the share of a cross's height that its brightest pixel has at least.
    """
    cross = _CROSS * grid.arms
    apart = cross[:, None] - cross
    alike = correlation(form.grain_px[0], apart[..., 0]) * correlation(
        form.grain_px[1], apart[..., 1]
    )
    chance, alone = (_chance(form, share) for share in (float(alike.mean()) ** 0.5, 1))
    ring = _RING * [max(round(_AROUND * grain), 2) for grain in form.grain_px]
    least = _F(min(1 + _BRIGHTEST * (1 - alike.mean()), alone / chance))
    return cross, ring, chance, alone, least


def _chance(form: ScanForm, share: float) -> float:
    """Return the height that a mean of pixels reaches by chance, with this share of the speckle."""
    skew = settled_skew(form.skew)
    return form.speckle * share * (_CHANCE + _PER_SKEW[skew > 0] * skew * share)


@inline
def _needed(ground: Lanes, bar: _Bar) -> Lanes:
    """Return the height that a point needs. Ground that is nearly black really lies deeper."""
    chance, speckle, black, depth = bar
    return max(chance - depth * blackness((ground - black) / speckle), _F(_LEAST) * speckle)


@inner_loop
def _candidates(
    level: Float,
    denoised: Float,
    bins: Shape,
    scale: tuple[np.float32, np.float32],
    bar: _Bar,
    least: np.float32,
    heights: Float,
    found: Float,
) -> int:
    """Fill `found` with the bins whose peaks stand over the ground, and count them."""
    (rows, columns), count = denoised.shape, 0
    for y in range(rows):
        row = y * bins[0] + bins[0] // 2
        if count + columns > len(found) or row >= len(level):
            break
        _peaks(level[row], bins[1], scale[0], scale[1], heights)
        above, below = max(y - _DOWN, 0), min(y + _DOWN, rows - 1)
        for a in range(0, columns - 2 * _ACROSS, WIDTH):
            x, b = a + _ACROSS, a + 2 * _ACROSS
            beside = read(denoised, (y, a), 0) + read(denoised, (y, b), np.nan)
            height = read(heights, x, 0)
            high = where(height - beside / 2 > least * _needed(beside / 2, bar), 1, 0)
            if not total(high):
                continue
            # A layer or an edge goes on in one direction at least.
            for step in range(-_ACROSS, _ACROSS + 1, _ACROSS):
                ends = read(denoised, (above, x + step), 0) + read(denoised, (below, x - step), 0)
                beside = max(beside, ends)
            needed = _needed(beside / 2, bar)
            high = where(height - beside / 2 > least * needed, high, 0)
            for lane in range(WIDTH if total(high) else 0):
                own = load(LANE, 0) == lane
                if total(where(own, high, 0)):
                    found[count, 0], found[count, 1] = y, x + lane
                    found[count, 3] = total(where(own, beside / 2, 0))
                    found[count, 4] = total(where(own, needed, 0)) / bar[0]
                    found[count, 5] = _highest_round(denoised, y, x + lane)
                    count += 1
    return count


@inline
def _peaks(row: Float, across: int, centre: np.float32, gain: np.float32, heights: Float) -> None:
    """Fill `heights` with each bin's brightest pixel in a row, in the bins' unit."""
    whole = heights[: row.size // across]
    for x in range(0, whole.size, WIDTH if across <= 2 else 1):
        if across == 1:
            write(whole, x, (read(row, x, 0) - centre) * gain)
        elif across == 2:
            a, b = read(row, 2 * x, 0), read(row, 2 * x + WIDTH, 0)
            write(whole, x, (max(evens(a, b), odds(a, b)) - centre) * gain)
        else:
            peak = row[across * x]
            for k in range(1, across):
                peak = max(peak, row[across * x + k])
            whole[x] = (peak - centre) * gain


@inline
def _highest_round(denoised: Float, y: int, x: int) -> np.float32:
    """Return the highest ground round a bin. A bright grain of a thin, bent layer has some."""
    top, bottom, highest = max(y - _DOWN, 0), min(y + _DOWN, len(denoised) - 1), _F(-1e30)
    for row in range(top, bottom + 1):
        highest = max(highest, max(denoised[row, x - _ACROSS], denoised[row, x + _ACROSS]))
    for column in range(x - _ACROSS, x + _ACROSS):
        highest = max(highest, max(denoised[top, column], denoised[bottom, column]))
    return highest


@inner_loop
def _judge(
    level: Float,
    points: Float,
    cross: np.ndarray,
    ring: np.ndarray,
    down: int,
    across: int,
    chance: np.float32,
    alone: np.float32,
) -> None:
    """Move each candidate from its bin to that bin's brightest cross, and say how certain it is."""
    for k in range(len(points)):
        point = points[k]
        y, left = int(point[0]) * down + down // 2, int(point[1]) * across
        highest, peak, at = _F(-1e30), _F(-1e30), left
        for x in range(left, left + across):
            height = _mean_and_most(level, y, x, cross)[0] - point[3]
            if height > highest:
                highest, point[0], point[1] = height, y, x
            if level[y, x] - point[3] > peak:
                peak, at = level[y, x] - point[3], x
        point[2] = ramp(highest / (chance * point[4]), (1.0, _CERTAIN))
        point[5] = ramp(
            (peak + point[3] - point[5]) / (alone - chance + chance * point[4]), _CERTAIN_ALONE
        )
        point[5] *= _F(1) - ramp((_mean_and_most(level, y, at, ring)[1] - point[3]) / peak, _WIDE)


@inline
def _mean_and_most(
    level: Float, y: int, x: int, offsets: np.ndarray
) -> tuple[np.float32, np.float32]:
    sums, most = _F(0), _F(-1e30)
    for k in range(len(offsets)):
        row = min(max(y + offsets[k, 0], 0), len(level) - 1)
        value = level[row, min(max(x + offsets[k, 1], 0), level.shape[1] - 1)]
        sums, most = sums + value, max(most, value)
    return sums / _F(len(offsets)), most


@inner_loop
def _give_back(
    level: Float,
    denoised: Float,
    points: Float,
    down: int,
    across: int,
    usual: np.float32,
    lone: bool,
) -> None:
    for k in range(len(points)):
        point = points[k]
        speckle = usual * point[4]
        row, column, sure, ground = int(point[0]), int(point[1]), point[5 if lone else 2], point[3]
        if not sure:
            continue
        top, bottom = max(row - down, 0), min(row + down + 1, level.shape[0])
        left, right = max(column - across, 0), min(column + across + 1, level.shape[1])
        sums, weights = _F(0), _F(1e-9)
        for y in range(top, bottom):
            for x in range(left, right):
                own = ramp((level[y, x] - ground) / speckle, _OWN)
                sums, weights = sums + own * (level[y, x] - ground), weights + own
        for y in range(top, bottom):
            for x in range(left, right):
                # As much of a pixel's own value stays as speckle cannot explain.
                apart = level[y, x] - ground - sums / weights
                wanted = level[y, x] - (0 if lone else min(max(apart, -speckle), speckle))
                share = sure * ramp((level[y, x] - ground) / speckle, _OWN)
                mixed = denoised[y, x] + share * (wanted - denoised[y, x])
                denoised[y, x] = wanted if share == 1 else mixed
