"""From raw OCT spectra to a B-scan in dB."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fringeline.common.arrays import Complex, Float, Mask
from fringeline.common.errors import FringelineError
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.fixed_pattern import find_fixed_pattern
from fringeline.preprocess.oct.profiles import LEAST_POWER as LEAST_POWER
from fringeline.preprocess.oct.profiles import TAPS, Correction, Rows, corrected, depth_profiles
from fringeline.preprocess.oct.running import extended

MOST_BIT_SHIFT = 15
_SAMPLED = 128  # A-scans, or up to twice as many, that stand for a frame
_ENVELOPE = 1 / 24  # of a spectrum: the sigma of a blur that leaves the source and no fringes
FEWEST_FOR_PATTERN = 16  # A-scans
WindowName = Literal["hann", "hamming", "blackman", "tukey", "none"]


def _tukey(samples: int) -> np.ndarray:
    """Return a window whose middle half is flat."""
    from_end = 1 - np.abs(np.linspace(-1, 1, samples))
    return np.sin(np.pi * np.minimum(from_end, 0.5)) ** 2


_WINDOWS: dict[WindowName, Callable[[int], np.ndarray]] = {
    "hann": np.hanning,
    "hamming": np.hamming,
    "blackman": np.blackman,
    "tukey": _tukey,
    "none": np.ones,
}


@dataclass(frozen=True)
class Transform:
    """How a corrected spectrum becomes a depth profile."""

    window: WindowName = "hann"
    zero_padding: int = 1  # the FFT's length over the spectrum's
    depth_range: tuple[int, int] | None = None  # the first row, and the one after the last


class Scan(NamedTuple):
    """One reconstructed B-scan, with depth down the rows."""

    decibels: Float
    fixed: Mask  # the rows from which a fixed pattern was subtracted
    field: Complex | None  # the complex scan of which that is the power, if it was asked for


Dense = Callable[[np.ndarray, Float, Complex, int, bool], tuple[Float, Complex | None]]
"""The work on all A-scans: `dense(spectra, dark, fixed, dispersion_sign, with_field)`.

With `field = matrix(dispersion_sign) @ (spectra - dark).T - fixed[:, None]`, it returns
`10 * log10(abs(field) ** 2 + LEAST_POWER)`, and `field` or None.
"""


class Reconstructor:
    """Turn raw OCT spectra into B-scans in dB, where a fringe of unit amplitude gives 0 dB.

    The steps are background subtraction, k-linearisation, dispersion correction, a window and an
    FFT.

    Parameters
    ----------
    samples : int
        The length of each spectrum.
    calibration : Calibration
        The corrections, for spectra of that length.
    background : (spectra, samples) array or None
        Spectra in counts whose mean is subtracted. With None, the calibration's dark spectra are
        used and, unless one is of the reference arm, the smooth envelope of each frame's rest.
    transform : Transform, optional
        By default a Hann window, no padding and all depths.

    Attributes
    ----------
    rows : slice
        The rows of the whole depth that a B-scan has.
    row_um, wavelength_nm : float or None
        The depth in air of one row, and the centre wavelength, if the calibration has wavelengths.

    Raises
    ------
    FringelineError
        If the calibration has another length, its `klinear` is not pixel positions, or the depth
        range reaches beyond the scan.
    """

    def __init__(
        self,
        samples: int,
        calibration: Calibration,
        background: Float | None,
        transform: Transform | None = None,
    ) -> None:
        calibration.check_fits(samples)
        transform = transform or Transform()
        dark = calibration.dark(samples) if background is None else background.mean(0)
        self._dark = np.asarray(dark, np.float32)
        self._has_source = background is not None or calibration.dark_ref is not None
        reach = int(4 * (sigma := _ENVELOPE * samples) + 0.5)
        blur = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        self._blur = blur / blur.sum()
        positions = calibration.positions(samples)
        # Lanczos taps: linear interpolation would dim deep reflectors by several dB.
        taps = np.floor(positions)[:, None] + np.arange(1 - TAPS // 2, 1 + TAPS // 2)
        distance = taps - positions[:, None]
        weights = np.sinc(distance) * np.sinc(distance / (TAPS / 2))
        self._taps = taps.clip(0, samples - 1).astype(np.int32)
        self._weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        window = _WINDOWS[transform.window](samples)
        turn = np.exp(1j * calibration.phase(samples))
        self._factor = (2 * window / window.sum() * turn).astype(np.complex64)

        self._zoom, self._length = transform.zero_padding, transform.zero_padding * samples
        self._depth = samples // 2 * self._zoom
        self.rows = slice(*transform.depth_range or (0, self._depth))
        if self.rows.stop > self._depth:
            raise FringelineError(
                f"depth_range ends at row {self.rows.stop}, but spectra of {samples} samples give"
                f" {self._depth} rows."
            )
        # With the spectrum's middle as its origin, a reflector's phase is level across its peak.
        delay = np.pi * (samples - 1) / self._length * np.arange(self._depth)
        self._centring = np.exp(1j * delay).astype(np.complex64)
        light = calibration.wavenumbers(samples)
        self._falling = bool(light and light.step < 0)
        self.row_um = light.row_um(self._length) if light else None
        self.wavelength_nm = light.centre_nm if light else None

    def __call__(
        self,
        spectra: np.ndarray,
        dispersion_sign: int = 1,
        fixed_pattern: bool = True,
        with_field: bool = False,
        dense: Dense | None = None,
    ) -> Scan:
        """Reconstruct one B-scan.

        Parameters
        ----------
        spectra : (A-scans, samples) array
            The raw spectra in counts, as the camera's integers or as float32.
        dispersion_sign : {1, -1}
            The sign with which the calibration's dispersion is applied.
        fixed_pattern : bool
            Whether to subtract what all A-scans share. This needs at least 16 finite A-scans.
        with_field : bool
            Whether to keep the complex scan. Its phase rises as a scatterer leaves zero delay.
            Without wavelengths, that holds only if the wavenumber rises along the spectrum.
        dense : Dense, optional
            Does the work on all A-scans in the CPU's place.

        Returns
        -------
        Scan
            Its images are (rows, A-scans).
        """
        sample = some_spectra(spectra, _SAMPLED)
        dark, fixed = self._dark_for(sample), np.zeros(self._depth, np.complex64)
        if fixed_pattern and len(sample) >= FEWEST_FOR_PATTERN:
            fixed[:] = find_fixed_pattern(self._whole(sample, dark, dispersion_sign), self._zoom)
        fixed = fixed[self.rows]
        decibels, field = (dense or self.dense)(spectra, dark, fixed, dispersion_sign, with_field)
        return Scan(decibels, fixed != 0, field)

    def dense(
        self,
        spectra: np.ndarray,
        dark: Float,
        fixed: Complex,
        dispersion_sign: int,
        with_field: bool,
    ) -> tuple[Float, Complex | None]:
        """Do the work that `Dense` describes on the CPU."""
        rows = Rows(self._length, self.rows.start, self._centring[self.rows], self._falling, fixed)
        correction = self._correction(dark, dispersion_sign)
        decibels, field = depth_profiles(spectra, correction, rows, True, with_field)
        return decibels, field if with_field else None

    def matrix(self, dispersion_sign: int) -> Complex:
        """Return the (rows, samples) matrix that turns a spectrum less its dark into a field.

        It holds the resampling, the dispersion, the window, the FFT and the depth range.
        """
        samples = len(self._dark)
        units, none = np.eye(samples, dtype=np.float32), np.zeros(samples, np.float32)
        return self._whole(units, none, dispersion_sign)[self.rows]

    def fringes(self, spectra: Float) -> Complex:
        """Return finite spectra as they enter the FFT, corrected and as (samples, A-scans)."""
        return corrected(spectra, self._correction(self._dark_for(spectra), 1))

    def field(self, spectra: Float, dispersion_sign: int) -> tuple[Complex, Complex]:
        """Return the complex scan of a few finite spectra at all depths, and its fixed pattern."""
        field = self._whole(spectra, self._dark_for(spectra), dispersion_sign)
        if len(spectra) < FEWEST_FOR_PATTERN:
            return field, np.zeros(len(field), np.complex64)
        return field, find_fixed_pattern(field, self._zoom)

    def _dark_for(self, sample: Float) -> Float:
        if self._has_source:
            return self._dark
        # Only the source's envelope: the whole mean spectrum would take a mirror with it.
        rest = sample.sum(0) / max(len(sample), 1) - self._dark
        wide = extended(rest, len(self._blur) // 2, "symmetric")
        return self._dark + np.convolve(wide, self._blur, "valid").astype(np.float32)

    def _correction(self, dark: Float, dispersion_sign: int) -> Correction:
        factor = self._factor if dispersion_sign > 0 else self._factor.conj()
        return Correction(np.asarray(dark, np.float32), self._taps, self._weights, factor)

    def _whole(self, spectra: Float, dark: Float, dispersion_sign: int) -> Complex:
        """Return the complex scan at all depths."""
        rows = Rows(self._length, 0, self._centring, self._falling, np.zeros_like(self._centring))
        correction = self._correction(dark, dispersion_sign)
        return depth_profiles(spectra, correction, rows, False, True)[1]


def some_spectra(spectra: np.ndarray, count: int) -> Float:
    """Return the finite ones among `count` evenly spread spectra, or up to twice as many."""
    sample = np.asarray(spectra[:: max(1, len(spectra) // count)], np.float32)
    return sample if (finite := np.isfinite(sample).all(1)).all() else sample[finite]


def shifted(spectra: np.ndarray, bits: int) -> np.ndarray:
    """Return counts without their lowest bits. Floats, which may be means, are only divided."""
    if not bits:
        return spectra
    return spectra >> bits if spectra.dtype.kind in "ui" else spectra / 2**bits
