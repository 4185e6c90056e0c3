"""The filters that WPD-Net chooses among, what it is shown of them, and how its choice is applied.

There are twelve: the four `phase_bands`, and means along eight directions of what the three finest
bands took out, which bring an edge back without its noise. The network works on cells of 4 x 4 px.
It sees everything in units of the noise, so it treats a faint sample in bright light as it does a
strong one in dim light.
"""

import numpy as np

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.holography.bands import BANDS
from fringeline.preprocess.holography.cells import CELL, add_up, blend, rows_about, stretch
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
_TAPS = np.rint(1.4 * np.arange(1, 5) * np.stack([np.sin(_ANGLES), np.cos(_ANGLES)])).astype(int)
_MARGIN = int(_TAPS.max())
_PER_BAND = (3.0, 7.0, 14.0)  # white noise over what each wider band holds of it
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
        self._wrapped, self._bands, self._noise = wrapped, bands, noise
        _, rows, columns = bands.shape
        self._rest = np.zeros((rows + 2 * _MARGIN, columns + 2 * _MARGIN), np.float32)
        self.inputs = np.empty((INPUTS, rows // CELL, columns // CELL), np.float32)
        self.variance = np.empty(self.inputs.shape[1:], np.float32)
        split_if_large(lambda a, b: _fill_rest(bands, a, b, self._rest), rows, wrapped.size)
        split_if_large(self._describe, rows // CELL, wrapped.size)

    def _describe(self, first: int, last: int) -> None:
        noise, inputs = self._noise, self.inputs[:, first:last]
        light = noise.light if noise.light is not None else noise.variance[:0]
        images = self._wrapped, self._bands, self._rest, noise.variance, light
        _describe(*images, first, last, self.inputs, self.variance)
        for plane in (*inputs[:_POWERS], inputs[_LEVEL], inputs[_LIGHT]):
            np.log(plane, out=plane)
        inputs[_GRAIN], inputs[_SPIKY] = np.log(noise.grain), noise.spiky

    def filters(self) -> Float:
        """Return what each filter adds to the phase at a gain of 1, on the bands' grid."""
        out = np.concatenate([self._bands, np.empty((LINES, *self._bands.shape[1:]), np.float32)])
        _all_lines(self._rest, out[BANDS:])
        return out

    def apply(self, outputs: Float) -> tuple[Float, Float]:
        """Return the denoised wrapped phase, and the variance that the network expects of it."""
        phase, left = np.empty_like(self._wrapped), np.empty_like(self._wrapped)
        images = self._wrapped, self._bands, self._rest, self._noise.variance, self.variance

        def work(first: int, last: int) -> None:
            _apply(*images, outputs, first, last, phase, left)

        split_if_large(work, len(phase), phase.size)
        return phase, left


@kernel
def soft_sine(angle: np.float32) -> np.float32:
    """Return nearly the sine of an angle within half a turn: a spike near pi counts for nothing."""
    fade = _F(1) - angle * angle * (_F(1) / (PI * PI))
    return angle * fade * fade


@kernel
def _limited(value: np.float32) -> np.float32:
    return value / np.sqrt(_F(1) + value * value * _F(1 / 16))


@inner_loop
def _fill_rest(bands: Float, first: int, last: int, rest: Float) -> None:
    for y in range(first, last):
        a, b, c, out = bands[0, y], bands[1, y], bands[2, y], rest[y + _MARGIN, _MARGIN:]
        for x in range(a.size):
            out[x] = -(soft_sine(a[x]) + b[x] + c[x])


@inner_loop
def _line(rest: Float, y: int, direction: int, out: Float) -> None:
    """Fill `out` with one row's means of nine taps along a direction."""
    down, across, y = _TAPS[0, direction], _TAPS[1, direction], y + _MARGIN
    a, b = rest[y + down[0], _MARGIN + across[0] :], rest[y - down[0], _MARGIN - across[0] :]
    c, d = rest[y + down[1], _MARGIN + across[1] :], rest[y - down[1], _MARGIN - across[1] :]
    e, f = rest[y + down[2], _MARGIN + across[2] :], rest[y - down[2], _MARGIN - across[2] :]
    g, h = rest[y + down[3], _MARGIN + across[3] :], rest[y - down[3], _MARGIN - across[3] :]
    here = rest[y, _MARGIN:]
    for x in range(out.size):
        out[x] = (here[x] + a[x] + b[x] + c[x] + d[x] + e[x] + f[x] + g[x] + h[x]) * _F(1 / 9)


@inner_loop
def _all_lines(rest: Float, out: Float) -> None:
    for direction in range(LINES):
        for y in range(out.shape[1]):
            _line(rest, y, direction, out[direction, y])


@kernel
def _describe(
    wrapped: Float,
    bands: Float,
    rest: Float,
    variance: Float,
    light: Float,
    first: int,
    last: int,
    inputs: Float,
    harmonic: Float,
) -> None:
    """Fill those rows of cells. The logarithms are left to NumPy, whose own are vectorised."""
    sums = np.zeros((_DETAIL, bands.shape[2]), np.float32)  # `_GRAIN` counts the pixels
    spare = np.zeros((2, bands.shape[2]), np.float32)
    for row in range(first, last):
        for y in range(CELL * row, CELL * (row + 1)):
            _weigh_row(wrapped, variance, light, y, sums, spare[0])
            _sum_row(bands, rest, y, spare[0], spare[1], sums)
            _show_row(bands, y, spare[0], spare[1], inputs)
        for k in range(_SPIKY):
            add_up(sums[k], inputs[k, row])
        _average(inputs, row, harmonic[row])


@inner_loop
def _weigh_row(
    wrapped: Float, variance: Float, light: Float, y: int, sums: Float, per_sigma: Float
) -> None:
    for x in range(per_sigma.size):
        per_sigma[x] = 0
    if y >= len(wrapped):
        return
    phase, noise = wrapped[y], variance[y]
    count, level, lit = sums[_GRAIN], sums[_LEVEL], sums[_LIGHT]
    for x in range(phase.size):
        per_sigma[x] = _F(0) if np.isnan(phase[x]) else _F(1) / np.sqrt(noise[x])
        count[x] += _F(0) if np.isnan(phase[x]) else _F(1)
        level[x] += per_sigma[x] * per_sigma[x]
    if light.size:
        own = light[y]
        for x in range(phase.size):
            lit[x] += _F(0) if np.isnan(phase[x]) else own[x] - _F(1)


@inner_loop
def _sum_row(bands: Float, rest: Float, y: int, per_sigma: Float, line: Float, sums: Float) -> None:
    for x in range(line.size):
        line[x] = 0
    for k in range(BANDS):
        band, power = bands[k, y], sums[k]
        for x in range(line.size):
            line[x] += band[x]
            power[x] += (line[x] * per_sigma[x]) ** 2
    for k in range(BANDS - 1):
        band, power, mean = bands[k + 1, y], sums[FILTERS + k], sums[_MEANS + k]
        for x in range(line.size):
            value = band[x] * per_sigma[x] * _F(_PER_BAND[k])
            power[x] += value * value
            mean[x] += value
    a, b, c = bands[0, y], bands[1, y], bands[2, y]
    for k in range(LINES):
        _line(rest, y, k, line)
        power = sums[BANDS + k]
        for x in range(line.size):
            # The finest band is mostly noise, so the direction shows best with little of it.
            along = _F(4) * (line[x] + b[x] + c[x]) ** 2 + _F(0.2) * a[x] ** 2
            power[x] += along * per_sigma[x] ** 2


@inner_loop
def _show_row(bands: Float, y: int, per_sigma: Float, line: Float, inputs: Float) -> None:
    a, b, c, d = bands[0, y], bands[1, y], bands[2, y], bands[3, y]
    for x in range(line.size):
        line[x] = _limited((soft_sine(a[x]) + b[x] + c[x] + d[x]) * per_sigma[x])
    for k in range(CELL):
        out = inputs[_DETAIL + y % CELL * CELL + k, y // CELL]
        for x in range(out.size):
            out[x] = line[CELL * x + k]


@inner_loop
def _average(inputs: Float, row: int, harmonic: Float) -> None:
    """Turn a row of sums into means that stay near 1, or whose logarithms do."""
    count, level, light = inputs[_GRAIN, row], inputs[_LEVEL, row], inputs[_LIGHT, row]
    for x in range(count.size):
        harmonic[x] = (count[x] + _F(1e-6)) / (level[x] + _F(1e-6))
        level[x] = np.sqrt(np.sqrt(np.sqrt(harmonic[x]))) * _F(1.5)
        light[x] = np.sqrt(max(count[x] + light[x], _F(0)) / _F(PIXELS) + _F(0.02))
        count[x] = _F(1) / max(count[x], _F(1))
    for k in range(_POWERS):
        power = inputs[k, row]
        for x in range(count.size):
            power[x] = np.sqrt(min(power[x] * count[x], _F(1e4)) + _F(0.05))
    for k in range(_MEANS, _LEVEL):
        mean = inputs[k, row]
        for x in range(count.size):
            mean[x] = _F(0.7) * _limited(mean[x] * count[x])


@kernel
def _apply(
    wrapped: Float,
    bands: Float,
    rest: Float,
    variance: Float,
    harmonic: Float,
    outputs: Float,
    first: int,
    last: int,
    phase: Float,
    left: Float,
) -> None:
    """The gains and the shares are interpolated between the cells' centres."""
    wide = np.empty((2, FILTERS + 2, bands.shape[2]), np.float32)  # two rows of cells, stretched
    spare, held = np.empty((4, bands.shape[2]), np.float32), np.full(2, -1)
    for y in range(first, last):
        upper, lower, share = rows_about(y, outputs.shape[1])
        for row in (upper, lower):
            if held[row % 2] != row:
                _stretch_row(outputs, harmonic[row], row, spare[0], wide[row % 2])
                held[row % 2] = row
        above, below = wide[upper % 2], wide[lower % 2]
        _filter_row(bands, rest, y, above, below, share, spare[0], spare[1])
        _spread_terms(outputs, y, spare[0])
        blend(above[FILTERS], below[FILTERS], share, spare[2])
        blend(above[FILTERS + 1], below[FILTERS + 1], share, spare[3])
        _finish_row(wrapped[y], variance[y], spare, phase[y], left[y])


@inner_loop
def _stretch_row(outputs: Float, harmonic: Float, row: int, spare: Float, wide: Float) -> None:
    for k in range(FILTERS):
        stretch(outputs[k, row], wide[k])
    cells = spare[: harmonic.size]
    own, shared = outputs[OUTPUTS - 2, row], outputs[OUTPUTS - 1, row]
    for x in range(cells.size):
        # Whatever the network hopes, the noise is still there in the share that it left alone.
        cells[x] = max(abs(own[x]), _F(1) - outputs[0, row, x]) ** 2
    stretch(cells, wide[FILTERS])
    for x in range(cells.size):
        cells[x] = shared[x] * shared[x] * harmonic[x]
    stretch(cells, wide[FILTERS + 1])


@inner_loop
def _filter_row(
    bands: Float,
    rest: Float,
    y: int,
    above: Float,
    below: Float,
    share: np.float32,
    line: Float,
    total: Float,
) -> None:
    for x in range(total.size):
        total[x] = 0
    for k in range(FILTERS):
        if k >= BANDS:
            _line(rest, y, k - BANDS, line)
        values, a, b = bands[k, y] if k < BANDS else line, above[k], below[k]
        for x in range(total.size):
            total[x] += (a[x] + share * (b[x] - a[x])) * values[x]


@inner_loop
def _spread_terms(outputs: Float, y: int, line: Float) -> None:
    k, row = FILTERS + y % CELL * CELL, y // CELL
    a, b, c, d = outputs[k, row], outputs[k + 1, row], outputs[k + 2, row], outputs[k + 3, row]
    for x in range(a.size):
        at = CELL * x
        line[at], line[at + 1], line[at + 2], line[at + 3] = a[x], b[x], c[x], d[x]


@inner_loop
def _finish_row(wrapped: Float, variance: Float, parts: Float, phase: Float, left: Float) -> None:
    term, total, own, shared = parts[0], parts[1], parts[2], parts[3]
    for x in range(wrapped.size):
        phase[x] = wrap_scalar(wrapped[x] + total[x] + np.sqrt(variance[x]) * term[x])
    for x in range(wrapped.size):
        left[x] = own[x] * variance[x] + shared[x]
