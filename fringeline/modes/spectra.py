"""The mode `spectra`: an OCT spectrometer's raw lines."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeInt

from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Flag
from fringeline.engine.base import NotOnDevice
from fringeline.modes import scan_results
from fringeline.modes.cleaning import Notch, Stripes, StripeSettings, as_ranges
from fringeline.modes.repeats import AverageWithDoppler, ExamineRepeatInDecibels
from fringeline.modes.scans import (
    FIELD,
    DenoiseScan,
    Examine,
    ScanScale,
    finite,
    real,
    scan_outputs,
)
from fringeline.modes.shared import SATURATED, SaturationSettings, Sign, check_fits
from fringeline.modes.sweeps import UndoSweep
from fringeline.pipeline.mode import Demo, Mode, register
from fringeline.pipeline.settings import BackgroundSettings, setting
from fringeline.pipeline.stage import Change, FileSetting, OrderedStage, Setup, Stage, State, Work
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.reconstruct import (
    MOST_BIT_SHIFT,
    Reconstructor,
    Scan,
    Transform,
    WindowName,
    shifted,
)
from fringeline.preprocess.oct.sharpness import Judge
from fringeline.preprocess.oct.spectra_checks import check_spectra, clipped_share, is_saturated
from fringeline.simulate import streams, vessels

CALIBRATION_WORSE = Flag(
    name="calibration_worse", text="The scan is sharper without the calibration, or its dispersion"
)
_NEW_SCENE_DB = 5
_JUDGE_EVERY = 32  # frames, while the sign is unknown or the calibration is flagged


class SpectraSettings(SaturationSettings, StripeSettings, ScanScale, BackgroundSettings):
    calibration: Path | None = setting(None, "The spectrometer's JSON calibration.")
    dispersion_sign: Sign | None = setting(
        None, "Depends on the side of zero delay. By default, the sharper one."
    )
    window: WindowName = setting("hann", "The window on each spectrum before its FFT.")
    zero_padding: int = setting(
        1,
        "Pad each spectrum to this many times its length, for as many times the rows.",
        ge=1,
        le=8,
    )
    depth_range: tuple[NonNegativeInt, NonNegativeInt] | None = setting(
        None, "Keep the rows from the first of these up to, but without, the second."
    )
    bit_shift: int = setting(
        0,
        "Drop this many low bits of each sample, as 4 for 12 bits in 16.",
        ge=0,
        le=MOST_BIT_SHIFT,
    )

    def check(self) -> None:
        if self.depth_range and self.depth_range[0] >= self.depth_range[1]:
            raise FringelineError("depth_range is the first row and then a larger one.")


class Dispersion(State):
    dispersion_sign: int | None = None
    worse: bool = False  # the calibration blurs the scan
    scene: np.ndarray | None = None  # the depth profile on which the two were judged
    frames_to_judge: int | None = None  # even if that stays the same


class Reconstruct(OrderedStage[Dispersion]):
    name = "reconstruct"
    regrids: ClassVar[set[str]] = {"zero_padding", "depth_range", "calibration"}
    settings: SpectraSettings
    outputs = scan_outputs("dB")
    flags = (SATURATED, CALIBRATION_WORSE)
    dense = True
    files: ClassVar[Mapping[str, FileSetting]] = {
        "calibration": FileSetting(Calibration.read, Calibration.as_json)
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        own, blocked = self.settings, setup.background
        self._calibration = setup.files.get("calibration") or Calibration()
        self._background = finite(None if blocked is None else shifted(blocked, own.bit_shift))
        transform = Transform(own.window, own.zero_padding, own.depth_range)
        given: dict[str, Any] = {"calibration": self._calibration, "background": self._background}
        # Both are built for a number of samples.
        self._reconstructor = lru_cache(2)(partial(Reconstructor, transform=transform, **given))
        self._judge = lru_cache(2)(partial(Judge, **given))

    def new_state(self) -> Dispersion:
        return Dispersion()

    def reconfigure(self, state: Dispersion, change: Change) -> Dispersion:
        if "calibration" in change.changed:
            return Dispersion()
        if change.changed & {"dispersion_sign", "background", "zero_padding", "depth_range"}:
            return Dispersion(dispersion_sign=state.dispersion_sign)
        return state

    def anticipate(self, work: Work, state: Dispersion) -> tuple[int, Scan]:
        """Return the sign that is in use, and what `Reconstructor` gives with that sign."""
        check_fits(work.frame, self._background, 1)  # any number of A-scans may be averaged
        counts = self._counts(work)
        check_spectra(spectra := counts if counts.dtype.kind in "ui" else real(counts))
        sign, stripes = self._sign(state), self.settings.stripes == "auto"
        reconstructor = self._reconstructor(spectra.shape[1])
        reconstruct = partial(reconstructor, spectra, sign, stripes, work.sets.size > 1)
        with np.errstate(all="ignore"):
            if self.gpu:
                with suppress(NotOnDevice):
                    return sign, reconstruct(partial(self.gpu.reconstruct, reconstructor))
            return sign, reconstruct()

    def _counts(self, work: Work) -> np.ndarray:
        return shifted(work.frame, self.settings.bit_shift)

    def _sign(self, state: Dispersion) -> int:
        return self.settings.dispersion_sign or state.dispersion_sign or 1

    def advance(self, work: Work, state: Dispersion) -> None:
        right = work.ahead and work.ahead[0] == self._sign(state)
        sign, scan = work.ahead if right else self.anticipate(work, state)
        counts, info = self._counts(work), work.result.info
        if self._is_due(scan.decibels, state):
            self._judge_anew(real(counts), state)
            if sign != self._sign(state):
                sign, scan = self.anticipate(work, state)
            state.scene = _scene(scan.decibels)
        elif state.frames_to_judge:
            state.frames_to_judge -= 1
        work.result.arrays["bscan"] = scan.decibels
        if scan.field is not None:
            work.scratch[FIELD] = scan.field
        clipped = clipped_share(counts, self.settings.saturation_level)
        info.update(saturated_fraction=clipped, fixed_pattern_rows=as_ranges(scan.fixed))
        if is_saturated(counts, clipped):
            work.result.flags.add(SATURATED.name)
        if state.worse:
            work.result.flags.add(CALIBRATION_WORSE.name)
        if self._calibration.dispersive:
            info["dispersion_sign"] = sign
        reconstruct = self._reconstructor(counts.shape[1])
        if reconstruct.wavelength_nm:
            info["wavelength_nm"] = reconstruct.wavelength_nm
        if self.settings.depth_range:
            info["first_row"] = reconstruct.rows.start
        self.settings.note(work, reconstruct.row_um, None, of_raw=False)  # samples are no distances

    def _is_due(self, scan: Float, state: Dispersion) -> bool:
        """A verdict holds for the scene that showed it: the shutter may have been closed then."""
        if not (self._calibration.dispersive or self._calibration.resamples):
            return False
        with np.errstate(all="ignore"):
            return state.frames_to_judge == 0 or _is_new(scan, state.scene)

    def _judge_anew(self, spectra: Float, state: Dispersion) -> None:
        given = self.settings.dispersion_sign
        verdict = self._judge(spectra.shape[1])(spectra, given, state.dispersion_sign)
        state.dispersion_sign, state.worse = verdict.sign or state.dispersion_sign, verdict.worse
        unknown = self._calibration.dispersive and not (given or verdict.sign)
        state.frames_to_judge = _JUDGE_EVERY - 1 if unknown or verdict.worse else None


def _scene(scan: Float) -> Float:
    """Return the mean level in dB of 32 bands of depth."""
    sample = np.nan_to_num(scan[:, :: max(1, scan.shape[1] // 32)], posinf=0)
    bands = min(32, len(scan))
    return sample[: len(scan) // bands * bands].reshape(bands, -1).mean(1)


def _is_new(scan: Float, scene: Float | None) -> bool:
    return scene is None or bool(np.abs(_scene(scan) - scene).max() > _NEW_SCENE_DB)


_REPEATS = ExamineRepeatInDecibels, AverageWithDoppler
_STAGES: tuple[type[Stage], ...]
_STAGES = (
    Reconstruct,
    UndoSweep,
    *_REPEATS,
    Examine,
    Notch,
    Stripes,
    DenoiseScan,
    *scan_results.STAGES,
)
_VOLUME = Demo(
    vessels.volume,
    {
        "repeats": vessels.REPEATS,
        "bscans_per_volume": vessels.SLICES,
        "depth_um": vessels.DEPTH_UM,
        "pixel_um": vessels.PIXEL_UM,
        "bscan_um": vessels.BSCAN_UM,
        "slab_from": "surface",
        "slab": (15, 90),
    },
)
register(
    Mode(
        "spectra",
        _STAGES,
        ("denoised",),
        streams.raw_spectra,
        "scan",
        takes_lines=True,
        demos={"volume": _VOLUME},
    )
)
