"""Lay a sideband's own grid over a frame, at lengths that transform fast."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Float


@dataclass(frozen=True)
class Axis:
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


def plan_axis(length: int, carrier: float, width: float) -> Axis:
    """Plan one axis of a frame, for a band of this width about the carrier, in cycles per px."""

    def cost(pair: tuple[int, int]) -> float:
        # Prefer a grid whose last pixel ends where the frame does, then a small one.
        kept = length * pair[1] / pair[0]
        return abs(kept - round(kept)) + 2 * pair[0] / length + 2 * math.log(kept)

    pairs = []
    for padded in _fast_lengths(length, 1.1 * length):
        least = min(math.ceil(width * padded), padded)
        pairs += [(padded, band) for band in _fast_lengths(least, min(1.12 * least, padded))]
    padded, band = min(pairs, key=cost)
    kept, centre = round(length * band / padded), round(carrier * padded)
    offsets = np.rint(fft.fftfreq(band) * band).astype(np.int64)
    miss = carrier * padded - centre
    frequencies = ((offsets - miss) / padded).astype(np.float32)
    ramp = np.exp(-2j * np.pi * miss * np.arange(kept) / band).astype(np.complex64)
    # The transform is periodic: a gap keeps the far edge's phase out of the first result pixel.
    used = min(length, padded + 1 - round(padded / band))
    return Axis(padded, band, used, kept, (centre + offsets) % padded, frequencies, ramp)
