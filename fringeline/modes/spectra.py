"""The mode `spectra`: an OCT spectrometer's raw lines."""

from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from fringeline.common.arrays import Float, Mask
from fringeline.common.errors import FrameError
from fringeline.modes import scan_results
from fringeline.modes.cleaning import Notch, Stripes, StripeSettings, as_ranges
from fringeline.modes.repeats import AverageWithDoppler, ExamineRepeatInDecibels
from fringeline.modes.scans import DenoiseScan, Examine, ScanScale, finite, real, scan_outputs
from fringeline.modes.shared import SATURATED, SaturationSettings, Sign, check_fits
from fringeline.modes.sweeps import UndoSweep
from fringeline.pipeline.mode import Mode, register
from fringeline.pipeline.settings import BackgroundSettings, setting
from fringeline.pipeline.stage import Change, FileSetting, OrderedStage, Setup, Stage, State, Work
from fringeline.preprocess.oct.reconstruct import Calibration, Reconstructor
from fringeline.preprocess.oct.spectra_checks import clipped_share, looks_transposed
from fringeline.simulate import streams

_FEWEST_SAMPLES = 16
_NEW_SCENE_DB = 5
_SATURATED_SHARE = 0.01  # of one A-scan's samples, which is enough to spoil it


class SpectraSettings(SaturationSettings, StripeSettings, ScanScale, BackgroundSettings):
    calibration: Path | None = setting(None, "The spectrometer's JSON calibration.")
    dispersion_sign: Sign | None = setting(
        None, "Depends on the side of zero delay. By default, the sharper one."
    )


class Dispersion(State):
    dispersion_sign: int | None = None
    scene: np.ndarray | None = None  # the depth profile from which that sign was chosen


class Reconstruct(OrderedStage[Dispersion]):
    name = "reconstruct"
    settings: SpectraSettings
    outputs = scan_outputs("dB")
    flags = (SATURATED,)
    files: ClassVar[Mapping[str, FileSetting]] = {
        "calibration": FileSetting(Calibration.read, lambda read: read.model_dump_json().encode())
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        calibration = setup.files.get("calibration") or Calibration()
        self._background = finite(setup.background)
        build = partial(Reconstructor, calibration=calibration, background=self._background)
        self._reconstructor = lru_cache(2)(build)  # by the number of samples

    def new_state(self) -> Dispersion:
        return Dispersion()

    def reconfigure(self, state: Dispersion, change: Change) -> Dispersion:
        return Dispersion() if "calibration" in change.changed else state

    def anticipate(self, work: Work, state: Dispersion) -> tuple[int, Float, Mask]:
        """Return the sign that is in use, and what `Reconstructor` gives with that sign."""
        check_fits(work.frame, self._background, 1)  # any number of A-scans may be averaged
        spectra, samples = real(work.frame), work.frame.shape[1]
        if samples < _FEWEST_SAMPLES:
            raise FrameError(
                f"Spectra are A-scan x sample, with {_FEWEST_SAMPLES} samples or more,"
                f" not {samples}."
            )
        if looks_transposed(spectra):
            raise FrameError(
                f"Spectra are A-scan x sample, but in this frame of {spectra.shape} the source's"
                " spectrum runs down the rows. Give --transpose, or transpose the array."
            )
        sign, stripes = self._sign(state), self.settings.stripes == "auto"
        with np.errstate(all="ignore"):
            return sign, *self._reconstructor(samples)(spectra, sign, stripes)

    def _sign(self, state: Dispersion) -> int:
        return self.settings.dispersion_sign or state.dispersion_sign or 1

    def advance(self, work: Work, state: Dispersion) -> None:
        right = work.ahead and work.ahead[0] == self._sign(state)
        sign, scan, fixed = work.ahead if right else self.anticipate(work, state)
        reconstruct, given = self._reconstructor(work.frame.shape[1]), self.settings.dispersion_sign
        with np.errstate(all="ignore"):
            # A sign holds for the scene that showed it: the shutter may have been closed then.
            doubtful = reconstruct.dispersive and not given and _is_new(scan, state.scene)
            if doubtful and (sharper := reconstruct.sharper_sign(real(work.frame))):
                state.dispersion_sign = sharper
                if sharper != sign:
                    sign, scan, fixed = self.anticipate(work, state)
                state.scene = _scene(scan)
        work.result.arrays["bscan"] = scan
        clipped = clipped_share(work.frame, self.settings.saturation_level)
        work.result.info.update(saturated_fraction=clipped, fixed_pattern_rows=as_ranges(fixed))
        if clipped * work.frame.size >= _SATURATED_SHARE * work.frame.shape[1]:
            work.result.flags.add(SATURATED.name)
        if reconstruct.dispersive:
            work.result.info["dispersion_sign"] = sign
        self.settings.note(work, None, None, of_raw=False)  # samples are no distances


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
register(Mode("spectra", _STAGES, ("denoised",), streams.raw_spectra, "scan", takes_lines=True))
