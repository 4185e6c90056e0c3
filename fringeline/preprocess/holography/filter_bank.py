"""The filters that WPD-Net chooses among, what it is shown of them, and how its choice is applied.

There are twelve: the four `phase_bands`, and means along eight directions of what the three finest
bands took out, which bring an edge back without its noise. The network works on cells of 4 x 4 px.
It sees everything in units of the noise, so it treats a faint sample in bright light as it does a
strong one in dim light.
"""

import numpy as np

from fringeline.common import lanes
from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lane_math import log
from fringeline.common.lanes import WIDTH, Lanes, every, load, read, store, weave_low, where, write
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.holography.bands import BANDS
from fringeline.preprocess.holography.cells import (
    CELL,
    SPAN,
    add,
    add_up,
    blend,
    columns_of,
    stretch,
)
from fringeline.preprocess.holography.phase_noise import PhaseNoise

LINES = 8
FILTERS = BANDS + LINES
PIXELS = CELL * CELL
# Inputs: the log of the power that each filter would remove and of each wider band's own, those
# bands' means, the noise's level, the light, the noise's grain and kind, and the cell's pixels.
_POWERS = FILTERS + BANDS - 1
_MEANS, _LEVEL, _LIGHT, _GRAIN, _SPIKY, _DETAIL = _POWERS + np.array([0, 3, 4, 5, 6, 7])
INPUTS = int(_DETAIL) + PIXELS
# Outputs: each filter's gain, a term for each pixel, and two shares of the noise that are left.
OUTPUTS = FILTERS + PIXELS + 2
_ANGLES = np.pi * np.arange(LINES)[:, None] / LINES
TAPS = np.rint(1.4 * np.arange(1, 5) * np.stack([np.sin(_ANGLES), np.cos(_ANGLES)])).astype(int)
_MARGIN = int(TAPS.max())
PER_BAND = (3.0, 7.0, 14.0)  # white noise over what each wider band holds of it
_F = np.float32


class FilterBank:
    """One frame's filters.

    Parameters
    ----------
    wrapped : (rows, columns) float32 array
        The phase in radians. NaN pixels count as absent.
    bands : (4, padded rows, padded columns) float32 array
        Its `phase_bands`, with sides that divide by `CELL`.
    noise : PhaseNoise
        What may be taken out of it.

    Attributes
    ----------
    inputs : (INPUTS, cell rows, cell columns) float32 array
        What the network reads.
    variance : (cell rows, cell columns) float32 array
        The harmonic mean of each cell's noise, in radians squared.
    """

    def __init__(self, wrapped: Float, bands: Float, noise: PhaseNoise) -> None:
        self._wrapped, self._bands = np.ascontiguousarray(wrapped, _F), bands
        self._noise = np.ascontiguousarray(noise.variance, _F)
        _, rows, columns = bands.shape
        self._rest = lanes.empty(rows + 2 * _MARGIN, (-(-columns // WIDTH) + 2) * WIDTH)
        self._rest[:_MARGIN] = self._rest[-_MARGIN:] = 0
        self._taps = TAPS[0] * self._rest.shape[1] + TAPS[1]
        self.inputs = np.empty((INPUTS, rows // CELL, columns // CELL), _F)
        self.variance = np.empty(self.inputs.shape[1:], _F)
        light = self._noise[:0] if noise.light is None else np.ascontiguousarray(noise.light, _F)
        images = self._wrapped, bands, self._rest, self._taps, self._noise, light

        def describe(first: int, last: int) -> None:
            _describe(
                *images, first, last, lanes.zeros(_DETAIL + CELL, SPAN), self.inputs, self.variance
            )

        split_if_large(describe, rows // CELL, wrapped.size)
        self.inputs[_GRAIN], self.inputs[_SPIKY] = np.log(noise.grain), noise.spiky

    def filters(self) -> Float:
        """Return what each filter adds to the phase at a gain of 1, on the bands' grid."""
        out = np.concatenate([self._bands, np.empty((LINES, *self._bands.shape[1:]), np.float32)])
        _all_lines(self._rest, self._taps, out[BANDS:])
        return out

    def apply(self, outputs: Float) -> tuple[Float, Float]:
        """Return the denoised wrapped phase, and the variance that the network expects of it."""
        phase, left = np.empty_like(self._wrapped), np.empty_like(self._wrapped)
        outputs = np.ascontiguousarray(outputs, _F)
        # Whatever the network hopes, the noise is still there in the share that it left alone.
        own = np.maximum(np.abs(outputs[-2]), 1 - outputs[0])
        shares = np.array([own * own, outputs[-1] * outputs[-1] * self.variance])
        images = self._wrapped, self._bands, self._rest, self._taps, self._noise

        def work(first: int, last: int) -> None:
            lines = lanes.empty(FILTERS + 2, outputs.shape[2] + 2 * WIDTH)
            _apply(*images, outputs, shares, first, last, lines, phase, left)

        split_if_large(work, len(phase), phase.size)
        return phase, left


@inline
def soft_sine(angle: Lanes) -> Lanes:
    """Return nearly the sine of an angle within half a turn: a spike near pi counts for nothing."""
    fade = _F(1) - angle * angle * (_F(1) / (PI * PI))
    return angle * fade * fade


@inline
def _limited(value: Lanes) -> Lanes:
    return value / np.sqrt(1 + value * value * (1 / 16))


@inline
def _fill_rest(bands: Float, y: int, rest: Float) -> None:
    store(rest, (y + _MARGIN, 0), every(0))
    for x in range(0, rest.shape[1] - WIDTH, WIDTH):
        a, b, c = read(bands, (0, y, x), 0), read(bands, (1, y, x), 0), read(bands, (2, y, x), 0)
        store(rest, (y + _MARGIN, WIDTH + x), -(soft_sine(a) + b + c))


@inline
def _line(rest: Float, taps: np.ndarray, direction: int, y: int, x: int) -> Lanes:
    """Return the means of nine taps along a direction. A tap is an offset in the flat image."""
    y, x = y + _MARGIN, x + WIDTH
    total = load(rest, (y, x))
    for n in range(TAPS.shape[2]):
        tap = taps[np.uint64(direction), np.uint64(n)]
        total += load(rest, (y, x + tap)) + load(rest, (y, x - tap))
    return total * (1 / 9)


@inner_loop
def _all_lines(rest: Float, taps: np.ndarray, out: Float) -> None:
    for direction in range(LINES):
        for y in range(out.shape[1]):
            for x in range(0, out.shape[2], WIDTH):
                write(out, (direction, y, x), _line(rest, taps, direction, y, x))


@inner_loop
def _describe(
    wrapped: Float,
    bands: Float,
    rest: Float,
    taps: np.ndarray,
    variance: Float,
    light: Float,
    first: int,
    last: int,
    sums: Float,
    inputs: Float,
    harmonic: Float,
) -> None:
    """Fill those rows of cells. Among the sums, `_GRAIN` counts the pixels.

    The rows of `rest` are filled just before they are needed, and by both neighbours at a seam.
    """
    filled = max(CELL * first - _MARGIN, 0)
    for row in range(first, last):
        while filled < min(CELL * (row + 1) + _MARGIN, bands.shape[1]):
            _fill_rest(bands, filled, rest)
            filled += 1
        for left in range(0, bands.shape[2], SPAN):
            for y in range(CELL * row, CELL * (row + 1)):
                for x in range(left, min(left + SPAN, bands.shape[2]), WIDTH):
                    per_sigma = _weigh(wrapped, variance, light, y, x, sums)
                    _sum_filters(bands, rest, taps, y, x, per_sigma, sums)
            _average(sums, row, left // CELL, inputs, harmonic)


@inline
def _weigh(wrapped: Float, variance: Float, light: Float, y: int, x: int, sums: Float) -> Lanes:
    """Return one over the noise's RMS, or 0 where there is no phase."""
    if y >= len(wrapped):
        return every(0)
    phase = read(wrapped, (y, x), np.nan)
    present = phase == phase
    per_sigma = where(present, 1 / np.sqrt(read(variance, (y, x), 1)), 0)
    add(sums, _GRAIN, x, where(present, 1, 0))
    add(sums, _LEVEL, x, per_sigma * per_sigma)
    if len(light):
        add(sums, _LIGHT, x, where(present, read(light, (y, x), 1) - 1, 0))
    return per_sigma


@inline
def _sum_filters(
    bands: Float, rest: Float, taps: np.ndarray, y: int, x: int, per_sigma: Lanes, sums: Float
) -> None:
    finest = read(bands, (0, y, x), 0)
    removed, middle = finest * per_sigma, every(0)
    add(sums, 0, x, removed * removed)
    for k in range(1, BANDS):
        band = read(bands, (k, y, x), 0)
        removed, own = removed + band * per_sigma, band * per_sigma * PER_BAND[k - 1]
        add(sums, k, x, removed * removed)
        add(sums, FILTERS + k - 1, x, own * own)
        add(sums, _MEANS + k - 1, x, own)
        if k < BANDS - 1:
            middle += band
    detail = _limited(removed + (soft_sine(finest) - finest) * per_sigma)
    store(sums, (_DETAIL + (y & CELL - 1), x & SPAN - 1), detail)
    # The finest band is mostly noise, so the direction shows best with little of it.
    little = 0.2 * (finest * per_sigma) * (finest * per_sigma)
    for k in range(LINES):
        along = (_line(rest, taps, k, y, x) + middle) * (2 * per_sigma)
        add(sums, BANDS + k, x, along * along + little)


@inline
def _average(sums: Float, row: int, x: int, inputs: Float, harmonic: Float) -> None:
    """Turn sums into means that stay near 1, or into their logarithms."""
    count = add_up(sums, _GRAIN)
    variance, share = (count + 1e-6) / (add_up(sums, _LEVEL) + 1e-6), 1 / max(count, 1)
    write(harmonic, (row, x), variance)
    write(inputs, (_LEVEL, row, x), log(variance * 1.5**8) / 8)
    write(inputs, (_LIGHT, row, x), log(max(count + add_up(sums, _LIGHT), 0) / PIXELS + 0.02) / 2)
    for k in range(_LEVEL):
        mean = add_up(sums, k) * share
        shown = log(min(mean, 1e4) + 0.05) / 2 if k < _POWERS else 0.7 * _limited(mean)
        write(inputs, (k, row, x), shown)
    for y in range(CELL):
        for k, pixels in enumerate(columns_of(sums, _DETAIL + y)):
            write(inputs, (_DETAIL + CELL * y + k, row, x), pixels)


@inner_loop
def _apply(
    wrapped: Float,
    bands: Float,
    rest: Float,
    taps: np.ndarray,
    variance: Float,
    outputs: Float,
    shares: Float,
    first: int,
    last: int,
    lines: Float,
    phase: Float,
    left: Float,
) -> None:
    """The gains and the shares are interpolated between the cells' centres."""
    for y in range(first, last):
        blend(outputs[:FILTERS], y, lines)
        blend(shares, y, lines[FILTERS:])
        for x in range(0, wrapped.shape[1], WIDTH):
            noise = read(variance, (y, x), 0)
            total = read(wrapped, (y, x), 0) + np.sqrt(noise) * _terms(outputs, y, x)
            for k in range(BANDS):
                total += stretch(lines, k, x) * read(bands, (k, y, x), 0)
            for k in range(LINES):
                total += stretch(lines, BANDS + k, x) * _line(rest, taps, k, y, x)
            write(phase, (y, x), wrap_scalar(total))
            write(left, (y, x), stretch(lines, FILTERS, x) * noise + stretch(lines, FILTERS + 1, x))


@inline
def _terms(outputs: Float, y: int, x: int) -> Lanes:
    """Return the terms of the pixels from x on. Each place in a cell has a plane of its own."""
    k, row, at = FILTERS + y % CELL * CELL, y // CELL, x // CELL
    a, b = read(outputs, (k, row, at), 0), read(outputs, (k + 1, row, at), 0)
    c, d = read(outputs, (k + 2, row, at), 0), read(outputs, (k + 3, row, at), 0)
    return weave_low(weave_low(a, c), weave_low(b, d))
