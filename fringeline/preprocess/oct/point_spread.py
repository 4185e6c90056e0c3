"""Measure an OCT instrument's axial point-spread function, and its roll-off with depth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.reconstruct import Reconstructor, Transform, some_spectra

ZOOM = 8  # rows of a profile for each bin
ROLL_OFF_DB = 6
_AVERAGED = 16  # A-scans, or up to twice as many


@dataclass(frozen=True)
class Peak:
    """A mirror's peak. Lengths are in bins, which are the rows of a scan without padding."""

    depth: float
    width: float  # in full, at half of its amplitude
    decibels: float


def profile(spectra: Float, calibration: Calibration, sign: int = 1) -> np.ndarray:
    """Return the mean power of some spectra in dB, with `ZOOM` rows for each bin of depth."""
    reconstruct = Reconstructor(spectra.shape[1], calibration, None, Transform(zero_padding=ZOOM))
    scan = reconstruct(some_spectra(spectra, _AVERAGED), sign, fixed_pattern=False).decibels
    return 10 * np.log10(np.mean(10 ** (scan.astype(float) / 10), 1))


def peak_of(decibels: np.ndarray, first_bin: float = 0) -> Peak:
    """Return the highest peak of a `profile`, from this bin on."""
    first = int(first_bin * ZOOM)
    top = first + int(decibels[first:].argmax())
    amplitude = 10 ** ((decibels - decibels[top]) / 20)
    width = _half_width(amplitude[top:]) + _half_width(amplitude[top::-1])
    return Peak(top / ZOOM, width / ZOOM, float(decibels[top]))


def transform_limit(amplitude: np.ndarray, positions: np.ndarray) -> float:
    """Return the width in bins that a fringe of this amplitude has if its phase is straight.

    Parameters
    ----------
    amplitude : (samples,) array
        The fringe's amplitude at each pixel.
    positions : (samples,) array
        The pixel positions that lie evenly in wavenumber.
    """
    samples = len(amplitude)
    even = np.interp(positions, np.arange(samples), amplitude) * np.hanning(samples)
    spread = np.abs(fft.rfft(even, ZOOM * samples))
    return 2 * _half_width(spread / spread[0]) / ZOOM


def roll_off(peaks: Sequence[Peak]) -> tuple[float, float | None]:
    """Return the fall in dB from the shallowest peak to the deepest, and the depth of 6 dB.

    That depth is in bins, and is None if no peak has fallen so far.
    """
    depths, levels = np.array(sorted((peak.depth, peak.decibels) for peak in peaks)).T
    falls = levels[0] - levels
    if falls.max() < ROLL_OFF_DB:
        return float(falls[-1]), None
    past = int((falls >= ROLL_OFF_DB).argmax())
    pair = np.s_[past - 1 : past + 1]
    return float(falls[-1]), float(np.interp(ROLL_OFF_DB, falls[pair], depths[pair]))


def _half_width(amplitude: np.ndarray) -> float:
    """Return the number of rows in which an amplitude falls from 1 to a half."""
    under = int((amplitude < 0.5).argmax())
    if not under:
        return len(amplitude)
    return float(under - (0.5 - amplitude[under]) / (amplitude[under - 1] - amplitude[under]))
