"""Recover the complex field of an off-axis hologram, on its sideband's own grid."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from fringeline.arrays import Complex, Float, Shape
from fringeline.compiled import kernel
from fringeline.parallel import in_two
from fringeline.preprocess.carrier import Sideband

_BLOCK = 32  # rows transformed at a time, so that they stay in the cache
_SMALLEST_GRID = 96  # a narrow band is interpolated, or its fringes would be 2 px wide
_SOFT_EDGE = 0.12  # share of the aperture's radius that fades out; a hard edge rings


@dataclass(frozen=True)
class _Axis:
    padded: int  # length of the forward transform
    band: int  # length of the inverse transform
    used: int  # camera pixels that go in
    kept: int  # result pixels that lie on the frame, not on its padding
    bins: np.ndarray  # the sideband's bins, in the order that the inverse transform wants
    frequencies: Float  # theirs, in cycles per camera pixel from the carrier
    ramp: Complex  # takes out the fraction of a bin by which the crop misses the carrier


def _fast_lengths(least: int, most: float) -> list[int]:
    lengths = [fft.next_fast_len(least, real=True)]
    while (following := fft.next_fast_len(lengths[-1] + 1, real=True)) <= most:
        lengths.append(following)
    return lengths


def _plan_axis(length: int, carrier: float, radius: float) -> _Axis:
    def cost(pair: tuple[int, int]) -> float:
        # Prefer a grid whose last pixel ends where the frame does, then a small one.
        kept = length * pair[1] / pair[0]
        return abs(kept - round(kept)) + 2 * pair[0] / length + 2 * math.log(kept)

    pairs = []
    for padded in _fast_lengths(length, 1.1 * length):
        fewest = min(_SMALLEST_GRID, padded // 3)
        least = min(max(math.ceil(2 * radius * padded), fewest), padded)
        pairs += [(padded, band) for band in _fast_lengths(least, min(1.12 * least, padded))]
    padded, band = min(pairs, key=cost)
    kept, centre = round(length * band / padded), round(carrier * padded)
    offsets = np.rint(fft.fftfreq(band) * band).astype(np.int64)
    miss = carrier * padded - centre
    frequencies = ((offsets - miss) / padded).astype(np.float32)
    ramp = np.exp(-2j * np.pi * miss * np.arange(kept) / band).astype(np.complex64)
    # The transform is periodic: a gap keeps the far edge's phase out of the first result pixel.
    used = min(length, padded + 1 - round(padded / band))
    return _Axis(padded, band, used, kept, (centre + offsets) % padded, frequencies, ramp)


class Demodulator:
    """For a + b cos(2 pi (f_row y + f_column x) + phase), gives the field b exp(i phase).

    Result pixel (i, j) lies on camera pixel (i x pitch[0], j x pitch[1]).
    """

    def __init__(self, frame_shape: Shape, sideband: Sideband) -> None:
        self.frame_shape, self.sideband = frame_shape, sideband
        self._rows, self._columns = rows, columns = [
            _plan_axis(n, f, sideband.radius)
            for n, f in zip(frame_shape, sideband.carrier, strict=True)
        ]
        self.shape = rows.kept, columns.kept
        self.pitch = rows.padded / rows.band, columns.padded / columns.band
        distance = np.hypot(rows.frequencies[:, None], columns.frequencies) / sideband.radius
        fade = np.sin(np.pi / 2 * np.clip((1 - distance) / _SOFT_EDGE, 0, 1)) ** 2
        self._aperture = (fade * 2 / (rows.padded * columns.padded)).astype(np.float32)
        self._ramp = rows.ramp[:, None] * columns.ramp
        # A real transform stores half the bins; the others are conjugates of their mirror images.
        mirrored = columns.bins > columns.padded // 2
        self._source = np.where(mirrored, columns.padded - columns.bins, columns.bins)
        self._mirrored = mirrored
        self._strip = np.zeros((rows.padded, columns.band), np.complex64)

    def spectrum(self, hologram: np.ndarray, mean: float) -> Complex:
        """The sideband of a finite frame, through the aperture."""

        def transform(first: int, last: int) -> None:
            block = np.zeros((_BLOCK, self._columns.padded), np.float32)
            for top in range(first, last, _BLOCK):
                count = min(_BLOCK, last - top)
                _centre(hologram[top : top + count], np.float32(mean), self._columns.used, block)
                _pick(fft.rfft(block[:count]), self._source, self._mirrored, self._strip[top:])

        in_two(transform, self._rows.used)
        band = np.empty(self._aperture.shape, np.complex64)

        def columns(first: int, last: int) -> None:
            whole = fft.fft(self._strip[:, first:last], axis=0)
            band[:, first:last] = whole[self._rows.bins] * self._aperture[:, first:last]

        in_two(columns, band.shape[1])
        return band

    def balance(self, spectrum: Complex) -> tuple[float, tuple[float, float]]:
        """The variance that the fringes give the frame, and their mean offset from the carrier."""
        down, across = _marginal_power(spectrum)
        total = float(down.sum())
        if total == 0:
            return 0.0, (0.0, 0.0)
        offset = down @ self._rows.frequencies / total, across @ self._columns.frequencies / total
        filled = self._rows.used * self._columns.used / (self._rows.padded * self._columns.padded)
        return total / 2 / filled, (float(offset[0]), float(offset[1]))

    def field(self, spectrum: Complex) -> Complex:
        whole = fft.ifft2(spectrum, norm="forward")
        return np.asarray(whole[: self.shape[0], : self.shape[1]] * self._ramp)


@kernel
def _centre(rows: np.ndarray, mean: np.float32, used: int, block: Float) -> None:
    for y in range(rows.shape[0]):
        source, target = rows[y], block[y]
        for x in range(used):
            target[x] = np.float32(source[x]) - mean


@kernel
def _pick(half: Complex, source: np.ndarray, mirrored: np.ndarray, out: Complex) -> None:
    for y in range(half.shape[0]):
        for x in range(source.size):
            value = half[y, source[x]]
            out[y, x] = value.conjugate() if mirrored[x] else value


@kernel
def _marginal_power(spectrum: Complex) -> tuple[Float, Float]:
    down = np.zeros(spectrum.shape[0], np.float32)
    across = np.zeros(spectrum.shape[1], np.float32)
    for y in range(spectrum.shape[0]):
        total = np.float32(0)
        for x in range(spectrum.shape[1]):
            power = spectrum[y, x].real ** 2 + spectrum[y, x].imag ** 2
            total += power
            across[x] += power
        down[y] = total
    return down, across
