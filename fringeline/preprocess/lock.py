"""From a hologram to the sideband that a stream is locked to."""

import math

import numpy as np

from fringeline.angles import polar, wrap
from fringeline.arrays import Float
from fringeline.preprocess.carrier import Carrier, Sideband, choose_sideband, find_sideband
from fringeline.preprocess.demodulate import Demodulator
from fringeline.preprocess.flatten import background, fit_background
from fringeline.preprocess.sincos import sincos_filter


def measure_sideband(
    hologram: Float, carrier: Carrier | None = None, radius: float | None = None
) -> Sideband | None:
    """The carrier and band of a finite frame, or None without fringes. Given values are kept.

    The spectrum's peak leans towards the sample's own slopes. So the carrier is then moved until
    the typical part of the frame, the background, has no tilt.
    """
    found = find_sideband(hologram, near=carrier)
    if found is None:
        return None
    radius = radius or found.radius
    if carrier:
        return Sideband(carrier, radius)
    shape, mean = (hologram.shape[0], hologram.shape[1]), float(hologram.mean())
    row, column = found.carrier
    for _ in range(4):
        demodulator = Demodulator(shape, Sideband((row, column), radius))
        amplitude, phase = polar(demodulator(hologram, mean).field)
        shift = _tilt(phase, amplitude) / (2 * np.pi * np.array(demodulator.pitch))
        row, column = row + float(shift[0]), column + float(shift[1])
        if math.hypot(*shift) < radius / 20:
            break
    return Sideband(choose_sideband((row, column)), radius)


def _tilt(phase: Float, amplitude: Float) -> np.ndarray:
    """That of a flat background where a good part of the frame is one; else the typical tilt."""
    every = max(1, min(phase.shape) // 64)
    smooth = sincos_filter(phase, 1.5)
    flat = fit_background(smooth, 1, amplitude, plateau=True)
    rest = wrap(smooth - background((phase.shape[0], phase.shape[1]), flat))[::every, ::every]
    counts = np.histogram(rest, 64, (-np.pi, np.pi))[0]
    level = (counts + np.roll(counts, 1) + np.roll(counts, 2)).max() / rest.size
    return flat if level > 0.3 else fit_background(phase, 1, amplitude)
