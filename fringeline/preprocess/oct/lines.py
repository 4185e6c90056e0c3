"""Give back the lines that a denoiser removed: thin layers, and the sharpness of edges.

Speckle averages to nothing along any line, so the mean of what was removed along one is the
sample's. Straight lines are searched for, with sums of one length made from two of half that
length, and must stand out far since there are so many. The edges that the denoised scan shows need
no search and less proof, and are followed round their bends. Each line is measured on what is still
missing, so nothing comes back twice.
"""

import numpy as np

from fringeline.common.arrays import Float, Index
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.oct.speckle import ramp, variance_of_mean

# A line of level n is 2**n columns long. The three levels are the one whose sums show the speckle's
# strength, the first whose sums are free enough of speckle's dark spikes, and the last.
Levels = tuple[int, int, int]
_LAYERS: Levels = 3, 5, 7
_NEAR = 20  # rows on each side, over which the speckle's strength is taken
_RISE = 80  # rows over a line's length, at most, and no more than one in each column
SIDE = 0.4  # the weight of the rows above and beneath a line
_REACH = 3  # rows on each side of a line that may come back with it
_MOST = 1024  # lines in each strip
# In standard deviations: chance reaches the first now and then, and the second hardly ever.
_STRAIGHT, _TRACED = (4.9, 5.6), (3.7, 4.8)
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
    _follow_edges(noisy, denoised, spreads, _F(noise))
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
        _search(noisy, denoised, cuts[first : last + 1], spreads[first:last], levels)

    split_if_large(work, count, noisy.size)
    return spreads


@kernel
def _search(
    noisy: Float, denoised: Float, cuts: np.ndarray, spreads: Float, levels: Levels
) -> None:
    (gauge, searched, last), rows = levels, len(noisy)
    longest = 1 << last
    sums = np.empty((2, 2 * longest, rows + 2 * _RISE), np.float32)
    sums[:, :, :_RISE] = sums[:, :, rows + _RISE :] = 0
    found, best = np.empty((_MOST, 5), np.float32), np.zeros(rows + 2, np.float32)
    path, means = np.empty(longest, np.int32), np.empty(2 * _REACH + 1, np.float32)
    lacks = np.empty(longest, np.float32)
    for k in range(cuts.size - 1):
        left, width, count = cuts[k], cuts[k + 1] - cuts[k], 0
        _pairs(noisy, denoised, left, width, sums[1], sums[0])
        for level in range(2, last + 1):
            out = sums[1 - level % 2]
            for block in range(longest >> level):
                _join(sums[level % 2], out, level, block, best[1:-1])
                if level >= searched:
                    count = _note(out, level, block, width, best, spreads[k], found, count)
            if level == gauge:
                _gauge(out, level, width, best[1:-1], spreads[k])
        for at in np.argsort(-found[:count, 0], kind="mergesort"):
            first, length, top, rise = found[at, 1], found[at, 2], found[at, 3], found[at, 4]
            line = path[: min(int(length), width - int(first))]
            for x in range(line.size):
                line[x] = int(np.floor(top + _F(0.5) + rise * x / (length - 1)))
            spread = spreads[k, min(max(line[line.size // 2], 0), rows - 1)]
            size = _measure(noisy, denoised, left + int(first), line, False, means) / spread
            # The sums of halves only come near a straight line, and may have fitted it better.
            size = max(size, min(found[at, 0], size + _F(0.5)))
            if size > _STRAIGHT[0]:
                start, end = _carrier(noisy, denoised, left + int(first), line, spread, lacks)
                part, column = line[start:end], left + int(first) + start
                _measure(noisy, denoised, column, part, False, means)
                _paint(denoised, column, part, False, means, ramp(size, _STRAIGHT))


@inner_loop
def _pairs(noisy: Float, denoised: Float, left: int, width: int, spare: Float, out: Float) -> None:
    """Fill each row of `out` with what two columns lack, summed over three rows as well."""
    rows = len(noisy)
    for y in range(rows):
        a, b = noisy[y, left:], denoised[y, left:]
        for k in range(width // 2):
            spare[k, _RISE + y] = a[2 * k] + a[2 * k + 1] - b[2 * k] - b[2 * k + 1]
    for k in range(len(out) // 4):
        above, here, below = spare[k, _RISE - 1 :], spare[k, _RISE:], spare[k, _RISE + 1 :]
        target, within = out[k, _RISE:], k < width // 2
        for y in range(rows):
            target[y] = here[y] + _F(SIDE) * (above[y] + below[y]) if within else _F(0)


@inner_loop
def _rises(level: int) -> int:
    return 0 if level == 1 else min((1 << level) - 1, _RISE)


@inner_loop
def _join(halves: Float, out: Float, level: int, block: int, best: Float) -> None:
    """Sum a block's lines by their rise and their first row, and keep each row's largest size."""
    most, most_half = _rises(level), _rises(level - 1)
    for y in range(best.size):
        best[y] = 0
    for rise in range(-most, most + 1):
        half = int(rise / 2)
        at = 2 * block * (2 * most_half + 1) + most_half + max(min(half, most_half), -most_half)
        a, b = halves[at, _RISE:], halves[at + 2 * most_half + 1, _RISE + rise - half :]
        target = out[block * (2 * most + 1) + most + rise, _RISE:]
        for y in range(best.size):
            total = a[y] + b[y]
            target[y] = total
            best[y] = abs(total) if abs(total) > best[y] else best[y]


@inner_loop
def _gauge(sums: Float, level: int, width: int, sizes: Float, spread: Float) -> None:
    """Raise each row's `spread` to what the short sums near it show."""
    most, blocks, rows = _rises(level), width >> level, spread.size
    for y in range(rows):
        sizes[y] = 0
    for block in range(blocks):
        flat = sums[block * (2 * most + 1) + most, _RISE:]
        for y in range(rows):
            sizes[y] += abs(flat[y])
    gain = _F(1.3 / np.sqrt(1 << level) / max(blocks, 1))  # 1.25 for a normal law
    total = 0.0
    for y in range(-_NEAR, rows):
        total += sizes[y + _NEAR] if y + _NEAR < rows else 0
        total -= sizes[y - _NEAR - 1] if y > _NEAR else 0
        if y >= 0:
            near = min(y + _NEAR + 1, rows) - max(y - _NEAR, 0)
            spread[y] = max(spread[y], gain * _F(total) / _F(near))


@inner_loop
def _note(
    sums: Float,
    level: int,
    block: int,
    width: int,
    best: Float,
    spread: Float,
    found: Float,
    count: int,
) -> int:
    """Add a block's lines that stand out to `found`, and return its new count."""
    length, most = 1 << level, _rises(level)
    root = _F(np.sqrt(max(min(length, width - block * length), 0)))
    for y in range(spread.size if root**2 > length / 2 else 0):
        peak = best[y + 1]
        if peak > _F(_STRAIGHT[0]) * root * spread[y] and best[y] < peak >= best[y + 2]:
            rise, first = -most, block * (2 * most + 1) + most
            while rise < most and abs(sums[first + rise, _RISE + y]) < peak:
                rise += 1
            line = found[min(count, _MOST - 1)]
            line[0], line[1], line[2] = peak / (root * spread[y]), block * length, length
            line[3], line[4], count = y, rise, min(count + 1, _MOST)
    return count


@kernel
def _follow_edges(noisy: Float, denoised: Float, spreads: Float, noise: np.float32) -> None:
    """Each stretch overlaps the next by half, and fades towards its ends."""
    rows, columns = noisy.shape
    path, means = np.empty(2 * _TRACE + 1, np.int32), np.empty(2 * _REACH + 1, np.float32)
    guide, steps = denoised.copy(), np.zeros(rows, np.float32)
    for middle in range(min(_TRACE // 2, columns // 2), columns, _TRACE):
        first, last = max(middle - _TRACE, 0), min(middle + _TRACE + 1, columns)
        for y in range(1, rows - 1):
            steps[y] = abs(guide[y + 1, middle] - guide[y - 1, middle]) / (2 * noise)
        for y in range(1, rows - 1):
            if steps[y] > _FAINT and steps[y - 1] < steps[y] >= steps[y + 1]:
                line = path[: last - first]
                step = _trace(guide, first, middle, y, line) / (2 * noise)
                spread = spreads[middle * len(spreads) // columns, y]
                size = _measure(noisy, denoised, first, line, True, means) / spread
                strong = _F(1) - _F(1) / (_F(1) + (step / _F(_STRONG)) ** 4)
                shown = max(strong, ramp(size + _PER_STEP * step, _TRACED))
                near = guide[max(y - 2 * _REACH, 0) : y + 2 * _REACH + 1, middle]
                wanted = max(ramp(size, _LACKING), ramp(float(np.ptp(near) / noise), _TALL))
                _paint(denoised, first, line, True, means, shown * wanted)


@inner_loop
def _trace(guide: Float, first: int, middle: int, row: int, path: Index) -> np.float32:
    """Fill `path` with the rows of the edge through a pixel, and return its usual height.

    It is taken as a mean of roots, which the rim of one bead or pore cannot carry alone.
    """
    sign = _F(1) if guide[row + 1, middle] > guide[row - 1, middle] else _F(-1)
    path[middle - first], total = row, _F(0)
    for way, end in ((1, first + path.size), (-1, first - 1)):
        y = row
        for x in range(middle + way, end, way):
            steepest, at = _F(-1e30), y
            for near in range(max(y - 1, 1), min(y + 2, len(guide) - 1)):
                step = sign * (guide[near + 1, x] - guide[near - 1, x])
                steepest, at = (step, near) if step > steepest else (steepest, at)
            path[x - first] = y = at
            total += np.sqrt(max(steepest, _F(0)))
    _straighten(path)
    return (total / _F(max(path.size - 1, 1))) ** 2


@inner_loop
def _straighten(path: Index) -> None:
    """Make a straight line of a path that only wavers about one, as on a broad edge."""
    middle, mean, slope, moment = _F(path.size - 1) / 2, _F(0), _F(0), _F(1e-6)
    for x in range(path.size):
        mean += _F(path[x]) / path.size
        slope, moment = slope + (path[x] - path[0]) * (x - middle), moment + (x - middle) ** 2
    squares = _F(0)
    for x in range(path.size):
        squares += (path[x] - mean - slope / moment * (x - middle)) ** 2
    for x in range(path.size if squares < _WAVERS**2 * path.size else 0):
        path[x] = int(np.floor(mean + slope / moment * (x - middle) + _F(0.5)))


@inner_loop
def _fade(x: int, length: int, fading: bool) -> np.float32:
    return _F(1) - _F(fading) * _F(abs(2 * x + 1 - length)) / _F(length)


@inner_loop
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
        for j in range(max(-top, 0), min(means.size, len(noisy) - top)):
            means[j] += weight * (noisy[top + j, first + x] - denoised[top + j, first + x])
    largest = _F(0)
    for j in range(_REACH - fading, _REACH + fading + 1):  # an edge lacks something on its sides
        beside = _F(SIDE) * (means[j - 1] + means[j + 1])
        largest = max(largest, abs(means[j] + beside), fading * abs(means[j] - beside))
    for j in range(means.size):
        means[j] *= min(_F(_REACH + 0.3 - abs(j - _REACH)) / _F(1.3), _F(1)) / weights
    return largest / np.sqrt(squares)


@inner_loop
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
        excess += (lacks[x] - mean) ** 2 / _F(count)
    uneven = excess > max(_UNEVEN * np.sqrt(2 / count), mean * mean / 2)
    return start, start if uneven else end


@inner_loop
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


@inner_loop
def _mean(values: Float) -> np.float32:
    total = _F(0)
    for x in range(values.size):
        total += values[x]
    return total / _F(values.size)


@inner_loop
def _paint(
    denoised: Float, first: int, path: Index, fading: bool, means: Float, share: np.float32
) -> None:
    for x in range(path.size if share > 0.02 else 0):
        top, weight = path[x] - _REACH, share * _fade(x, path.size, fading)
        for j in range(max(-top, 0), min(means.size, len(denoised) - top)):
            denoised[top + j, first + x] += weight * means[j]
