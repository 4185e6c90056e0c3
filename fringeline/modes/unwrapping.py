"""The stages from denoised to unwrapped phase."""

from typing import Literal

import numpy as np

from fringeline.common.angles import phasor, wrap
from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.layout import Flag, Output
from fringeline.common.smoothing import local_mean
from fringeline.engine.families import Pix2Pix
from fringeline.modes.denoising import (
    DENOISED,
    DENOISERS,
    UNCERTAINTY,
    DenoisePhase,
    UnwrapSettings,
    sample_noise,
)
from fringeline.modes.evidence import gather, leave
from fringeline.modes.shared import NON_FINITE
from fringeline.modes.wrapped import AMPLITUDE, NO_ZERO
from fringeline.pipeline.settings import NetworkSettings, Settings, setting
from fringeline.pipeline.stage import Stage, Work
from fringeline.preprocess.holography.flatten import background, fit_background
from fringeline.unwrap import UNWRAPPERS
from fringeline.unwrap.confidence import confidence_map
from fringeline.unwrap.herraez import build_tree, cut_from_residues
from fringeline.unwrap.jumps import Loops
from fringeline.unwrap.light import Optics
from fringeline.unwrap.speckle_cells import SMALLEST_SIDE, alive, expected_error, from_cells, misfit

UNWRAPPED = Output(name="unwrapped", unit="rad")
CONFIDENCE = Output(name="confidence", fill=0)
UNEXPLAINED = Flag(name="unexplained", text="Pix2Pix's result does not explain the frame")
_MOST_MISFIT = 0.9  # the true phase gives about 0.6


class FlattenSettings(Settings):
    flatten: Literal["none", "tilt", "curvature"] = setting(
        "none", "Take a fitted plane or quadric out. It erases real shape too."
    )


class DosimeterSettings(FlattenSettings, UnwrapSettings, NetworkSettings):
    speckle_sigma: float | None = setting(
        None,
        "For pix2pix: the speckle's calibrated Rayleigh sigma.",
        ge=2.5,
        le=20,
        when=["unwrap", "pix2pix"],
    )

    def check(self) -> None:
        if (self.unwrap == "pix2pix") != (self.speckle_sigma is not None):
            raise FringelineError("unwrap='pix2pix' and speckle_sigma go together.")
        if self.unwrap == "pix2pix" and (self.flatten != "none" or self.denoise == "sincos"):
            raise FringelineError("pix2pix takes the raw phase, so neither flatten nor sincos.")


class Flatten(Stage):
    """Fits to the denoised phase. WPD-Net is blind to tilt, so nothing is lost by the order."""

    name = "flatten"
    settings: FlattenSettings

    @classmethod
    def runs(cls, settings: FlattenSettings) -> bool:
        return settings.flatten != "none"

    def _surface(self, phase: Float, amplitude: Float | None) -> Float:
        fit = fit_background(phase, 1 if self.settings.flatten == "tilt" else 2, amplitude)
        return background((phase.shape[0], phase.shape[1]), fit)

    def __call__(self, work: Work) -> None:
        arrays = work.result.arrays
        surface = self._surface(arrays["denoised"], work.scratch.get(AMPLITUDE))
        for name in ("wrapped", "denoised"):
            arrays[name] = wrap(arrays[name] - surface)

    def warm_up(self, shape: Shape) -> None:
        self._surface(sample_noise(shape, 0.8), None)


class Unwrap(Stage):
    name = "unwrap"
    settings: UnwrapSettings
    outputs = UNWRAPPED, CONFIDENCE

    @classmethod
    def runs(cls, settings: UnwrapSettings) -> bool:
        return settings.unwrap in UNWRAPPERS

    def __call__(self, work: Work) -> None:
        arrays = work.result.arrays
        evidence = gather(work, arrays["denoised"])
        joins = evidence.joins if evidence else None
        unwrapped = UNWRAPPERS[self.settings.unwrap](arrays["denoised"], joins=joins)
        confidence = confidence_map(arrays["wrapped"], unwrapped, arrays["uncertainty"], evidence)
        if NO_ZERO in work.scratch:
            confidence[:] = 0
        arrays.update(unwrapped=unwrapped, confidence=confidence)

    def warm_up(self, shape: Shape) -> None:
        # Noise between smooth stripes has residues, and parts that may be cut off.
        noise = sample_noise((64, 96), 3) * (np.arange(96) % 32 < 8)
        work = Work(noise)
        work.result.arrays.update(wrapped=noise, denoised=noise, uncertainty=0 * noise)
        work.scratch[AMPLITUDE] = np.ones_like(noise)
        leave(work, phasor(noise), Optics(), np.full(3, 100, np.float32), None)
        self(work)
        UNWRAPPERS[self.settings.unwrap](local_mean(noise, 1) + noise)  # as without a beam
        if self.settings.unwrap in ("auto", "herraez"):  # other frames may take these ways
            cut_from_residues(noise, Loops.of(noise), None, noise.size)
            build_tree(noise, Loops.of(noise), None)


class UnwrapDosimeter(Stage):
    """Unwraps and denoises a dosimeter frame in one step."""

    name = "unwrap"
    settings: DosimeterSettings
    outputs = DENOISED, UNCERTAINTY, UNWRAPPED, CONFIDENCE
    flags = NON_FINITE, UNEXPLAINED

    @classmethod
    def runs(cls, settings: DosimeterSettings) -> bool:
        return settings.unwrap == "pix2pix"

    @classmethod
    def model(cls, settings: DosimeterSettings) -> tuple[str, str] | None:
        name = settings.denoise
        return Pix2Pix.name, name if name and name not in DENOISERS else Pix2Pix.name

    def admit(self, work: Work) -> None:
        if min(shape := work.result["wrapped"].shape) < SMALLEST_SIDE:
            raise FrameError(f"pix2pix needs {SMALLEST_SIDE} px a side, not {shape}.")

    def __call__(self, work: Work) -> None:
        result, wrapped, sigma = work.result, work.result["wrapped"], self.settings.speckle_sigma
        assert self.network
        assert sigma
        shape = wrapped.shape[0], wrapped.shape[1]
        if (found := Pix2Pix.apply(self.network, wrapped, sigma)) is None:
            return work.give_up(NON_FINITE, shape)
        miss, lit = misfit(found.cells, found.phase, sigma), alive(found.cells)
        result.info["misfit"] = overall = float(np.sqrt(np.mean(miss**2)))
        trust = np.clip(1.5 - miss / 2.5, 0, 1) * lit
        if overall > _MOST_MISFIT or miss.max() > 5 * _MOST_MISFIT or lit.mean() < 0.5:
            result.flags.add(UNEXPLAINED.name)
            trust *= 0.3
        unwrapped, confidence = found.unwrapped, from_cells(trust, shape).clip(0, 1)
        uncertainty = np.exp(from_cells(np.log(expected_error(found.phase, miss, sigma)), shape))
        if (missing := np.isnan(wrapped)).any():
            unwrapped[missing] = uncertainty[missing] = np.nan
            confidence[missing] = 0
        result.arrays.update(denoised=wrap(unwrapped), uncertainty=uncertainty)
        result.arrays.update(unwrapped=unwrapped, confidence=confidence)

    def warm_up(self, shape: Shape) -> None:
        work = Work(noise := sample_noise((SMALLEST_SIDE, SMALLEST_SIDE), 0.8))
        work.result.arrays["wrapped"] = noise
        self(work)


STAGES = DenoisePhase, Flatten, Unwrap, UnwrapDosimeter
MEASURED = UNWRAPPED.name, DENOISED.name
