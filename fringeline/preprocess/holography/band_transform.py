"""Carry out a `BandPlan` on the CPU."""

import math
from functools import partial

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import split
from fringeline.preprocess.holography.band_plan import Band, BandPlan, Leak
from fringeline.preprocess.holography.edges import subtract_leak
from fringeline.preprocess.holography.pruned_dft import TILE, PrunedDft

_BLOCK = 72  # rows or columns transformed at a time, so that they stay in the cache


def _even_block(length: int) -> int:
    """Return a size of at most `_BLOCK` that cuts a length into an even number of like blocks."""
    return math.ceil(length / (2 * math.ceil(length / (2 * _BLOCK))))


class CpuTransform:
    def __init__(self, plan: BandPlan) -> None:
        self._down_columns = PrunedDft(plan.rows.padded, plan.rows.bins)

    def __call__(
        self, plan: BandPlan, hologram: np.ndarray, level: float, leak: Leak | None
    ) -> Band:
        rows, columns = plan.rows, plan.columns
        high, wide = _even_block(rows.band), _even_block(columns.kept)
        strip = np.empty((rows.band, columns.padded), np.complex64)
        strip[:, columns.used :] = 0
        down = np.empty((rows.band, 2), np.float32)  # all power, and that at the rim
        across = np.zeros((-(-rows.band // high), columns.band), np.float32)  # by block
        empty = np.empty(plan.probe.bins.shape, np.float32)
        lines = np.empty(plan.aperture.shape, np.complex64)
        field = np.empty((rows.kept, columns.kept), np.complex64)

        def along_rows(first: int, last: int) -> None:
            for top in range(first, last, high):
                part = slice(top, min(top + high, last))
                whole, power = fft.fft(strip[part], overwrite_x=True), across[top // high]
                _crop(
                    whole,
                    columns.bins,
                    plan.aperture[part],
                    plan.rim[part],
                    lines[part],
                    down[part],
                    power,
                )
                if leak:
                    subtract_leak(lines[part], plan.aperture[part], top, *leak)
                plan.probe.sample(whole, part, empty)
                lines[part] = fft.ifft(lines[part], norm="forward", overwrite_x=True)

        def back_along_columns(first: int, last: int) -> None:
            for left in range(first, last, wide):
                part = slice(left, min(left + wide, last))
                whole = fft.ifft(lines[:, part], axis=0, norm="forward")
                _untilt(whole, plan.ramps[0], plan.ramps[1][part], field, left)

        down_columns = partial(self._down_columns, hologram[: rows.used], level, strip)
        split(down_columns, columns.used, TILE)
        split(along_rows, rows.band, high)
        split(back_along_columns, columns.kept, wide)
        return Band(field, down, across.sum(0), empty)


@inner_loop
def _crop(
    whole: Complex,
    bins: np.ndarray,
    aperture: Float,
    rim: Float,
    band: Complex,
    down: Float,
    across: Float,
) -> None:
    """Copy the sideband's bins through the aperture, and sum the power by row and by column."""
    for y in range(band.shape[0]):
        total = outer = np.float32(0)
        for x in range(bins.size):
            value = whole[y, np.uint64(bins[x])]
            re, im = value.real * aperture[y, x], value.imag * aperture[y, x]
            band[y, x] = complex(re, im)
            across[x] += re * re + im * im
            total += re * re + im * im
            outer += rim[y, x] * (re * re + im * im)
        down[y, 0], down[y, 1] = total, outer


@inner_loop
def _untilt(whole: Complex, down: Complex, across: Complex, field: Complex, left: int) -> None:
    for y in range(field.shape[0]):
        source, target, turn = whole[y], field[y, left:], down[y]
        for x in range(across.size):
            target[x] = source[x] * across[x] * turn
