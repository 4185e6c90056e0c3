"""Split a wrapped phase into bands of detail: what WPD-Net looks at.

The phasor exp(i phase) is smoothed four times, ever more widely, by three-tap filters that are
steered along the local fringes, so dense fringes pass as well as flat phase does. A band is the
angle between one level and the next. Bands have no 2 pi seam, and do not change when a constant or
a tilt is added to the phase.
"""

from itertools import pairwise

import numpy as np

from fringeline.common import lanes
from fringeline.common.angles import atan2, cos_sin, wrap_scalar
from fringeline.common.arrays import Float, round_up
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import LANE, WIDTH, every, load, read, store, where, write
from fringeline.common.parallel import split

LAGS = (1, 2, 5, 12)  # px between the taps of each level
BANDS = len(LAGS)
CHANNELS = 2 * BANDS
_PAD = max(LAGS)  # rows of zeros above and below the field
_DRIFT = sum(LAGS) + BANDS  # rows by which it moves up as it is smoothed in place
STRIP = 8  # rows that share one estimate of the fringe direction
REACH = 13  # columns on each side that do so too
_OVERLAP = 56  # rows that neighbouring pieces both work on: as far as the steering reaches
_PAIR_ROWS = 768  # a frame has two pieces for each such height, so the overlap costs little
_FEWEST_ROWS = 256  # a lower frame is one piece
_F = np.float32


def phase_bands(
    wrapped: Float, multiple: int = 1, weight: Float | None = None, spreads: bool = True
) -> Float:
    """Split a wrapped phase into four bands of detail, and measure each level's spread.

    Parameters
    ----------
    wrapped : (rows, columns) array
        The phase in radians. NaN pixels count as absent.
    multiple : int
        The sides are filled up to a multiple of this with absent pixels.
    weight : (rows, columns) float32 array, optional
        How much each pixel counts in the smoothing. Its scale should be near 1.
    spreads : bool
        Whether the spreads are wanted. They mean nothing with a weight.

    Returns
    -------
    (8 or 4, padded rows, padded columns) float32 array
        Four bands in radians, finest first, then each level's spread. Spread is
        sqrt(1 - |smoothed phasor|): 0 on clean straight fringes, 1 on pure noise.
    """
    rows, columns = round_up(wrapped.shape, multiple)
    phase = np.ascontiguousarray(wrapped, np.float32)
    out = np.empty((CHANNELS if spreads else BANDS, rows, columns), np.float32)

    # The pieces depend on the frame alone, since their seams show in the last digits.
    pieces, strips = 2 * -(-rows // _PAIR_ROWS) if rows >= _FEWEST_ROWS else 1, -(-rows // STRIP)
    cuts = [min(strips * piece // pieces * STRIP, rows) for piece in range(pieces + 1)]

    weight = phase[:0] if weight is None else np.ascontiguousarray(weight, np.float32)
    stride = (-(-columns // WIDTH) + 1) * WIDTH  # the margin of zeros is wider than any lag

    def work(begin: int, end: int) -> None:
        for first, last in pairwise(cuts[begin : end + 1]):
            top, bottom = max(first - _OVERLAP, 0), min(last + _OVERLAP, rows)
            strips = -(-(bottom - top) // STRIP)
            field = lanes.empty(2, (bottom - top + _DRIFT + 2 * _PAD) * stride)
            sums, turn = (
                lanes.zeros(2, strips + 3, stride + 4 * WIDTH),
                lanes.empty(strips, 2, stride),
            )
            given = phase[top:bottom], weight[top:bottom], bottom - top, top, first, last
            _split(*given, field, sums, turn, out)

    split(work, pieces)
    return out


@inner_loop
def _split(
    phase: Float,
    weight: Float,
    rows: int,
    top: int,
    first: int,
    last: int,
    field: Float,
    sums: Float,
    turn: Float,
    out: Float,
) -> None:
    """Work on `rows` rows from `top`, and fill those of `out` from `first` to `last`.

    The field's planes are flat, with margins of zeros, so one offset is a shift along either axis.
    Each pass over them smooths, and reads the next one's steering from the rows just written.
    """
    stride, columns = turn.shape[2], out.shape[2]
    start = (_DRIFT + _PAD) * stride
    _clear(field, start - _PAD * stride, field.shape[1])
    for y in range(len(phase)):
        _load_row(phase, weight, y, field, start + y * stride)
    for step in range(-1, 2 * BANDS):
        level, coming = step // 2, min(step + 1, 2 * BANDS - 1)
        ahead, moved, steered = _offset(coming, stride), 0, 0
        if step >= 0:
            _find_turns(sums, turn, columns)
            moved = max(_offset(step, stride), WIDTH)
            _clear(field, start - moved - _PAD * stride, start - _PAD * stride)
        for y in range(rows):
            at = start + y * stride
            if step >= 0:
                _smooth(field, at, _offset(step, stride), moved, turn, y, level, columns)
                if step % 2 and first <= top + y < last:
                    _read_level(field, at - moved, phase, y, level, top + y, out)
            if y == rows - 1:
                _clear(field, at + stride - moved, at + stride)
            while coming > step and steered < len(turn):
                if y < rows - 1 and y < STRIP * (steered + 1) + _PAD:
                    break
                _steer(field, start - moved, ahead, rows, steered, coming // 2, stride, sums)
                steered += 1
        start -= moved


@inline
def _offset(step: int, stride: int) -> int:
    """Each level is smoothed along the rows, and then down the columns."""
    return LAGS[step // 2] * (stride if step % 2 else 1)


@inline
def _clear(field: Float, first: int, last: int) -> None:
    for at in range(first, last, WIDTH):
        store(field, (0, at), every(0))
        store(field, (1, at), every(0))


@inline
def _load_row(phase: Float, weight: Float, y: int, field: Float, at: int) -> None:
    for x in range(0, phase.shape[1], WIDTH):
        re, im = cos_sin(read(phase, (y, x), np.nan))
        if len(weight):
            light = read(weight, (y, x), 0)
            re, im = re * light, im * light
        store(field, (0, at + x), where(re == re, re, 0))
        store(field, (1, at + x), where(im == im, im, 0))


@inline
def _read_level(
    field: Float, at: int, phase: Float, y: int, level: int, row: int, out: Float
) -> None:
    """A level's angle waits in the place of the next band."""
    for x in range(0, out.shape[2], WIDTH):
        re, im, previous = load(field, (0, at + x)), load(field, (1, at + x)), every(np.nan)
        if level:
            previous = read(out, (level, row, x), 0)
        elif y < len(phase):
            previous = read(phase, (y, x), np.nan)
        power = re * re + im * im
        angle = where(power > 1e-12, atan2(im, re), np.nan)
        step = wrap_scalar(angle - previous)
        write(out, (level, row, x), where(step == step, step, 0))
        if level + 1 < BANDS:
            write(out, (level + 1, row, x), angle)
        if len(out) > BANDS:
            write(out, (BANDS + level, row, x), np.sqrt(max(1.0001 - np.sqrt(power), 0)))


@inline
def _steer(
    field: Float,
    start: int,
    offset: int,
    rows: int,
    strip: int,
    level: int,
    stride: int,
    sums: Float,
) -> None:
    """Sum how far the phase turns over `offset`, down the columns of a strip."""
    skip = stride if level < 2 else 2 * stride  # smooth levels need not be sampled on each row
    top, bottom = start + STRIP * strip * stride, start + min(STRIP * (strip + 1), rows) * stride
    for x in range(0, stride - WIDTH, WIDTH):
        real = imag = every(0)
        at = top + x
        while at < bottom:
            re, im = load(field, (0, at)), load(field, (1, at))
            re_on, im_on = load(field, (0, at + offset)), load(field, (1, at + offset))
            re_back, im_back = load(field, (0, at - offset)), load(field, (1, at - offset))
            real += re * (re_on + re_back) + im * (im_on + im_back)
            imag += re * (im_on - im_back) - im * (re_on - re_back)
            at += skip
        store(sums, (0, strip + 1, WIDTH + x), real)
        store(sums, (1, strip + 1, WIDTH + x), imag)


@inline
def _find_turns(sums: Float, turn: Float, columns: int) -> None:
    """Set `turn` to the direction of the sums over windows of 24 x 27 px."""
    spare, stride = len(turn) + 2, turn.shape[2]
    for strip in range(len(turn)):
        for x in range(0, stride + 2 * WIDTH, WIDTH):
            for part in range(2):
                three = load(sums, (part, strip, x)) + load(sums, (part, strip + 1, x))
                store(sums, (part, spare, x), three + load(sums, (part, strip + 2, x)))
        for gap in (1, 3):
            for x in range(0, stride + 2 * WIDTH, WIDTH):
                for part in range(2):
                    store(sums, (part, spare, x), _three(sums, part, spare, x, gap))
        for x in range(0, columns, WIDTH):
            real = _three(sums, 0, spare, x + WIDTH - REACH, 9)
            imag = _three(sums, 1, spare, x + WIDTH - REACH, 9)
            scale = 1 / np.sqrt(real * real + imag * imag + 1e-12)
            store(turn, (strip, 0, x), real * scale)
            store(turn, (strip, 1, x), imag * scale)


@inline
def _three(sums: Float, part: int, row: int, x: int, gap: int) -> lanes.Lanes:
    first, second = load(sums, (part, row, x)), load(sums, (part, row, x + gap))
    return first + second + load(sums, (part, row, x + 2 * gap))


@inline
def _smooth(
    field: Float, start: int, offset: int, moved: int, turn: Float, y: int, level: int, columns: int
) -> None:
    """Smooth a row with three taps, the outer two turned back by the local fringe.

    A plane wave therefore passes unchanged. The result goes `moved` places back, over spent values.
    """
    side = _F(1 / 3 if level else 1 / 4)
    position = min(max((y + 0.5) / STRIP - 0.5, 0.0), len(turn) - 1.0)
    upper = int(position)
    lower = min(upper + 1, len(turn) - 1)
    below = side * _F(position - upper)
    above, centre = side - below, 1 - 2 * side
    for x in range(0, columns, WIDTH):
        at = start + x
        c = above * load(turn, (upper, 0, x)) + below * load(turn, (lower, 0, x))
        s = above * load(turn, (upper, 1, x)) + below * load(turn, (lower, 1, x))
        re_on, im_on = load(field, (0, at + offset)), load(field, (1, at + offset))
        re_back, im_back = load(field, (0, at - offset)), load(field, (1, at - offset))
        re = centre * load(field, (0, at)) + c * (re_on + re_back) + s * (im_on - im_back)
        im = centre * load(field, (1, at)) + c * (im_on + im_back) - s * (re_on - re_back)
        if x + WIDTH > columns:
            inside = load(LANE, 0) < columns - x
            re, im = where(inside, re, 0), where(inside, im, 0)
        store(field, (0, at - moved), re)
        store(field, (1, at - moved), im)
    _clear(field, start - moved + turn.shape[2] - WIDTH, start - moved + turn.shape[2])
