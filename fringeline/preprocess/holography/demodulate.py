"""Recover the complex field of an off-axis hologram, on its sideband's own grid."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Float, Shape
from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import split
from fringeline.common.smoothing import enlarge
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.edges import (
    EdgeLeak,
    Ends,
    rim_level,
    subtract_leak,
)
from fringeline.preprocess.holography.grid import plan_axis
from fringeline.preprocess.holography.noise import NoiseProbe
from fringeline.preprocess.holography.pruned_dft import TILE, PrunedDft
from fringeline.preprocess.holography.shot_noise import ShotNoise

_BLOCK = 72  # rows or columns transformed at a time, so that they stay in the cache
_SMALLEST_GRID = 96  # a narrow band is interpolated, or its fringes would be 2 px wide
_SOFT_EDGE = 0.12  # share of the aperture's radius that fades out; a hard edge rings
_SOFT_OUTLINE = 0.25  # that of a widened aperture, whose edge comes close to the zero order


def _even_block(length: int) -> int:
    """Return a size of at most `_BLOCK` that cuts a length into an even number of like blocks."""
    return math.ceil(length / (2 * math.ceil(length / (2 * _BLOCK))))


@dataclass(frozen=True)
class Demodulated:
    field: Complex
    noise: float  # the RMS that the camera's noise adds to it
    variance: float  # what the fringes add to the frame's
    offset: tuple[float, float]  # of the band's power from the carrier, in cycles per pixel
    rim: float  # the share of that power in the outer quarter of the radius
    unevenness: Float | None = None  # the noise's RMS over `noise`, in blocks that cover the frame

    def local_noise(self) -> float | Float:
        """Return the noise's RMS, for each pixel of the field if the light is uneven."""
        if self.unevenness is None:
            return self.noise
        return enlarge(
            self.unevenness * np.float32(self.noise), (len(self.field), self.field.shape[1])
        )


class Demodulator:
    """Recover the field b exp(i phase) from a + b cos(2 pi (f_row y + f_column x) + phase).

    Parameters
    ----------
    frame_shape : (int, int)
        The holograms' rows and columns.
    sideband : Sideband
        The carrier (f_row, f_column) and the aperture, in cycles per pixel.

    Attributes
    ----------
    shape : (int, int)
        The field's rows and columns.
    pitch : (float, float)
        Result pixel (i, j) lies on camera pixel (i x pitch[0], j x pitch[1]).
    resolution : float
        The size of the finest detail that the aperture passes, in result px.
    """

    def __init__(self, frame_shape: Shape, sideband: Sideband) -> None:
        self.frame_shape, self.sideband = frame_shape, sideband
        # One width for both axes, so that round things stay round.
        width = max(sideband.width, min(_SMALLEST_GRID / min(frame_shape), 1 / 3))
        self._rows, self._columns = rows, columns = [
            plan_axis(n, f, width) for n, f in zip(frame_shape, sideband.carrier, strict=True)
        ]
        self.shape = rows.kept, columns.kept
        self.pitch = rows.padded / rows.band, columns.padded / columns.band
        self.resolution = 1 / (2 * float(sideband.radii.mean()) * min(self.pitch))
        distance = sideband.depth(rows.frequencies[:, None], columns.frequencies)
        soft = _SOFT_OUTLINE if sideband.outline else _SOFT_EDGE
        fade = np.sin(np.pi / 2 * np.clip((1 - distance) / soft, 0, 1)) ** 2
        self._aperture = (fade * 2 / (rows.padded * columns.padded)).astype(np.float32)
        self._ends = Ends(rows, fade[:, 0]), Ends(columns, fade[0])
        self._ramps = [
            (axis.ramp / ends.amplitudes).astype(np.complex64)
            for axis, ends in zip((rows, columns), self._ends, strict=True)
        ]
        self._rim = (distance > 0.75).astype(np.float32)
        self._probe = NoiseProbe(sideband, rows, columns)
        self._shot_noise = ShotNoise(sideband)
        self._noise_gain = float(np.square(self._aperture, dtype=float).sum())
        leaks = EdgeLeak.reaches(sideband)
        self._leak = EdgeLeak((rows, columns), sideband.carrier) if leaks else None
        self._down_columns = PrunedDft(rows.padded, rows.bins)

    def __call__(self, hologram: np.ndarray) -> Demodulated:
        """Demodulate one hologram.

        Parameters
        ----------
        hologram : array of `frame_shape`
            A finite, C-ordered camera frame.

        Returns
        -------
        Demodulated
            The complex64 field of `shape`, in the hologram's unit, and measures of its band.
        """
        rows, columns = self._rows, self._columns
        high, wide = _even_block(rows.band), _even_block(columns.kept)
        strip = np.empty((rows.band, columns.padded), np.complex64)
        strip[:, columns.used :] = 0
        down = np.empty((rows.band, 2), np.float32)  # all power, and that at the rim
        across = np.zeros((-(-rows.band // high), columns.band), np.float32)  # by block
        empty = np.empty(self._probe.bins.shape, np.float32)
        lines = np.empty(self._aperture.shape, np.complex64)
        field = np.empty(self.shape, np.complex64)

        level = rim_level(hologram)
        leak = self._leak and self._leak(hologram, level)

        def along_rows(first: int, last: int) -> None:
            for top in range(first, last, high):
                part = slice(top, min(top + high, last))
                whole, power = fft.fft(strip[part], overwrite_x=True), across[top // high]
                _crop(
                    whole,
                    columns.bins,
                    self._aperture[part],
                    self._rim[part],
                    lines[part],
                    down[part],
                    power,
                )
                if leak:
                    subtract_leak(lines[part], self._aperture[part], top, *leak)
                self._probe.sample(whole, part, empty)
                lines[part] = fft.ifft(lines[part], norm="forward", overwrite_x=True)

        def back_along_columns(first: int, last: int) -> None:
            for left in range(first, last, wide):
                part = slice(left, min(left + wide, last))
                whole = fft.ifft(lines[:, part], axis=0, norm="forward")
                _untilt(whole, self._ramps[0], self._ramps[1][part], field, left)

        down_columns = partial(self._down_columns, hologram[: rows.used], level, strip)
        split(down_columns, columns.used, TILE)
        split(along_rows, rows.band, high)
        split(back_along_columns, columns.kept, wide)
        self._ends[0].turn_back(field)
        self._ends[1].turn_back(field.T)
        total, outer = down.sum(0).tolist()
        offset = np.array([down[:, 0] @ rows.frequencies, across.sum(0) @ columns.frequencies]) / (
            total or 1
        )
        filled = rows.used * columns.used / (rows.padded * columns.padded)
        noise = self._probe.power(empty) * self._noise_gain
        variance = max(total - noise, 0) / 2 / filled
        return Demodulated(
            field,
            math.sqrt(noise / filled),
            variance,
            (float(offset[0]), float(offset[1])),
            outer / (total or 1),
            self._shot_noise(hologram, math.sqrt(2 * variance)),
        )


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
