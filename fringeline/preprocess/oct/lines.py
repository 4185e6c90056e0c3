"""Give back the lines that a denoiser removed: thin layers, and the sharpness of edges.

Speckle averages to nothing along any line, so the mean of what was removed along one is the
sample's. Straight lines are searched for, and must stand out far since there are so many. The edges
that the denoised scan shows need no search and less proof, and are followed round their bends. Each
line is measured on what is still missing, so nothing comes back twice.
"""

import numpy as np

from fringeline.common.arrays import Float, Index
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.oct.line_search import SIDE, STRAIGHT, Levels, find_lines
from fringeline.preprocess.oct.speckle import ramp, variance_of_mean

_LAYERS: Levels = 3, 5, 7
_REACH = 3  # rows on each side of a line that may come back with it
_TRACED = 3.7, 4.8  # standard deviations, as `STRAIGHT`
_ENDS = 0.5  # the log of the odds, from which a line is taken to end before its block does
_TRIMS = 3  # each finds the ends anew, from the mean between the last
_UNEVEN = 2.0  # standard errors of the variance along a line, beyond which it is not speckle's
_LACKING = 1.5, 3.5  # an edge that lacks less would gain little but speckle
_TALL = 2.0, 3.0  # speckles; a surface's slope is worth that speckle
_TRACE = 20  # columns on each side, along which an edge is followed
_FAINT, _STRONG = 0.12, 0.4  # steps in speckles a row: one that is followed, and one that is sure
_PER_STEP = 7  # standard deviations of proof that an edge's own step stands for
_WAVERS = 0.8  # rows RMS
_F = np.float32
_U = np.uint64  # such an index is not checked for being negative


def give_back_lines(
    noisy: Float, denoised: Float, noise: float, grain: tuple[float, float]
) -> Float:
    """Add to a denoised scan, in place, the lines that it lacks.

    Parameters
    ----------
    noisy, denoised : (rows, columns) float32 arrays
        The scan before and after denoising, in one unit.
    noise : float
        The speckle's standard deviation, in that unit.
    grain : (float, float)
        Its axial and lateral grain, in rows and columns.

    Returns
    -------
    (strips, rows) float32 array
        For equal strips of columns, how many times stronger than stated the speckle was found.
    """
    least = noise * line_spread(*grain)
    spreads = give_back_straight(noisy, denoised, least, _LAYERS)
    middles = np.arange(min(_TRACE // 2, noisy.shape[1] // 2), noisy.shape[1], _TRACE)
    guide, columns = denoised.copy(), denoised.take(middles, 1).T.copy()
    path, means = np.empty(2 * _TRACE + 1, np.int32), np.empty(2 * _REACH + 1, np.float32)
    _follow_edges(noisy, denoised, guide, middles, columns, spreads, _F(noise), path, means)
    return np.asarray(spreads / _F(least))


def line_spread(across: float, along: float) -> float:
    """Return the standard deviation of one step's part in a line's sum, for speckle of 1."""
    variance = variance_of_mean(along, (1,) * 16) / 16
    return float(variance * variance_of_mean(across, (SIDE, 1, SIDE))) ** 0.5


def give_back_straight(noisy: Float, denoised: Float, least: float, levels: Levels) -> Float:
    """Return each strip's spread in each row. Real tissue has more than its grain explains."""
    count = max(-(-noisy.shape[1] >> levels[2]), 1)
    cuts = np.arange(count + 1) * noisy.shape[1] // count
    spreads = np.full((count, len(noisy)), least, np.float32)

    def work(first: int, last: int) -> None:
        strips = noisy, denoised, cuts[first : last + 1], spreads[first:last]
        path, spare = np.empty(1 << levels[2], np.int32), np.empty(1 << levels[2], np.float32)
        means = np.empty(2 * _REACH + 1, np.float32)
        _give_back_found(*strips, *find_lines(*strips, levels), path, means, spare)

    split_if_large(work, count, noisy.size)
    return spreads


@inner_loop
def _give_back_found(
    noisy: Float,
    denoised: Float,
    cuts: np.ndarray,
    spreads: Float,
    lines: Float,
    counts: np.ndarray,
    path: Index,
    means: Float,
    lacks: Float,
) -> None:
    """Give back what `find_lines` found, from the largest line to the smallest."""
    for k in range(counts.size):
        for _ in range(counts[k]):
            at = 0
            for other in range(counts[k]):
                at = other if lines[k, other, 0] > lines[k, at, 0] else at
            found, length = lines[k, at, 0], lines[k, at, 2]
            top, rise = lines[k, at, 3], lines[k, at, 4]
            first, lines[k, at, 0] = cuts[k] + int(lines[k, at, 1]), 0
            line = path[: min(int(length), cuts[k + 1] - first)]
            for x in range(line.size):
                line[x] = int(np.floor(top + _F(0.5) + rise * x / (length - 1)))
            spread = spreads[k, min(max(int(line[line.size // 2]), 0), len(noisy) - 1)]
            size = _measure(noisy, denoised, first, line, False, means) / spread
            # The sums of halves only come near a straight line, and may have fitted it better.
            size = max(size, min(found, size + _F(0.5)))
            if size > STRAIGHT[0]:
                start, end = _carrier(noisy, denoised, first, line, spread, lacks)
                _measure(noisy, denoised, first + start, line[start:end], False, means)
                _paint(denoised, first + start, line[start:end], False, means, ramp(size, STRAIGHT))


@inner_loop
def _follow_edges(
    noisy: Float,
    denoised: Float,
    guide: Float,
    middles: np.ndarray,
    columns: Float,
    spreads: Float,
    noise: np.float32,
    path: Index,
    means: Float,
) -> None:
    """Each stretch overlaps the next by half, and fades towards its ends.

    `guide` is the denoised scan as it was, and `columns` has its A-scan at each stretch's middle.
    """
    rows, width = noisy.shape
    for k in range(middles.size):
        middle, column, here, below = middles[k], columns[k], _F(0), _F(0)
        first = max(middle - _TRACE, 0)
        line = path[: min(middle + _TRACE + 1, width) - first]
        for y in range(rows - 1):
            above, here = here, below
            below = abs(column[y + 2] - column[y]) / (2 * noise) if y + 2 < rows else _F(0)
            if (here > _FAINT) & (above < here) & (here >= below):
                step = _trace(guide, first, middle, y, line) / (2 * noise)
                spread = spreads[middle * len(spreads) // width, y]
                size = _measure(noisy, denoised, first, line, True, means) / spread
                square = step * step / _F(_STRONG**2)
                strong = _F(1) - _F(1) / (_F(1) + square * square)
                shown = max(strong, ramp(size + _F(_PER_STEP) * step, _TRACED))
                low = high = column[y]
                for near in range(max(y - 2 * _REACH, 0), min(y + 2 * _REACH + 1, rows)):
                    low, high = min(low, column[near]), max(high, column[near])
                wanted = max(ramp(size, _LACKING), ramp((high - low) / noise, _TALL))
                _paint(denoised, first, line, True, means, shown * wanted)


@inline
def _trace(guide: Float, first: int, middle: int, row: int, path: Index) -> np.float32:
    """Fill `path` with the rows of the edge through a pixel, and return its usual height.

    It is taken as a mean of roots, which the rim of one bead or pore cannot carry alone.
    """
    sign = _F(1) if guide[row + 1, middle] > guide[row - 1, middle] else _F(-1)
    path[middle - first], roots, before, after = row, _F(0), row, row
    # Both ways at once, since each step has to wait for the last.
    for apart in range(1, _TRACE + 1):
        if middle - apart >= first:
            before, root = _steepest(guide, before, middle - apart, sign)
            path[_U(middle - apart - first)], roots = before, roots + root
        if middle + apart < first + path.size:
            after, root = _steepest(guide, after, middle + apart, sign)
            path[_U(middle + apart - first)], roots = after, roots + root
    _straighten(path)
    usual = roots / _F(max(path.size - 1, 1))
    return usual * usual


@inline
def _steepest(guide: Float, y: int, x: int, sign: np.float32) -> tuple[int, np.float32]:
    """Return the row within one of `y` that has the largest step, and that step's root."""
    up, down, at = max(y - 1, 1), min(y + 1, len(guide) - 2), _U(x)
    a = sign * (guide[_U(up + 1), at] - guide[_U(up - 1), at])
    b = sign * (guide[_U(y + 1), at] - guide[_U(y - 1), at])
    c = sign * (guide[_U(down + 1), at] - guide[_U(down - 1), at])
    row, most = up + (b > a) * (y - up), max(a, b)
    return row + (c > most) * (down - row), np.sqrt(max(max(most, c), _F(0)))


@inline
def _straighten(path: Index) -> None:
    """Make a straight line of a path that only wavers about one, as on a broad edge."""
    middle, mean, slope, moment = (path.size - 1) / 2, 0.0, 0.0, 1e-6
    for x in range(path.size):
        mean, slope = mean + path[x], slope + (path[x] - path[0]) * (x - middle)
        moment += (x - middle) * (x - middle)
    mean, slope, squares = mean / path.size, slope / moment, 0.0
    for x in range(path.size):
        off = path[x] - mean - slope * (x - middle)
        squares += off * off
    for x in range(path.size if squares < _WAVERS * _WAVERS * path.size else 0):
        path[x] = int(np.floor(mean + slope * (x - middle) + 0.5))


@inline
def _fade(x: int, length: int, fading: bool) -> np.float32:
    return _F(1) - _F(fading) * _F(abs(2 * x + 1 - length)) / _F(length)


@inline
def _measure(
    noisy: Float, denoised: Float, first: int, path: Index, fading: bool, means: Float
) -> np.float32:
    """Fill `means` with what the rows about a line lack, and return its size as for one column."""
    weights = squares = _F(0)
    for j in range(means.size):
        means[j] = 0
    for x in range(path.size):
        top, weight = path[x] - _REACH, _fade(x, path.size, fading)
        weights, squares = weights + weight, squares + weight * weight
        for j in range(2 * _REACH + 1):
            y = _U(top + j)
            if y < _U(len(noisy)):
                means[j] += weight * (noisy[y, _U(first + x)] - denoised[y, _U(first + x)])
    largest = _F(0)
    for j in range(_REACH - fading, _REACH + fading + 1):  # an edge lacks something on its sides
        beside = _F(SIDE) * (means[j - 1] + means[j + 1])
        largest = max(max(largest, abs(means[j] + beside)), _F(fading) * abs(means[j] - beside))
    for j in range(means.size):
        means[j] *= min(_F(_REACH + 0.3 - abs(j - _REACH)) / _F(1.3), _F(1)) / weights
    return largest / np.sqrt(squares)


@inline
def _carrier(
    noisy: Float, denoised: Float, first: int, path: Index, spread: np.float32, lacks: Float
) -> tuple[int, int]:
    """Return the start and the end of the stretch that carries a line. A row of spots has none."""
    for x in range(path.size):
        lacks[x] = 0
        for y in range(max(path[x] - 1, 0), min(path[x] + 2, len(noisy))):
            weight = _F(1) if y == path[x] else _F(SIDE)
            lacks[x] += weight * (noisy[y, first + x] - denoised[y, first + x]) / spread
    start, end = 0, path.size
    for _ in range(_TRIMS):
        skip, count = _likeliest(lacks[start:end])
        start, end = start + skip, start + skip + count
    mean, count = _mean(lacks[start:end]), end - start
    excess = _F(-1)
    for x in range(start, end):
        excess += (lacks[x] - mean) * (lacks[x] - mean) / _F(count)
    uneven = excess > max(_UNEVEN * np.sqrt(2 / count), mean * mean / 2)
    return start, start if uneven else end


@inline
def _likeliest(lacks: Float) -> tuple[int, int]:
    """Return the start and the length of the stretch that lies nearer the mean than 0."""
    mean = _mean(lacks)
    best, run, start, found = _F(0), _F(0), 0, (0, lacks.size)
    for x in range(lacks.size):
        run += mean * (lacks[x] - mean / _F(2))  # the log of the odds
        if run <= 0:
            run, start = _F(0), x + 1
        elif run > best:
            best, found = run, (start, x + 1 - start)
    return found if best > lacks.size * mean * mean / 2 + _ENDS else (0, lacks.size)


@inline
def _mean(values: Float) -> np.float32:
    sums = _F(0)
    for x in range(values.size):
        sums += values[x]
    return sums / _F(values.size)


@inline
def _paint(
    denoised: Float, first: int, path: Index, fading: bool, means: Float, share: np.float32
) -> None:
    for x in range(path.size if share > 0.02 else 0):
        top, weight = path[x] - _REACH, share * _fade(x, path.size, fading)
        for j in range(2 * _REACH + 1):
            y = _U(top + j)
            if y < _U(len(denoised)):
                denoised[y, _U(first + x)] += weight * means[j]
