"""From a hologram to the sideband that a stream is locked to."""

import math

import numpy as np
from scipy import ndimage

from fringeline.common.angles import polar, wrap
from fringeline.common.arrays import Float
from fringeline.preprocess.holography.carrier import (
    Carrier,
    Sideband,
    choose_sideband,
    find_sideband,
)
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.flatten import background, fit_background
from fringeline.preprocess.holography.sincos import sincos_filter

_INNER = np.s_[3:-3, 3:-3]  # the rim of a demodulated frame mixes with the opposite one


def measure_sideband(
    hologram: Float, carrier: Carrier | None = None, radius: float | None = None
) -> Sideband | None:
    """Measure a hologram's carrier and the radius of its band.

    The spectrum's peak leans towards the sample's own slopes. So the carrier is then moved until
    the typical part of the frame, the background, has no tilt.

    Parameters
    ----------
    hologram : (rows, columns) array
        A finite camera frame, in any unit of intensity.
    carrier : (float, float), optional
        A (row, column) carrier in cycles per pixel, which is kept as given.
    radius : float, optional
        The band's radius in cycles per pixel, which is kept as given.

    Returns
    -------
    Sideband or None
        The carrier and radius in cycles per pixel, or None if there are no fringes.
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
    """Return the frame's tilt in rad/px, as (row, column).

    It is the background's tilt if a good part of the frame is flat, and else the typical tilt.
    """
    every, shape = max(1, min(phase.shape) // 64), (phase.shape[0], phase.shape[1])
    smooth = sincos_filter(phase, 1.5)
    flat = fit_background(smooth, 1, amplitude, plateau=True)
    # Wrapped, the flanks of a grating can line up into a plane that is not there.
    surface = _plain_surface(phase)
    if surface is None:
        rest = wrap(smooth - background(shape, flat))[::every, ::every]
        level = max(_level_share(rest, 0.3), _level_share(wrap(rest + np.pi), 0.3)) > 0.3
        return flat if level else fit_background(phase, 1, amplitude)

    def less(tilt: np.ndarray) -> Float:
        return (surface - background(shape, tilt)[_INNER])[::every, ::every]

    typical = fit_background(phase, 1, amplitude)
    steps = np.array([np.median(np.diff(surface, axis=axis)) for axis in (0, 1)])  # for terraces
    profiles = surface.mean(1), surface.mean(0)
    mean = np.array([np.polyfit(np.arange(line.size), line, 1)[0] for line in profiles])
    best, sharpest = flat, 0.0
    for tilt in (flat, typical, steps):  # the more exact ones first
        if (share := _level_share(less(tilt), 0.08)) > 1.15 * sharpest:
            best, sharpest = tilt, share
    level = _level_share(less(best), 0.3) > 0.3
    rest = less(mean)
    if _only_ripples(rest) and not (level and sharpest > 1.5 * _level_share(rest, 0.08)):
        return mean
    return best if level else typical


def _only_ripples(surface: Float) -> bool:
    """Return whether the surface averages out within each of 4 x 4 parts.

    A step or a large object does not.
    """
    parts = [p.mean() for strip in np.array_split(surface, 4) for p in np.array_split(strip, 4, 1)]
    return bool(np.std(parts) < 0.3 * surface.std())


def _plain_surface(phase: Float) -> Float | None:
    """Return the inner part unwrapped and smoothed, or None if that depends on the path.

    A frame under 16 px a side gives None too.
    """
    if min(phase.shape) < 16:
        return None
    surface = np.unwrap(np.unwrap(phase[_INNER], axis=1), axis=0)
    plain = np.abs(np.diff(surface, axis=1)).max() <= np.pi
    return ndimage.gaussian_filter(surface, 1.5, mode="nearest") if plain else None


def _level_share(values: Float, within: float) -> float:
    """Return the largest share of the values that fits in a span of `within` radians."""
    ordered = np.sort(values, axis=None)
    reached = np.searchsorted(ordered, ordered + within) - np.arange(ordered.size)
    return float(reached.max() / ordered.size)
