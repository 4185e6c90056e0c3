"""From a hologram to the sideband that a stream is locked to."""

import math
from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.holography.aperture import Sideband, clutter, fit_aperture
from fringeline.preprocess.holography.carrier import band_power, choose_sideband, find_band
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.power import Frequency, PowerSpectrum, signed
from fringeline.preprocess.holography.tilt import median_slope

_ROUNDS = 6
_SETTLED = 1 / 20  # of the aperture's radius: after a smaller correction it held the same light
_FAINT = 0.1  # of the power that a band had: less than a shadow or a drift leaves
_FAINTEST = 0.003  # the same, for fringes that the band would have hidden; a filter leaves more
_ALIKE = 3.0  # the factor between two powers that noise and flicker stay within
_SAME_PLACE = 0.1  # of the carrier


@dataclass(frozen=True)
class Sighting:
    """What a search of one frame found."""

    sideband: Sideband
    centre: Frequency  # of the band's power
    power: float  # in grey levels squared
    clutter: float  # as the function of that name gives it
    density: np.ndarray  # the whole spectrum, as in `PowerSpectrum`

    def is_stray(self, earlier: "Sighting") -> bool:
        """Return whether these are faint fringes that stood beside an earlier band all along.

        A cover glass makes such fringes, and they are all that is left when a beam is blocked.
        """
        away = min(apart(self.centre, earlier.centre, side) for side in (1, -1))
        if away < _SAME_PLACE * math.hypot(*earlier.centre) or self.power > _FAINT * earlier.power:
            return False
        middle, before = np.s_[2:-2, 2:-2], earlier._about(self.centre)
        now, then = self._about(self.centre)[middle].max(), before[middle].max()
        stood_out = then == before.max() and _ALIKE * np.median(before) < then < _ALIKE * now
        return bool(now < _ALIKE * then and (stood_out or self.power < _FAINTEST * earlier.power))

    def _about(self, place: Frequency) -> np.ndarray:
        """Return the density in 7 x 7 cells about a frequency."""
        sides = zip(place, self.density.shape, strict=True)
        return self.density[np.ix_(*((round(f * n) + np.arange(-3, 4)) % n for f, n in sides))]


def apart(one: Frequency, other: Frequency, side: int = 1) -> float:
    """Return the distance between two carriers, or from one to the other's mirror image."""
    return math.hypot(*signed(np.subtract(one, side * np.array(other))))


def search(
    hologram: Float, carrier: Frequency | None = None, radius: float | None = None
) -> Sighting | None:
    """Find a hologram's fringes, their carrier and the aperture that holds their band.

    The band's centre leans towards the sample's own slopes, so the carrier is then moved until
    the phase's `median_slope` is zero.

    Parameters
    ----------
    hologram : (rows, columns) array
        A finite camera frame, in any unit of intensity.
    carrier : (float, float), optional
        A (row, column) carrier in cycles per pixel, which is kept as given.
    radius : float, optional
        The radius of a round aperture in cycles per pixel, which is kept as given.

    Returns
    -------
    Sighting or None
        None if there are no fringes.
    """
    spectrum = PowerSpectrum(hologram)
    centre = find_band(spectrum, carrier)
    if centre is None:
        return None

    def about(carrier: Frequency) -> Sideband:
        return Sideband(carrier, radius) if radius else fit_aperture(spectrum, carrier)

    shape = hologram.shape[0], hologram.shape[1]
    sideband = about(carrier or centre)
    for _ in range(0 if carrier else _ROUNDS):
        demodulator = Demodulator(shape, sideband)
        seen = demodulator(hologram)
        shift = median_slope(seen.field, seen.noise) / (2 * np.pi * np.array(demodulator.pitch))
        row, column = signed(sideband.carrier + shift).tolist()
        sideband = about(choose_sideband((row, column)))
        if math.hypot(*shift) < _SETTLED * sideband.radius:
            break
    density = spectrum.density.astype(np.float32)
    return Sighting(
        sideband, centre, band_power(spectrum, centre), clutter(spectrum, sideband), density
    )
