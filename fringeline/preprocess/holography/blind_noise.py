"""Estimate the noise in a wrapped phase that comes without its hologram.

Only what no sample looks like counts as noise: a level floor at the finest scale, the spikes of
speckle, vortices all over, or a level spectrum that ends at an aperture's edge. Anything else is
left as detail.
"""

import math
from typing import TypeVar

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.holography.cells import CELL
from fringeline.preprocess.holography.noise_spectrum import SIDE, band_limited_share
from fringeline.preprocess.holography.noise_sums import Cells, Squares, corners
from fringeline.preprocess.holography.phase_noise import LEAST, PhaseNoise, bounded

_FLOOR_GAIN = 1.32  # the variance of white noise over the geometric mean of its cells' checker
_SATURATED = 0.7  # rad^2 in the checker; wrapping keeps it under 1.2 however much noise there is
_POINTS = 0.88  # the checker over the finest band, in RMS: 1 to 1.2 for spikes, under 0.8 for edges
_TAILS = 1.15, 1.3  # of the finest band, with the twist's support and without; 1 for a normal law
_SPREAD = 3.55  # of the twist: 3.2 for a normal law, and more for speckle until it wraps
_SPREADS = 2.5, 9.0  # those of a camera's noise behind an aperture, from bright light to dim
_WRAPS = 0.3  # rad of typical finest band, from which wrapping hides the twist's tail
_GAP = 2.0  # speckle's tail thins out evenly, and a sample's specks or corners stand apart
_ROOM = 1.2  # the twist's median is sure to a tenth
_MAIN = 0.35  # speckle that explains less of the fine structure may be a rough sample's own spikes
_INCOHERENT = 0.4  # rad^2 in the widest band: 1 to 1.5 in pure noise, and 0.2 at 0 dB
_FEW_RESIDUES = 0.05  # for each rad^2 of the checker
_SPARE = 2.5  # by which the gain may fall short, for slight decorrelation of coarse speckle
_F = np.float32
_Level = TypeVar("_Level", float, Float)


def estimate_noise(wrapped: Float, bands: Float, stated_rad: float | None = None) -> PhaseNoise:
    """Return the noise that a wrapped phase shows.

    Parameters
    ----------
    wrapped : (rows, columns) float32 array
        The phase in radians. NaN pixels are left out.
    bands : float32 array
        Its `phase_bands`, with sides that divide by `CELL`.
    stated_rad : float, optional
        The noise's RMS, if it is known. Only its grain and its kind are then estimated.

    Returns
    -------
    PhaseNoise
        It has no light.
    """
    cells = Cells.of(wrapped, bands)
    present = cells.present
    floor = _F(_FLOOR_GAIN) * _typical(cells.checker, present)
    telling = _coherent(present, bands[3])
    seen = Squares.of(cells, wrapped, bands[0], floor, telling)
    gain, heavy = _speckle_gain(seen.residues), _has_heavy_tail(seen)
    explained = heavy and gain * seen.checker_share > _MAIN
    if stated_rad is not None:
        variance = np.full(present.shape, stated_rad**2, np.float32)
        spiky = heavy and seen.pointed > _POINTS
    elif spiky := explained and seen.pointed > _POINTS:
        variance = _F(gain) * _mean(cells.checker, present, 1, 3, 5)
    elif spiky := explained and seen.residues > _FEW_RESIDUES:
        variance = _of_vortices(cells)
    else:
        # Edges that run through every cell raise the floor, and hardly the twist's median.
        variance = floor * _F(min(_ROOM * seen.room, 1))
        variance *= 1 + np.square(np.square(variance / _F(_SATURATED)))
        smooth = seen.pointed < _POINTS and _SPREADS[0] < seen.spread < _SPREADS[1]
        if smooth and (share := band_limited_share(wrapped, bands, corners(telling, SIDE))):
            variance = np.maximum(variance, _F(share) * _typical(cells.finest, present))
    if stated_rad is None:
        variance = np.minimum(variance, _mean(cells.whole, present, 1, 3))
    sigma = math.sqrt(np.vdot(bounded(variance), present) / max(present.sum(), 1))
    rows, columns = wrapped.shape
    variance = variance.repeat(CELL, 1)[:, :columns].repeat(CELL, 0)[:rows]
    return PhaseNoise(variance, grain_of(sigma, seen.typical), spiky, telling=telling)


def speckle_ceiling(wrapped: Float, bands: Float) -> float:
    """Return the most variance, over the frame, that decorrelation can have in a phase."""
    cells = Cells.of(wrapped, bands)
    gain = _speckle_gain(float(cells.residues.sum() / (cells.checker.sum() + LEAST)))
    return _SPARE * gain * float(cells.checker.sum() / max(cells.present.sum(), 1))


def _coherent(present: Float, widest: Float) -> Float:
    """Leave out the pure noise round an object, which says nothing of the kind that is on it."""
    power = local_mean(np.square(widest[CELL // 2 :: CELL, CELL // 2 :: CELL]), 1, 2)
    kept = present * (power < _INCOHERENT)
    return kept if kept.sum() >= SIDE * SIDE / 2 else present


def _has_heavy_tail(seen: Squares) -> bool:
    """The twist shows it best, until heavy noise wraps it."""
    heavy = seen.tails > _TAILS[0] and seen.spread > _SPREAD
    heavy |= seen.tails > _TAILS[1] and seen.typical > _WRAPS
    return heavy and seen.gap < _GAP


def _of_vortices(cells: Cells) -> Float:
    """Return the variance of noise that outweighs its field here and there, and so has residues.

    An aperture leaves so little of it at the finest scale that the gain is taken locally. A dark
    surround's gain would make noise of all that lies within a pupil.
    """
    checker = _mean(cells.checker, cells.present, 1, 3)
    residues = _mean(cells.residues, cells.present, 1, 3)
    return _F(_SPARE) * _speckle_gain(residues / (checker + LEAST)) * checker


def grain_of(sigma: float, finest: float) -> float:
    """Return the grain of noise of this RMS, of which the finest band typically holds `finest`."""
    return min(max(1.16 * math.sqrt(sigma / (finest + 1e-9)) - 0.3, 1), 8)


def _speckle_gain(residues: _Level) -> _Level:
    """Return decorrelation's variance over the checker's, from the residues for each rad^2 of that.

    Coarse speckle has many residues, and little else at the finest scale. The curve is a fit to
    grains of 1 to 7 px and correlations of 0.7 to 0.995.
    """
    return (1.05 + 2.8 * residues + 6 * residues**2) ** 2


def _mean(sums: Float, present: Float, *spacings: int) -> Float:
    return local_mean(sums, *spacings) / (local_mean(present, *spacings) + _F(1e-9))


def _typical(sums: Float, present: Float) -> Float:
    """Return a geometric mean over 44 px, which a few edges hardly raise."""
    logs = present * np.log(sums / np.maximum(present, _F(1)) + LEAST)
    return np.exp(_mean(logs, present, 1, 1, 3))
