"""From a hologram to the sideband that a stream is locked to."""

import math

import numpy as np

from fringeline.angles import polar
from fringeline.arrays import Float
from fringeline.preprocess.carrier import Carrier, Sideband, choose_sideband, find_sideband
from fringeline.preprocess.demodulate import Demodulator
from fringeline.preprocess.flatten import fit_background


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
        amplitude, phase = polar(demodulator.field(demodulator.spectrum(hologram, mean)))
        shift = fit_background(phase, 1, amplitude) / (2 * np.pi * np.array(demodulator.pitch))
        row, column = row + float(shift[0]), column + float(shift[1])
        if math.hypot(*shift) < radius / 20:
            break
    return Sideband(choose_sideband((row, column)), radius)
