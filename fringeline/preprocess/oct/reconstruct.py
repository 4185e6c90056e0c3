"""From raw OCT spectra to a B-scan in dB."""

import difflib
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from scipy import fft, ndimage

from fringeline.common.arrays import Complex, Float, Index, Mask
from fringeline.common.compiled import kernel
from fringeline.common.errors import FringelineError
from fringeline.common.parallel import split
from fringeline.preprocess.oct.fixed_pattern import find_fixed_pattern

_TAPS = 8
_BLOCK = 32  # A-scans transformed at a time, so that they stay in the cache


class Calibration(BaseModel):
    """A spectrometer's corrections, each with one value for each sample of a spectrum.

    Whatever is left out is not corrected.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    format: int = 1
    klinear: list[float] | None = None  # the pixel positions that lie evenly in wavenumber
    dispersion: list[float] | None = None  # radians
    dark_ref: list[float] | None = None  # the reference arm alone
    dark_sample: list[float] | None = None  # the sample arm alone
    dark_not: list[float] | None = None  # neither

    @model_validator(mode="before")
    @classmethod
    def _no_misspelling(cls, given: Any) -> Any:
        """Reject a key that looks misspelt. Other keys pass, since devices add their own."""
        for key in given.keys() - cls.model_fields.keys() if isinstance(given, dict) else ():
            absent = cls.model_fields.keys() - given.keys() - {"format"}
            if meant := difflib.get_close_matches(key.casefold(), absent, 1, 0.85):
                raise ValueError(f"it has {key!r}; did you mean {meant[0]!r}")
        return given

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            calibration = cls.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            why = f"{where} {first['msg'].removeprefix('Value error, ')}".strip()
            raise FringelineError(f"{path} is no calibration: {why}.") from error
        if calibration.format > 1:
            raise FringelineError(f"{path} has format {calibration.format}; upgrade Fringeline.")
        if not calibration.lengths():
            keys = ", ".join(name for name in cls.model_fields if name != "format")
            raise FringelineError(f"{path} has none of the keys {keys}.")
        return calibration

    def lengths(self) -> dict[str, int]:
        return {name: len(value) for name, value in self if isinstance(value, list)}


class Reconstructor:
    """Turn raw OCT spectra into B-scans in dB, where a fringe of unit amplitude gives 0 dB.

    The steps are background subtraction, k-linearisation, dispersion correction, a Hann window
    and an FFT.

    Parameters
    ----------
    samples : int
        The length of each spectrum.
    calibration : Calibration
        The corrections, each of length `samples`.
    background : (spectra, samples) array or None
        Spectra in counts whose mean is subtracted. With None, the calibration's dark spectra are
        used and, unless one is of the reference arm, the smooth envelope of each frame's rest.

    Raises
    ------
    FringelineError
        If the calibration has another length, or its `klinear` is not pixel positions.
    """

    def __init__(self, samples: int, calibration: Calibration, background: Float | None) -> None:
        for name, length in calibration.lengths().items():
            if length != samples:
                raise FringelineError(
                    f"The spectra have {samples} samples, but the calibration's {name} has "
                    f"{length}. Frames are A-scan x sample."
                )
        neither = np.array(calibration.dark_not or np.zeros(samples))
        arms = (np.array(arm or neither) for arm in (calibration.dark_ref, calibration.dark_sample))
        dark = sum(arms) - neither if background is None else background.mean(0)
        self._dark = np.asarray(dark, np.float32)
        self._has_source = background is not None or calibration.dark_ref is not None
        positions = np.array(calibration.klinear or range(samples), float)
        if not (
            positions.min() > -2
            and positions.max() < samples + 1
            and np.ptp(positions) > samples / 4
        ):
            raise FringelineError(f"klinear must be pixel positions from 0 to {samples - 1}.")
        # Lanczos taps: linear interpolation would dim deep reflectors by several dB.
        taps = np.floor(positions)[:, None] + np.arange(1 - _TAPS // 2, 1 + _TAPS // 2)
        distance = taps - positions[:, None]
        weights = np.sinc(distance) * np.sinc(distance / (_TAPS / 2))
        self._taps = taps.clip(0, samples - 1).astype(np.int32)
        self._weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        window = np.hanning(samples)
        turn = np.exp(1j * np.array(calibration.dispersion or 0.0))
        self._factor = (2 * window / window.sum() * turn).astype(np.complex64)
        self.dispersive = calibration.dispersion is not None

    def __call__(
        self, spectra: Float, dispersion_sign: int = 1, fixed_pattern: bool = True
    ) -> tuple[Float, Mask]:
        """Reconstruct one B-scan.

        Parameters
        ----------
        spectra : (A-scans, samples) float32 array
            The raw spectra, in counts.
        dispersion_sign : {1, -1}
            The sign with which the calibration's dispersion is applied.
        fixed_pattern : bool
            Whether to subtract what all A-scans share. This needs at least 16 finite A-scans.

        Returns
        -------
        scan : (samples // 2, A-scans) float32 array
            Power in dB, with depth down the rows.
        fixed : (samples // 2,) bool array
            The rows from which a fixed pattern was subtracted.
        """
        count, samples = spectra.shape
        sample = spectra[:: max(1, count // 128)]
        sample = sample[np.isfinite(sample).all(1)]
        dark = self._dark
        if not self._has_source:
            # Only the source's envelope: the whole mean spectrum would take a mirror with it.
            rest = sample.sum(0) / max(len(sample), 1) - dark
            dark = dark + ndimage.gaussian_filter1d(rest, samples / 24)
        factor = self._factor if dispersion_sign > 0 else self._factor.conj()

        def depths(rows: Float) -> Complex:
            fringes = _resample(rows, dark, self._taps, self._weights, factor)
            return fft.fft(fringes, axis=0, overwrite_x=True)[: samples // 2]

        fixed = np.zeros(samples // 2, np.complex64)
        if fixed_pattern and len(sample) >= 16:
            fixed[:] = find_fixed_pattern(depths(sample))
        out = np.empty((samples // 2, count), np.float32)

        def transform(first: int, last: int) -> None:
            for start in range(first, last, _BLOCK):
                block = slice(start, min(start + _BLOCK, last))
                _power(depths(spectra[block]), fixed, out, start)

        split(transform, count, _BLOCK)
        np.log10(out, out=out)
        out *= np.float32(10)
        return out, fixed != 0

    def sharper_sign(self, spectra: Float) -> int | None:
        """Return the dispersion sign that focuses the scan better, or None if neither does."""
        sharpness = {}
        for sign in (1, -1):
            scan = self(spectra[:: max(1, len(spectra) // 128)], sign)[0]
            decibels = np.nan_to_num(scan[len(scan) // 25 :].astype(float), nan=-200)
            sharpness[sign] = np.sum(10 ** (decibels / 5))
        ratio = sharpness[1] / sharpness[-1]
        return 1 if ratio > 1.05 else -1 if ratio < 1 / 1.05 else None


@kernel
def _power(field: Complex, fixed: Complex, out: Float, left: int) -> None:
    for y in range(len(field)):
        row, target = field[y], out[y, left:]
        for x in range(row.size):
            re, im = row[x].real - fixed[y].real, row[x].imag - fixed[y].imag
            target[x] = re * re + im * im + np.float32(1e-20)


@kernel
def _resample(spectra: Float, dark: Float, taps: Index, weights: Float, factor: Complex) -> Complex:
    """Return the spectra less `dark`, resampled and times `factor`, as (samples, A-scans).

    With samples down the rows, each step is a sum of whole rows.
    """
    fringes = np.empty((spectra.shape[1], len(spectra)), np.float32)
    for sample in range(len(fringes)):
        for x in range(len(spectra)):
            fringes[sample, x] = spectra[x, sample] - dark[sample]
    out = np.empty(fringes.shape, np.complex64)
    total = np.empty(fringes.shape[1], np.float32)
    for sample in range(len(fringes)):
        total[:] = 0
        for tap in range(taps.shape[1]):
            row, weight = fringes[taps[sample, tap]], weights[sample, tap]
            for x in range(total.size):
                total[x] += weight * row[x]
        for x in range(total.size):
            out[sample, x] = total[x] * factor[sample]
    return out
