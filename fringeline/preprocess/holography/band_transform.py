"""Carry out a `BandPlan` on the CPU, sixteen lines at a time.

There are three passes: down the frame's columns, along the band's rows and back, and back along its
columns. Each leaves its result transposed, as the next one's lanes want it.
"""

from functools import partial

import numpy as np

from fringeline.common import lanes
from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lane_fft import FftPlan, get, plan_fft, put, transform
from fringeline.common.lanes import (
    WIDTH,
    every,
    load,
    read,
    store,
    total,
    transpose,
    weave_high,
    weave_low,
    write,
)
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.holography.band_plan import Band, BandPlan, Leak

_F = np.float32


def _blocks(length: int) -> int:
    return -(-length // WIDTH)


def _in_lanes(*images: np.ndarray) -> Float:
    """Return (rows, columns) images as (blocks of rows, columns, images, rows of a block)."""
    rows, columns = images[0].shape
    filled = np.pad(np.array(images, np.float32), ((0, 0), (0, -rows % WIDTH), (0, 0)))
    out = lanes.empty(_blocks(rows), columns, len(images), WIDTH)
    out[:] = filled.reshape(len(images), -1, WIDTH, columns).transpose(1, 3, 0, 2)
    return out


class CpuTransform:
    """The `Transform` for one plan."""

    def __init__(self, plan: BandPlan) -> None:
        rows, columns = plan.rows, plan.columns
        self._forward = plan_fft(rows.padded), plan_fft(columns.padded)
        self._back = plan_fft(rows.band), plan_fft(columns.band)
        self._aperture = _in_lanes(plan.aperture, plan.rim)
        self._no_leak = np.zeros((0, 2, 2, WIDTH), np.float32), np.zeros((2, 0), np.complex64)
        self._ramps = plan.ramps[0], np.array([plan.ramps[1].real, plan.ramps[1].imag])

    def __call__(
        self, plan: BandPlan, hologram: np.ndarray, level: float, leak: Leak | None
    ) -> Band:
        rows, columns, probe = plan.rows, plan.columns, plan.probe
        high, tiles, wide = _blocks(rows.band), -(-columns.used // 32), _blocks(columns.kept)
        strip = lanes.empty(high, max(columns.padded, 2 * WIDTH * tiles), 2, WIDTH)
        turned = lanes.empty(wide, WIDTH * high, 2, WIDTH)
        down, across = np.empty((2, WIDTH * high), _F), np.empty((high, columns.band), _F)
        empty, field = np.empty(probe.bins.shape, _F), np.empty((rows.kept, columns.kept), "c8")
        leaks = (_in_lanes(leak[0].T.real, leak[0].T.imag), leak[1]) if leak else self._no_leak

        def down_columns(first: int, last: int) -> None:
            spare = lanes.empty(rows.padded, 2, WIDTH), lanes.empty(4, WIDTH, WIDTH)
            given = hologram[: rows.used], _F(level), self._forward[0], rows.bins
            _down_columns(*given, *spare, strip, first, last)

        def along_rows(first: int, last: int) -> None:
            lines, squares = lanes.empty(columns.band, 2, WIDTH), lanes.empty(2, WIDTH, WIDTH)
            forward = columns.used, self._forward[1], columns.bins, probe.bins, probe.turn, empty
            back = self._aperture, *leaks, down, across, self._back[1]
            _along_rows(strip, *forward, *back, lines, squares, turned, first, last)

        back = partial(_back_along_columns, turned, self._back[0], *self._ramps, field.view(_F))
        split_if_large(down_columns, tiles, hologram.size // 2)
        split_if_large(along_rows, high, hologram.size // 2)
        split_if_large(back, wide, field.size)
        return Band(field, down.T[: rows.band], across.sum(0), empty)


@inner_loop
def _down_columns(
    image: np.ndarray,
    level: np.float32,
    plan: FftPlan,
    bins: np.ndarray,
    lines: Float,
    squares: Float,
    strip: Float,
    first: int,
    last: int,
) -> None:
    """Two sets of real columns are transformed as one complex set, and parted afterwards."""
    for left in range(2 * WIDTH * first, 2 * WIDTH * last, 2 * WIDTH):
        for y in range(len(image)):
            one, other = read(image, (y, left), level), read(image, (y, left + WIDTH), level)
            put(lines, y, one - level, other - level)
        for y in range(len(image), len(lines)):
            put(lines, y, every(0), every(0))
        transform(lines, plan)
        for block in range(len(strip)):
            for n in range(WIDTH):
                k = bins[min(WIDTH * block + n, bins.size - 1)]
                (ar, ai), (br, bi) = get(lines, plan.places[k]), get(lines, plan.places[-k])
                store(squares, (0, n, 0), _F(0.5) * (ar + br))
                store(squares, (1, n, 0), _F(0.5) * (ai - bi))
                store(squares, (2, n, 0), _F(0.5) * (ai + bi))
                store(squares, (3, n, 0), _F(0.5) * (br - ar))
            for n in range(4):
                transpose(squares, n, strip, (block, left + n // 2 * WIDTH, n % 2, 0), 2 * WIDTH)


@inner_loop
def _along_rows(
    strip: Float,
    used: int,
    forward: FftPlan,
    bins: np.ndarray,
    probes: np.ndarray,
    turn: np.complex64,
    empty: Float,
    aperture: Float,
    leak_down: Float,
    leak_across: Complex,
    down: Float,
    across: Float,
    back: FftPlan,
    lines: Float,
    squares: Float,
    turned: Float,
    first: int,
    last: int,
) -> None:
    for block in range(first, last):
        whole = strip[block, : len(forward.places)]
        for x in range(used, len(whole)):
            put(whole, x, every(0), every(0))
        transform(whole, forward)
        for y in range(WIDTH * block, min(WIDTH * (block + 1), len(probes))):
            _probe(whole, y % WIDTH, forward.places, probes[y], turn, empty[y])
        power = outer = every(0)
        for x in range(bins.size):
            (re, im), passed = get(whole, forward.places[bins[x]]), load(aperture, (block, x, 0, 0))
            own = (re * re + im * im) * (passed * passed)
            power, outer = power + own, outer + own * load(aperture, (block, x, 1, 0))
            across[block, x] = total(own)
            for n in range(2 if len(leak_down) else 0):
                (real, imag), factor = get(leak_down[block], n), leak_across[n, x]
                re -= real * factor.real - imag * factor.imag
                im -= real * factor.imag + imag * factor.real
            put(lines, x, re * passed, im * passed)
        store(down, (0, WIDTH * block), power)
        store(down, (1, WIDTH * block), outer)
        transform(lines, back)
        for group in range(len(turned)):
            for n in range(WIDTH):
                # The inverse transform is the forward one, read backwards.
                re, im = get(lines, back.places[-min(WIDTH * group + n, bins.size - 1)])
                store(squares, (0, n, 0), re)
                store(squares, (1, n, 0), im)
            for n in range(2):
                transpose(squares, n, turned, (group, WIDTH * block, n, 0), 2 * WIDTH)


@inline
def _probe(
    whole: Float, lane: int, places: np.ndarray, bins: np.ndarray, turn: np.complex64, power: Float
) -> None:
    for k in range(bins.size):
        a, b, c = places[bins[k] - 1], places[bins[k]], places[bins[k] + 1 - places.size]
        sides = complex(whole[c, 0, lane], whole[c, 1, lane]) * turn
        sides += complex(whole[a, 0, lane], whole[a, 1, lane]) * turn.conjugate()
        re, im = whole[b, 0, lane] / 2 - sides.real / 4, whole[b, 1, lane] / 2 - sides.imag / 4
        power[k] = re * re + im * im


@inner_loop
def _back_along_columns(
    turned: Float, plan: FftPlan, down: Complex, across: Float, field: Float, first: int, last: int
) -> None:
    for group in range(first, last):
        lines, left = turned[group, : len(plan.places)], WIDTH * group
        transform(lines, plan)
        real, imag = read(across, (0, left), 0), read(across, (1, left), 0)
        for y in range(len(field)):
            (re, im), turn = get(lines, plan.places[-y]), down[y]
            re, im = re * real - im * imag, re * imag + im * real
            re, im = re * turn.real - im * turn.imag, re * turn.imag + im * turn.real
            write(field, (y, 2 * left), weave_low(re, im))
            write(field, (y, 2 * left + WIDTH), weave_high(re, im))
