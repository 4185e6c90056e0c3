"""Search what a denoiser removed for straight lines, of every slope and of several lengths.

A line of level n is 2**n columns long, and its sum is made from those of its two halves. The sums
lie in a heap: row i has rows 2i and 2i + 1 as its halves, and runs down the scan's rows. Slopes are
taken one at a time, so that the heap stays in the cache.
"""

import numpy as np

from fringeline.common import lanes
from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import (
    LANE,
    WIDTH,
    evens,
    every,
    load,
    odds,
    read,
    store,
    total,
    transpose,
    where,
    write,
)

# The level whose sums show the speckle's strength, the first whose sums are free enough of
# speckle's dark spikes, and the last.
Levels = tuple[int, int, int]
SIDE = 0.4  # the weight of the rows above and beneath a line
# In standard deviations: chance reaches the first now and then, and the second hardly ever.
STRAIGHT = 4.9, 5.6
_NEAR = 20  # rows on each side, over which the speckle's strength is taken
_RISE = 80  # rows over a line's length, at most, and no more than one in each column
_PAD = 3 * WIDTH  # zeros at each end of the sums, which is over half of that
_MOST = 1024  # lines in each strip
_F = np.float32


def find_lines(
    noisy: Float, denoised: Float, cuts: np.ndarray, spreads: Float, levels: Levels
) -> tuple[Float, np.ndarray]:
    """Find the lines that stand out from the speckle in each strip of columns.

    Parameters
    ----------
    noisy, denoised : (rows, columns) float32 arrays
        The scan before and after denoising.
    cuts : (strips + 1,) integer array
        The strips' edges. None is wider than the longest line.
    spreads : (strips, rows) float32 array
        The standard deviation of one column's part in a sum. It is raised to what is measured.
    levels : (int, int, int)
        See `Levels`.

    Returns
    -------
    lines : (strips, n, 5) float32 array
        Each one's size in standard deviations, first column in its strip, length, row and rise.
    counts : (strips,) integer array
        How many of them each strip has.
    """
    height, searched = -(-len(noisy) // WIDTH) * WIDTH + 2 * _PAD, 2 << levels[2] - levels[1]
    sums, peaks = lanes.zeros(1 << levels[2], height), lanes.zeros(2, searched, height)
    lines, counts = np.empty((len(spreads), _MOST, 5), np.float32), np.empty(len(spreads), np.int64)
    spare = lanes.empty(1, WIDTH, WIDTH)
    _search(noisy, denoised, cuts, spreads, levels, sums, peaks, spare, lines, counts)
    return lines, counts


@inner_loop
def _search(
    noisy: Float,
    denoised: Float,
    cuts: np.ndarray,
    spreads: Float,
    levels: Levels,
    sums: Float,
    peaks: Float,
    spare: Float,
    lines: Float,
    counts: np.ndarray,
) -> None:
    (gauge, searched, last), rows = levels, len(noisy)
    for k in range(counts.size):
        width = cuts[k + 1] - cuts[k]
        _pairs(noisy, denoised, cuts[k], width, spare, sums)
        _gauge(sums, gauge, width, spreads[k])
        for at in range(1, peaks.shape[1]):
            for y in range(_PAD, _PAD + rows, WIDTH):
                store(peaks, (0, at, y), every(0))
        for steepest in range(1 - len(sums), len(sums)):
            for level in range(2, last + 1):
                blocks = 1 << last - level
                rise = _towards_zero(steepest, last - level)
                is_new = rise != _towards_zero(steepest - 1, last - level)
                if is_new and abs(rise) <= _RISE:
                    _join(sums, peaks, blocks, rise, rows)
        counts[k] = 0
        for level in range(searched, last + 1):
            for block in range(1 << last - level):
                at = (1 << last - level) + block
                found = lines[k, counts[k] :]
                counts[k] += _note(peaks, at, block << level, 1 << level, width, spreads[k], found)


@inline
def _towards_zero(rise: int, halvings: int) -> int:
    """Return the rise of a line's halves, or of their halves and so on."""
    return rise >> halvings if rise > 0 else -(-rise >> halvings)


@inline
def _pairs(noisy: Float, denoised: Float, left: int, width: int, spare: Float, sums: Float) -> None:
    """Fill the heap's last half with what two columns lack, summed over three rows as well."""
    rows, lane = len(noisy), load(LANE, 0)
    for top in range(0, rows, WIDTH):
        for pair in range(0, len(sums) // 2, WIDTH):
            x, above, here = left + 2 * pair, every(0), every(0)
            for y in range(top - 1, top + WIDTH + 1):
                below = every(0)
                if 0 <= y < rows:
                    a = read(noisy, (y, x), 0) - read(denoised, (y, x), 0)
                    b = read(noisy, (y, x + WIDTH), 0) - read(denoised, (y, x + WIDTH), 0)
                    below = where(lane < width // 2 - pair, evens(a, b) + odds(a, b), 0)
                if y > top:
                    three = here + SIDE * (above + below) if y <= rows else every(0)
                    store(spare, (0, y - top - 1, 0), three)
                above, here = here, below
            transpose(spare, 0, sums, (len(sums) // 2 + pair, _PAD + top), sums.shape[1])


@inline
def _join(sums: Float, peaks: Float, blocks: int, rise: int, rows: int) -> None:
    """Sum a level's lines of one rise. Keep each row's largest size so far, and its rise."""
    rest = rise - _towards_zero(rise, 1)
    for at in range(blocks, 2 * blocks):
        if at < peaks.shape[1]:
            for y in range(_PAD, _PAD + rows, WIDTH):
                both = load(sums, (2 * at, y)) + load(sums, (2 * at + 1, y + rest))
                best = load(peaks, (0, at, y))
                store(sums, (at, y), both)
                store(peaks, (0, at, y), max(best, abs(both)))
                store(peaks, (1, at, y), where(abs(both) > best, rise, load(peaks, (1, at, y))))
            store(peaks, (0, at, _PAD + rows), every(0))
        else:
            for y in range(_PAD, _PAD + rows, WIDTH):
                store(sums, (at, y), load(sums, (2 * at, y)) + load(sums, (2 * at + 1, y + rest)))
        store(sums, (at, _PAD + rows), every(0))


@inline
def _gauge(sums: Float, level: int, width: int, spread: Float) -> None:
    """Raise each row's `spread` to what the short, level sums near it show, in the heap's row 0."""
    blocks, pairs, rows = width >> level, 1 << level - 1, spread.size
    for y in range(_PAD, _PAD + rows, WIDTH):
        sizes = every(0)
        for block in range(blocks):
            flat = every(0)
            for pair in range(pairs):
                flat += load(sums, (len(sums) // 2 + block * pairs + pair, y))
            sizes += abs(flat)
        store(sums, (0, y), sizes)
    gain = 1.3 / np.sqrt(1 << level) / max(blocks, 1)  # 1.25 for a normal law
    for y in range(0, rows, WIDTH):
        sizes, row = every(0), load(LANE, 0) + y
        for near in range(-_NEAR, _NEAR + 1):
            sizes += load(sums, (0, _PAD + y + near))
        count = min(row + _NEAR + 1, rows) - max(row - _NEAR, 0)
        write(spread, y, max(read(spread, y, 0), gain * sizes / count))


@inline
def _note(
    peaks: Float, at: int, first: int, length: int, width: int, spread: Float, lines: Float
) -> int:
    """Put a block's lines that stand out into `lines`, as far as they fit, and count them."""
    columns, count = min(length, width - first), 0
    root = _F(np.sqrt(columns))
    for top in range(0, spread.size if 2 * columns > length else 0, WIDTH):
        over = load(peaks, (0, at, _PAD + top)) > STRAIGHT[0] * root * read(spread, top, np.inf)
        for y in range(top, min(top + WIDTH, spread.size) if total(where(over, 1, 0)) else 0):
            before, peak = peaks[0, at, _PAD + y - 1], peaks[0, at, _PAD + y]
            size, highest = peak / (root * spread[y]), before < peak >= peaks[0, at, _PAD + y + 1]
            if size > STRAIGHT[0] and highest and count < len(lines):
                lines[count, 0], lines[count, 1], lines[count, 2] = size, first, length
                lines[count, 3], lines[count, 4] = y, peaks[1, at, _PAD + y]
                count += 1
    return count
