"""An OCT instrument's calibration: its file, and what its keys mean for the spectra."""

import difflib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.polynomial import polynomial
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)
_FORMAT = 2
_DARKS = "dark_ref", "dark_sample", "dark_not"
_FIRST_KEYS = "klinear", "dispersion", *_DARKS  # those of format 1
_RESAMPLINGS = "klinear", "klinear_polynomial", "chirp"
_DISPERSIONS = "dispersion", "dispersion_polynomial"
_LIGHT_NM = 100, 20_000  # a wavelength outside these is in another unit
_MOST_COEFFICIENTS = 16  # more are a table under the wrong key
_Coefficients = Annotated[list[float], Field(min_length=1, max_length=_MOST_COEFFICIENTS)]


@dataclass(frozen=True)
class Wavenumbers:
    """The wavenumbers, in rad/um, of a spectrum that was resampled evenly."""

    centre: float
    step: float  # from one sample to the next; negative if they fall

    @property
    def centre_nm(self) -> float:
        return 2e3 * np.pi / self.centre

    def row_um(self, length: int) -> float:
        """Return the depth in air that one row spans, after an FFT of this length."""
        return np.pi / (length * abs(self.step))


class Calibration(BaseModel):
    """A spectrometer's corrections. Whatever is left out is not corrected.

    Lists have one value for each sample of a spectrum. Polynomials have their constant first, and
    their variable runs from 0 at the first sample to 1 at the last.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    format: int = 1
    klinear: list[float] | None = None  # the pixel positions that lie evenly in wavenumber
    dispersion: list[float] | None = None  # radians
    dark_ref: list[float] | None = None  # the reference arm alone
    dark_sample: list[float] | None = None  # the sample arm alone
    dark_not: list[float] | None = None  # neither
    klinear_polynomial: _Coefficients | None = None
    dispersion_polynomial: _Coefficients | None = None
    chirp: list[float] | None = None  # each pixel's place among even wavenumbers
    wavelengths_nm: list[float] | None = None  # of each pixel

    @model_validator(mode="before")
    @classmethod
    def _as_its_format(cls, given: Any) -> Any:
        """Keep the keys that the format has, and reject one that looks misspelt.

        Other keys pass, since devices add their own.
        """
        if not isinstance(given, dict):
            return given
        if isinstance(version := given.get("format", 1), int) and version > _FORMAT:
            raise ValueError(f"it has format {version}; upgrade Fringeline")
        keys = cls.model_fields.keys() - {"format"}
        later = sorted(key for key in keys - set(_FIRST_KEYS) if given.get(key) is not None)
        # Any release opens such a file, and all must read it alike.
        if version != _FORMAT and any(given.get(key) is not None for key in _FIRST_KEYS):
            keys = set(_FIRST_KEYS)
            if later:
                log.warning(
                    'The calibration has format 1, which ignores %s. Add "format": 2 to it.',
                    " and ".join(later),
                )
        elif later:
            version = _FORMAT
        for key in given.keys() - cls.model_fields.keys():
            if meant := difflib.get_close_matches(key.casefold(), keys - given.keys(), 1, 0.85):
                raise ValueError(f"it has {key!r}; did you mean {meant[0]!r}")
        return {key: given[key] for key in keys & given.keys()} | {"format": version}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for rivals in (_RESAMPLINGS, _DISPERSIONS):
            if len(given := [key for key in rivals if getattr(self, key) is not None]) > 1:
                raise ValueError(f"it has {' and '.join(given)}, which do one job; keep one")
        for key in ("chirp", "wavelengths_nm"):
            if (table := getattr(self, key)) is not None and not is_monotonic(np.array(table)):
                raise ValueError(f"{key} must rise, or fall, from each pixel to the next")
        if not all(_LIGHT_NM[0] <= value <= _LIGHT_NM[1] for value in self.wavelengths_nm or ()):
            raise ValueError("wavelengths_nm must be in nm, from {} to {}".format(*_LIGHT_NM))
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the calibration in a JSON file, or raise `FringelineError`."""
        try:
            calibration = cls.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
        except ValidationError as error:
            raise FringelineError(f"{path} is no calibration: {_reason(error)}.") from error
        if not calibration._given():
            keys = ", ".join(name for name in cls.model_fields if name != "format")
            raise FringelineError(f"{path} has none of the keys {keys}.")
        return calibration

    def as_json(self) -> bytes:
        """Return the content of its file."""
        return self.model_dump_json(exclude_none=True).encode()

    def having(self, **tables: np.ndarray | None) -> Self:
        """Return it with these keys in place of their rivals, in the lowest format that will do.

        A value of None only takes away.
        """
        values = self._given()
        for key, table in tables.items():
            for rival in next((g for g in (_RESAMPLINGS, _DISPERSIONS, _DARKS) if key in g), [key]):
                values.pop(rival, None)
            if table is not None:
                values[key] = table.tolist()
        version = 1 if values.keys() <= set(_FIRST_KEYS) else _FORMAT
        try:
            return self.model_validate(values | {"format": version})
        except ValidationError as error:
            raise FringelineError(f"That makes no calibration: {_reason(error)}.") from error

    def uncorrected(self) -> Self:
        """Return it with its dark spectra alone."""
        return self.having(klinear=None, dispersion=None, wavelengths_nm=None)

    def _given(self) -> dict[str, list[float]]:
        return {name: value for name, value in self if isinstance(value, list)}

    @property
    def resamples(self) -> bool:
        return not self._given().keys().isdisjoint([*_RESAMPLINGS, "wavelengths_nm"])

    @property
    def dispersive(self) -> bool:
        return not self._given().keys().isdisjoint(_DISPERSIONS)

    def check_fits(self, samples: int) -> None:
        """Raise `FringelineError` unless each list has one value for each sample."""
        for name, values in self._given().items():
            if len(values) != samples and not name.endswith("_polynomial"):
                raise FringelineError(
                    f"The spectra have {samples} samples, but the calibration's {name} has "
                    f"{len(values)}. Frames are A-scan x sample."
                )

    def dark(self, samples: int) -> np.ndarray:
        """Return what the two arms give without interfering, in counts."""
        neither = np.array(self.dark_not or np.zeros(samples))
        return sum(np.array(arm or neither) for arm in (self.dark_ref, self.dark_sample)) - neither

    def positions(self, samples: int) -> np.ndarray:
        """Return the pixel positions that lie evenly in wavenumber, or raise `FringelineError`."""
        if self.klinear_polynomial:
            name, positions = "klinear_polynomial", _evaluated(self.klinear_polynomial, samples)
        elif self.klinear:
            name, positions = "klinear", np.array(self.klinear)
        elif self.chirp:
            return even_positions(np.array(self.chirp))
        elif self.wavelengths_nm:
            return even_positions(1 / np.array(self.wavelengths_nm))
        else:
            return np.arange(float(samples))
        if not (
            positions.min() > -2
            and positions.max() < samples + 1
            and np.ptp(positions) > samples / 4
        ):
            raise FringelineError(f"{name} must be pixel positions from 0 to {samples - 1}.")
        return positions

    def phase(self, samples: int) -> np.ndarray:
        """Return the dispersion at each of those positions, in radians."""
        if self.dispersion_polynomial:
            return _evaluated(self.dispersion_polynomial, samples)
        return np.array(self.dispersion or np.zeros(samples))

    def wavenumbers(self, samples: int) -> Wavenumbers | None:
        """Return the wavenumbers at those positions, if the wavelengths are known."""
        if not self.wavelengths_nm:
            return None
        pixels = np.arange(samples)
        at = np.interp(self.positions(samples), pixels, 2e3 * np.pi / np.array(self.wavelengths_nm))
        # Measured positions are best in the middle, where the light is.
        line = polynomial.polyfit(pixels - pixels.mean(), at, 1, w=np.hanning(samples))
        return Wavenumbers(*map(float, line))


def is_monotonic(values: np.ndarray) -> bool:
    """Return whether there are several values, which all rise or all fall."""
    steps = np.diff(values)
    return bool(steps.size and ((steps > 0).all() or (steps < 0).all()))


def even_positions(wavenumbers: np.ndarray) -> np.ndarray:
    """Return the rising pixel positions that lie evenly in the pixels' monotonic wavenumbers."""
    share = (wavenumbers - wavenumbers[0]) / (wavenumbers[-1] - wavenumbers[0])
    pixels = np.arange(len(share))
    return np.interp(pixels / pixels[-1], share, pixels)


def _evaluated(coefficients: list[float], samples: int) -> np.ndarray:
    return polynomial.polyval(np.linspace(0, 1, samples), coefficients)


def _reason(error: ValidationError) -> str:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))
    return f"{where} {first['msg'].removeprefix('Value error, ')}".strip()
