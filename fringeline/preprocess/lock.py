"""From a hologram to the sideband that a stream is locked to."""

import math

import numpy as np
from scipy import ndimage

from fringeline.angles import polar, wrap
from fringeline.arrays import Float
from fringeline.preprocess.carrier import Carrier, Sideband, choose_sideband, find_sideband
from fringeline.preprocess.demodulate import Demodulator
from fringeline.preprocess.flatten import background, fit_background
from fringeline.preprocess.sincos import sincos_filter

_INNER = np.s_[3:-3, 3:-3]  # the rim of a demodulated frame mixes with the opposite one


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
    every, shape = max(1, min(phase.shape) // 64), (phase.shape[0], phase.shape[1])
    smooth = sincos_filter(phase, 1.5)
    flat = fit_background(smooth, 1, amplitude, plateau=True)
    # Wrapped, the flanks of a grating can line up into a plane that is not there.
    surface = _plain_surface(phase)
    if surface is None:
        rest = wrap(smooth - background(shape, flat))[::every, ::every]
        return flat if _level_share(rest, True) > 0.3 else fit_background(phase, 1, amplitude)

    def less(tilt: np.ndarray) -> Float:
        return (surface - background(shape, tilt)[_INNER])[::every, ::every]

    profiles = surface.mean(1), surface.mean(0)
    mean = np.array([np.polyfit(np.arange(line.size), line, 1)[0] for line in profiles])
    if _level_share(less(flat)) > np.clip(_level_share(less(mean)) - 0.03, 0.3, 0.45):
        return flat
    typical = fit_background(phase, 1, amplitude)
    # One large object draws the mean tilt, and still skews what is left; a grating does not.
    left = less(mean) - less(mean).mean()
    return mean if abs(np.mean(left**3)) < 0.5 * left.std() ** 3 else typical


def _plain_surface(phase: Float) -> Float | None:
    """The inner part, unwrapped and smoothed, if every path through it gives the same."""
    if min(phase.shape) < 16:
        return None
    surface = np.unwrap(np.unwrap(phase[_INNER], axis=1), axis=0)
    plain = np.abs(np.diff(surface, axis=1)).max() <= np.pi
    return ndimage.gaussian_filter(surface, 1.5, mode="nearest") if plain else None


def _level_share(values: Float, wrapped: bool = False) -> float:
    """The largest share of the values that lies within 0.3 rad."""
    bins = np.floor(values.ravel() * (32 / np.pi)).astype(int)
    counts = np.bincount(bins % 64 if wrapped else bins - bins.min(), minlength=64)
    return float((counts + np.roll(counts, 1) + np.roll(counts, 2)).max() / values.size)
