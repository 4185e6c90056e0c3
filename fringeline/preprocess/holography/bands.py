"""Split a wrapped phase into bands of detail: what WPD-Net looks at.

The phasor exp(i phase) is smoothed four times, ever more widely, by three-tap filters that are
steered along the local fringes, so dense fringes pass as well as flat phase does. A band is the
angle between one level and the next. Bands have no 2 pi seam, and do not change when a constant or
a tilt is added to the phase.
"""

from itertools import pairwise

import numpy as np

from fringeline.common.angles import atan2, wrap_scalar
from fringeline.common.arrays import Float, round_up
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.parallel import split

LAGS = (1, 2, 5, 12)  # px between the taps of each level
BANDS = len(LAGS)
CHANNELS = 2 * BANDS
_PAD = max(LAGS)
_STRIP = 8  # rows that share one estimate of the fringe direction
_REACH = 13  # columns on each side that do so too
_OVERLAP = 32  # rows that neighbouring pieces both work on; the widest level reaches 20
_PAIR_ROWS = 768  # a frame has two pieces for each such height, so the overlap costs little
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
    pieces, strips = 2 * -(-rows // _PAIR_ROWS) if rows >= 8 * _OVERLAP else 1, -(-rows // _STRIP)
    cuts = [min(strips * piece // pieces * _STRIP, rows) for piece in range(pieces + 1)]

    def work(begin: int, end: int) -> None:
        for first, last in pairwise(cuts[begin : end + 1]):
            top, bottom = max(first - _OVERLAP, 0), min(last + _OVERLAP, rows)
            part = phase[top:bottom]
            cos, sin = np.cos(part), np.sin(part)
            if weight is not None:
                cos *= weight[top:bottom]
                sin *= weight[top:bottom]
            _split(part, cos, sin, bottom - top, top, first, last, out)

    split(work, pieces)
    return out


@kernel
def _split(
    phase: Float, cos: Float, sin: Float, rows: int, top: int, first: int, last: int, out: Float
) -> None:
    """Work on `rows` rows from `top`, and fill those of `out` from `first` to `last`."""
    columns = out.shape[2]
    stride = columns + _PAD
    # Flat planes with a margin of zeros: one offset then means a shift along either axis.
    field = np.zeros((2, (rows + 2 * _PAD) * stride), np.float32)
    spare = np.zeros_like(field)
    angle = np.full((rows, columns), np.nan, np.float32)
    strips = (rows + _STRIP - 1) // _STRIP
    sums = np.empty((2, strips + 3, columns + 2 * _REACH), np.float32)
    turn = np.empty((2, strips, columns), np.float32)
    _load(phase, cos, sin, field, angle)
    for level, lag in enumerate(LAGS):
        side = _F(1 / 4) if level == 0 else _F(1 / 3)
        every = 1 if level < 2 else 2  # smooth levels need not be sampled on each row
        for offset in (lag, lag * stride):
            _steer(field, offset, rows, every, sums, turn)
            _smooth(field, spare, turn, offset, side, rows)
            field, spare = spare, field
        _read_level(field, angle, top, first, last, out[level])
        if len(out) > BANDS:
            _read_spread(field, top, first, last, out[BANDS + level])


@inner_loop
def _load(phase: Float, cos: Float, sin: Float, field: Float, angle: Float) -> None:
    for y in range(phase.shape[0]):
        at = (y + _PAD) * (angle.shape[1] + _PAD)
        re, im, previous, p, c, s = field[0, at:], field[1, at:], angle[y], phase[y], cos[y], sin[y]
        for x in range(p.size):
            re[x] = _F(0) if np.isnan(c[x]) else c[x]
            im[x] = _F(0) if np.isnan(s[x]) else s[x]
            previous[x] = p[x]


@inner_loop
def _read_level(field: Float, angles: Float, top: int, first: int, last: int, bands: Float) -> None:
    for y in range(first, last):
        at = (y - top + _PAD) * (bands.shape[1] + _PAD)
        re, im, previous, band = field[0, at:], field[1, at:], angles[y - top], bands[y]
        for x in range(band.size):
            power = re[x] * re[x] + im[x] * im[x]
            angle = atan2(im[x], re[x]) if power > _F(1e-12) else _F(np.nan)
            step = wrap_scalar(angle - previous[x])
            band[x] = _F(0) if np.isnan(step) else step
            previous[x] = angle


@inner_loop
def _read_spread(field: Float, top: int, first: int, last: int, spreads: Float) -> None:
    for y in range(first, last):
        at = (y - top + _PAD) * (spreads.shape[1] + _PAD)
        re, im, spread = field[0, at:], field[1, at:], spreads[y]
        for x in range(spread.size):
            power = re[x] * re[x] + im[x] * im[x]
            spread[x] = np.sqrt(max(_F(1.0001) - np.sqrt(power), _F(0)))


@inner_loop
def _steer(field: Float, offset: int, rows: int, every: int, sums: Float, turn: Float) -> None:
    """Set `turn` to how far the phase turns over `offset`, from windows of 24 x 27 px."""
    strips, columns = turn.shape[1:]
    for part in range(2):
        for s in range(strips + 2):
            for x in range(sums.shape[2]):
                sums[part, s, x] = 0
    for y in range(0, rows, every):
        at = (y + _PAD) * (columns + _PAD)
        re, im = field[0, at:], field[1, at:]
        re_on, im_on = field[0, at + offset :], field[1, at + offset :]
        re_back, im_back = field[0, at - offset :], field[1, at - offset :]
        real, imag = sums[0, y // _STRIP + 1, _REACH:], sums[1, y // _STRIP + 1, _REACH:]
        for x in range(columns):
            real[x] += re[x] * (re_on[x] + re_back[x]) + im[x] * (im_on[x] + im_back[x])
            imag[x] += re[x] * (im_on[x] - im_back[x]) - im[x] * (re_on[x] - re_back[x])
    a, b = sums[0, strips + 2], sums[1, strips + 2]  # spare rows
    for s in range(strips):
        for part in range(2):
            _add(sums[part, s], sums[part, s + 1], sums[part, s + 2], a)
            _add(a, a[1:], a[2:], b[:-2])
            _add(b, b[3:], b[6:], a[:-8])
            _add(a, a[9:], a[18:], turn[part, s])
        real, imag = turn[0, s], turn[1, s]
        for x in range(columns):
            scale = _F(1) / np.sqrt(real[x] * real[x] + imag[x] * imag[x] + _F(1e-12))
            real[x] *= scale
            imag[x] *= scale


@inner_loop
def _add(a: Float, b: Float, c: Float, out: Float) -> None:
    for x in range(out.size):
        out[x] = a[x] + b[x] + c[x]


@inner_loop
def _smooth(
    field: Float, out: Float, turn: Float, offset: int, side: np.float32, rows: int
) -> None:
    """Smooth with three taps, the outer two turned back by the local fringe.

    A plane wave therefore passes unchanged.
    """
    strips, columns = turn.shape[1:]
    centre = _F(1) - _F(2) * side
    for y in range(rows):
        position = min(max((y + 0.5) / _STRIP - 0.5, 0.0), strips - 1.0)
        upper = int(position)
        lower = min(upper + 1, strips - 1)
        below = side * _F(position - upper)
        above = side - below
        at = (y + _PAD) * (columns + _PAD)
        re, im = field[0, at:], field[1, at:]
        re_on, im_on = field[0, at + offset :], field[1, at + offset :]
        re_back, im_back = field[0, at - offset :], field[1, at - offset :]
        re_out, im_out = out[0, at:], out[1, at:]
        c0, c1, s0, s1 = turn[0, upper], turn[0, lower], turn[1, upper], turn[1, lower]
        for x in range(columns):
            c, s = above * c0[x] + below * c1[x], above * s0[x] + below * s1[x]
            re_out[x] = centre * re[x] + c * (re_on[x] + re_back[x]) + s * (im_on[x] - im_back[x])
        for x in range(columns):
            c, s = above * c0[x] + below * c1[x], above * s0[x] + below * s1[x]
            im_out[x] = centre * im[x] + c * (im_on[x] + im_back[x]) - s * (re_on[x] - re_back[x])
