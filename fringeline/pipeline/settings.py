"""Every setting, declared once: each is a keyword, a command-line option and a TOML key."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from fringeline.choices import Unwrapper
from fringeline.common.errors import FringelineError

Mode = Literal["holo", "phase", "oct", "spectra"]
MODES: tuple[Mode, ...] = get_args(Mode)
_HOLO, _PHASE, _INTERFEROMETRY = ("holo",), ("phase",), ("holo", "phase")
OCT, _SPECTRA = ("oct", "spectra"), ("spectra",)
_Frequency = Annotated[float, Field(ge=-0.5, le=0.5)]


def _setting(default: Any, modes: tuple[str, ...], text: str, **limits: Any) -> Any:
    return Field(default, description=text, json_schema_extra={"modes": list(modes)}, **limits)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    denoise: str | None = _setting(
        None,
        MODES,
        "wpdnet-fast (default), wpdnet or sincos; for OCT fen2n-fast (default) or fen2n;"
        " none; or a model's path.",
    )
    backend: Literal["auto", "tensorrt", "torch", "cpu"] = _setting(
        "auto", MODES, "What runs the networks. auto tries TensorRT, PyTorch on CUDA, then the CPU."
    )
    precision: Literal["auto", "fp32"] = _setting(
        "auto", MODES, "auto takes 16-bit arithmetic where it is faster and agrees with fp32."
    )
    unwrap: Unwrapper = _setting(
        "auto", _INTERFEROMETRY, "The unwrapper. pix2pix is for dosimeter frames, and denoises too."
    )
    speckle_sigma: float | None = _setting(
        None,
        _INTERFEROMETRY,
        "For pix2pix: the speckle's calibrated Rayleigh sigma.",
        ge=2.5,
        le=20,
    )
    sincos_sigma_px: float = _setting(
        1.5, _INTERFEROMETRY, "Width of the sincos denoiser's Gaussian.", gt=0, le=50
    )
    sign: Literal[1, -1] = _setting(1, _INTERFEROMETRY, "-1 negates the phase.")
    flatten: Literal["none", "tilt", "curvature"] = _setting(
        "none", _INTERFEROMETRY, "Take a fitted plane or quadric out. It erases real shape too."
    )
    background: Path | None = _setting(
        None, MODES, "A frame without the sample: its phase, lines or spectrum are subtracted."
    )
    background_key: str | None = _setting(None, MODES, "Which array of the background's file.")
    reference: Literal["none", "first"] = _setting(
        "none", _INTERFEROMETRY, "first subtracts the phase of the stream's first good frame."
    )
    phase_range: tuple[float, float] | None = _setting(
        None, _PHASE, "The values that stand for -pi and pi, such as 0 4095."
    )
    phase_unit: Literal["radians", "degrees", "waves"] | None = _setting(
        None, _PHASE, "The unit of the values, which then need not be wrapped."
    )
    carrier: tuple[_Frequency, _Frequency] | None = _setting(
        None, _HOLO, "Row and column frequency in cycles per pixel. Found by itself if not given."
    )
    sideband_radius: float | None = _setting(
        None, _HOLO, "The aperture around the carrier, in cycles per pixel.", gt=0, le=0.5
    )
    saturation_level: float | None = _setting(
        None, _HOLO, "The camera's highest value, if it is no usual full scale.", gt=0
    )
    refocus_um: float = _setting(0.0, _HOLO, "Propagate the field by this distance.")
    wavelength_nm: float | None = _setting(None, _INTERFEROMETRY, "The light's wavelength.", gt=0)
    pixel_um: float | None = _setting(
        None, MODES, "A camera pixel's size at the sample, or the distance between A-scans.", gt=0
    )
    depth_um: float | None = _setting(None, OCT, "The depth that one row of a B-scan spans.", gt=0)

    stripes: Literal["auto", "none"] = _setting("auto", OCT, "Remove fixed-pattern stripes.")
    notch: Literal["auto", "none"] = _setting(
        "auto", OCT, "Search for periodic patterns to remove."
    )
    notch_frequencies: list[tuple[_Frequency, _Frequency]] = _setting(
        [], OCT, "Notch these (row, column) frequencies, in cycles per pixel, and search for none."
    )
    calibration: Path | None = _setting(None, _SPECTRA, "The spectrometer's JSON calibration.")
    dispersion_sign: Literal[1, -1] | None = _setting(
        None, _SPECTRA, "Depends on the side of zero delay. By default, the sharper one."
    )

    @field_validator("denoise", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @field_validator("sign", "dispersion_sign", mode="before")
    @classmethod
    def _sign_as_number(cls, value: Any) -> Any:
        return int(value) if value in ("1", "+1", "-1") else value

    @field_validator("notch_frequencies", mode="before")
    @classmethod
    def _flat_as_pairs(cls, value: Any) -> Any:
        """The command line gives one flat list, and so may a user with one frequency."""
        if isinstance(value, list | tuple) and all(isinstance(v, str | int | float) for v in value):
            return [value[at : at + 2] for at in range(0, len(value), 2)]
        return value

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise FringelineError(explain(error)) from error

    def chosen(self) -> dict[str, Any]:
        """The settings that differ from their defaults, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def check(self, mode: str) -> None:
        if mode not in MODES:
            raise FringelineError(f"Unknown mode {mode!r}; choose from {', '.join(MODES)}.")
        for name in self.chosen():
            if mode not in modes_of(name):
                raise FringelineError(f"{name} is for {' and '.join(modes_of(name))}, not {mode}.")
        if self.refocus_um and not (self.wavelength_nm and self.pixel_um):
            raise FringelineError("refocus_um needs wavelength_nm and pixel_um.")
        if mode in OCT and bool(self.pixel_um) != bool(self.depth_um):
            raise FringelineError("For OCT, pixel_um and depth_um go together.")
        if self.phase_range and self.phase_range[0] >= self.phase_range[1]:
            raise FringelineError(f"phase_range must run from low to high, not {self.phase_range}.")
        if self.phase_range and self.phase_unit:
            raise FringelineError("Give phase_range or phase_unit, not both.")
        if self.denoise == "sincos" and mode in OCT:
            raise FringelineError("sincos denoises phase; for OCT there are fen2n-fast and fen2n.")
        if (0, 0) in self.notch_frequencies:
            raise FringelineError("A notch at (0, 0) would take out the picture itself.")
        if (self.unwrap == "pix2pix") != (self.speckle_sigma is not None):
            raise FringelineError("unwrap='pix2pix' and speckle_sigma go together.")
        if self.unwrap == "pix2pix" and (self.flatten != "none" or self.denoise == "sincos"):
            raise FringelineError("pix2pix takes the raw phase, so neither flatten nor sincos.")
        if self.carrier == (0, 0):
            raise FringelineError("A carrier of (0, 0) has no fringes; leave it out to search.")


def modes_of(name: str) -> list[str]:
    extra: Any = Settings.model_fields[name].json_schema_extra
    return list(extra["modes"])


def explain(error: ValidationError) -> str:
    return " ".join(map(_explain, error.errors()))


def _explain(problem: Any) -> str:
    name = str(problem["loc"][0])
    if problem["type"] != "extra_forbidden":
        return f"Setting {name} = {problem['input']!r}: {problem['msg']}."
    close = difflib.get_close_matches(name, Settings.model_fields, 1)
    return f"Unknown setting {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a TOML file. Files that it names are looked for beside it."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FringelineError(f"{path} is not valid UTF-8 TOML: {error}.") from error
    values = {key.replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise FringelineError(f"{path} gives one setting twice, with '-' and with '_'.")
    for key in ("background", "calibration", "denoise"):
        if isinstance(values.get(key), str):
            beside = path.parent / Path(values[key]).expanduser()
            if key != "denoise" or beside.is_file():
                values[key] = str(beside)
    return values
