"""Give small, bright scatterers their height back, which any wider mean takes from them.

Candidates are found among the bins, and judged on the pixels, in a cross of five.
"""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.grid import Grid
from fringeline.preprocess.oct.speckle import blackness, correlation, depth_when_clipped

_DOWN, _ACROSS = 4, 3  # bins from a point to the ground round it
_CHANCE = 4.8  # standard deviations that noise of a normal law reaches among so many points
_PER_SKEW = 2.0, 3.5  # by which that moves for each unit of negative and of positive skewness
_CERTAIN = 1.15  # times as far out
_DILUTED = 0.65  # the least share of its height that a point has in its bins
_OWN = 0.6, 1.3  # speckles over the ground, between which a pixel becomes the point's own
_ROUGH = 1.15  # times the stated speckle, that the measured one may be by chance
_LEAST = 0.35  # speckles that a point needs over a ground that is all black
# In bins: the height that chance reaches, the speckle, black, and how far under it the noise lies.
_Bar = tuple[np.float32, np.float32, np.float32, np.float32]
_CROSS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_F = np.float32


def find_points(
    level: Float,
    form: ScanForm,
    grid: Grid,
    noisy: Float,
    denoised: Float,
    centre: float,
    rougher: Float,
) -> Float:
    """Find the places that stand further over the ground on all sides than speckle ever does.

    Parameters
    ----------
    level : (depth, A-scans) float32 array
        The scan's level.
    form, grid
        The scan's.
    noisy, denoised, centre
        What `Grid.shrink` gave, and the denoised bins.
    rougher
        What `give_back_lines` gave.

    Returns
    -------
    (n, 5) float32 array
        Each point's row and A-scan, how certain it is from 0 to 1, the ground's level, and the
        share of the usual height that it needed.
    """
    cross = _CROSS * _arms(grid)
    apart = cross[:, None] - cross
    alike = correlation(form.grain_px[0], apart[..., 0]) * correlation(
        form.grain_px[1], apart[..., 1]
    )
    share = float(alike.mean()) ** 0.5
    chance = form.speckle * share * (_CHANCE + _PER_SKEW[form.skew > 0] * form.skew * share)
    black = _F(-np.inf if form.black_level is None else (form.black_level - centre) / grid.unit)
    speckle = _F(form.speckle / grid.unit)
    bar = _F(chance / grid.unit), speckle, black, speckle * _F(depth_when_clipped(form.black_share))
    points = _candidates(noisy, denoised, bar)
    strips = points[:, 1].astype(int) * len(rougher) // noisy.shape[1]
    points[:, 4] *= np.maximum(rougher[strips, points[:, 0].astype(int)] / _ROUGH, 1)
    points[:, 3] = points[:, 3] * grid.unit + centre
    _judge(level, points, cross, *grid.bins, _F(chance))
    return np.asarray(points[points[:, 2] > 0])


def give_back_points(
    level: Float, denoised: Float, points: Float, form: ScanForm, grid: Grid
) -> None:
    """Give each point's bright pixels their mean level, in a denoised scan and in place."""
    _give_back(level, denoised, points, *_arms(grid), _F(form.speckle))


def _arms(grid: Grid) -> tuple[int, int]:
    return grid.bins[0], (grid.bins[1] + 1) // 2


@inner_loop
def _needed(ground: np.float32, bar: _Bar) -> np.float32:
    """Return the height that a point needs. Ground that is nearly black really lies deeper."""
    chance, speckle, black, depth = bar
    return max(chance - depth * blackness((ground - black) / speckle), _F(_LEAST) * speckle)


@kernel
def _candidates(noisy: Float, denoised: Float, bar: _Bar) -> Float:
    rows, columns = noisy.shape
    found, count = np.empty((noisy.size // 8 + columns, 5), np.float32), 0
    heights, high = np.empty(columns, np.float32), np.empty(columns, np.bool_)
    for y in range(rows):
        if count + columns <= len(found):
            _mark(noisy, denoised, y, bar, heights, high)
            count = _note(denoised, y, bar, heights, high, found, count)
    return found[:count]


@inner_loop
def _mark(
    noisy: Float, denoised: Float, y: int, bar: _Bar, heights: Float, high: np.ndarray
) -> None:
    """Fill `heights` with a row's means over three rows, and mark those over the ground beside."""
    above, here, below = noisy[max(y - 1, 0)], noisy[y], noisy[min(y + 1, len(noisy) - 1)]
    for x in range(heights.size):
        heights[x] = _F(0.5) * here[x] + _F(0.25) * (above[x] + below[x])
    left, middle, right = denoised[y], heights[_ACROSS:], denoised[y, 2 * _ACROSS :]
    for x in range(heights.size - 2 * _ACROSS):
        ground = _F(0.5) * (left[x] + right[x])
        high[x] = middle[x] - ground > _F(_DILUTED) * _needed(ground, bar)


@inner_loop
def _note(
    denoised: Float,
    y: int,
    bar: _Bar,
    heights: Float,
    high: np.ndarray,
    found: Float,
    count: int,
) -> int:
    above, here = denoised[max(y - _DOWN, 0)], denoised[y]
    below = denoised[min(y + _DOWN, len(denoised) - 1)]
    for a in range(heights.size - 2 * _ACROSS):
        if high[a]:
            # A layer or an edge goes on in one direction at least.
            x, b = a + _ACROSS, a + 2 * _ACROSS
            ground = max(here[a] + here[b], above[x] + below[x])
            ground = _F(0.5) * max(ground, above[a] + below[b], above[b] + below[a])
            if heights[x] - ground > _F(_DILUTED) * _needed(ground, bar):
                found[count, 0], found[count, 1], found[count, 3] = y, x, ground
                found[count, 4] = _needed(ground, bar) / bar[0]
                count += 1
    return count


@inner_loop
def _judge(
    level: Float, points: Float, cross: np.ndarray, down: int, across: int, chance: np.float32
) -> None:
    """Move each candidate from its bin to that bin's brightest cross, and say how certain it is."""
    rows, columns = level.shape
    for point in points:
        y, left, highest = int(point[0]) * down + down // 2, int(point[1]) * across, _F(-1e30)
        for x in range(left, min(left + across, columns) if y < rows else left):
            total = _F(0)
            for k in range(len(cross)):
                row, column = (
                    min(max(y + cross[k, 0], 0), rows - 1),
                    min(x + cross[k, 1], columns - 1),
                )
                total += level[row, column] - point[3]
            if total > highest:
                highest, point[0], point[1] = total, y, x
        over = highest / (len(cross) * chance * point[4]) - _F(1)
        point[2] = min(max(over / _F(_CERTAIN - 1), _F(0)), _F(1))


@inner_loop
def _give_back(
    level: Float, denoised: Float, points: Float, down: int, across: int, usual: np.float32
) -> None:
    for point in points:
        speckle = usual * point[4]
        row, column, sure, ground = int(point[0]), int(point[1]), point[2], point[3]
        top, bottom = max(row - down, 0), min(row + down + 1, level.shape[0])
        left, right = max(column - across, 0), min(column + across + 1, level.shape[1])
        total, weights = _F(0), _F(1e-9)
        for y in range(top, bottom):
            for x in range(left, right):
                own = _own(level[y, x] - ground, speckle)
                total, weights = total + own * (level[y, x] - ground), weights + own
        for y in range(top, bottom):
            for x in range(left, right):
                # As much of a pixel's own value stays as speckle cannot explain.
                apart = level[y, x] - ground - total / weights
                wanted = level[y, x] - min(max(apart, -speckle), speckle)
                share = sure * _own(level[y, x] - ground, speckle)
                denoised[y, x] += share * (wanted - denoised[y, x])


@inner_loop
def _own(height: np.float32, speckle: np.float32) -> np.float32:
    return min(max((height / speckle - _F(_OWN[0])) / _F(_OWN[1] - _OWN[0]), _F(0)), _F(1))
