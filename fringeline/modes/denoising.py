"""The stage that takes the noise out of a wrapped phase, and says how much error is left."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Output
from fringeline.engine.families import WpdNet
from fringeline.modes.evidence import (
    FRESH,
    ROUNDING,
    STRAY,
    leave_noise,
    light_of,
    measured_noise,
    optics_of,
)
from fringeline.modes.shared import NON_FINITE
from fringeline.modes.wrapped import AMPLITUDE
from fringeline.pipeline.settings import NetworkSettings, Settings, setting
from fringeline.pipeline.stage import Stage, Work
from fringeline.preprocess.holography.blind_noise import estimate_noise, speckle_ceiling
from fringeline.preprocess.holography.give_back import Denoised, assess
from fringeline.preprocess.holography.phase_noise import (
    RANDOM,
    PhaseNoise,
    bounded,
    camera_variance,
)
from fringeline.preprocess.holography.retouching import constant_mask, enlargement
from fringeline.preprocess.holography.ringing import add_ringing
from fringeline.preprocess.holography.sincos import passed_share, sincos_filter
from fringeline.unwrap.light import Optics

DENOISED = Output(name="denoised", unit="rad", cyclic=True)
UNCERTAINTY = Output(name="uncertainty", unit="rad")
DENOISERS = "wpdnet-fast", "wpdnet", "wpdnet-paper", "sincos", "none"
Unwrapper = Literal["auto", "herraez", "costantini", "least-squares", "pix2pix", "none"]


def sample_noise(shape: Shape, spread_rad: float) -> Float:
    """Return a frame to warm up on."""
    return np.random.default_rng(0).normal(0, spread_rad, shape).astype(np.float32)


def _refined(work: Work, noise: PhaseNoise) -> PhaseNoise:
    """Return an estimate with what the stream and the frame's type say of it."""
    if FRESH in work.scratch and not noise.spiky:
        noise = noise.scaled(float(work.scratch[FRESH]))
    if ROUNDING in work.scratch:
        noise = replace(noise, variance=bounded(np.maximum(noise.variance, work.scratch[ROUNDING])))
    return noise


def _add_faults(denoised: Denoised, light: Float, amplitude: Float, optics: Optics) -> None:
    """Add demodulation's errors to the uncertainty. Between speckle fields they are noise."""
    sigma = denoised.uncertainty
    if optics.clutter > optics.noise / 2:  # its own estimate is no surer than that
        stray = camera_variance(amplitude, optics.clutter)
        np.sqrt(np.minimum(sigma * sigma + stray, RANDOM), out=sigma)
    if optics.resolution != 1:  # without an aperture, nothing rings
        add_ringing(sigma, denoised.phase, light, optics.resolution)


class UnwrapSettings(Settings):
    unwrap: Unwrapper = setting(
        "auto",
        "The unwrapper. pix2pix is for dosimeter frames, and denoises too. none stops at denoised.",
    )

    def need_unwrapping(self, name: str, asked: object) -> None:
        """Refuse a setting that is asked for, if the phase is not to be unwrapped."""
        if asked and self.unwrap == "none":
            raise FringelineError(f"{name} needs an unwrapped phase, so not unwrap='none'.")


class DenoiseSettings(UnwrapSettings, NetworkSettings):
    sincos_sigma_px: float = setting(
        1.5, "Width of the sincos denoiser's Gaussian.", gt=0, le=50, when=["denoise", "sincos"]
    )
    noise_rad: float | None = setting(
        None,
        "The RMS of the phase's noise, in place of an estimate. In holo it is noise beyond the"
        " measured, such as coherent noise, and makes the smoothing stronger.",
        ge=0,
        le=2,
    )


class DenoisePhase(Stage):
    name = "denoise"
    settings: DenoiseSettings
    outputs = DENOISED, UNCERTAINTY
    flags = (NON_FINITE,)
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {"denoise": DENOISERS}

    @classmethod
    def runs(cls, settings: DenoiseSettings) -> bool:
        return settings.unwrap != "pix2pix"

    @classmethod
    def model(cls, settings: DenoiseSettings) -> tuple[str, str] | None:
        name = settings.denoise or DENOISERS[0]
        return None if name in ("none", "sincos") else (WpdNet.name, name)

    def __call__(self, work: Work) -> None:
        wrapped = work.result["wrapped"]
        shape = wrapped.shape[0], wrapped.shape[1]
        picture = AMPLITUDE not in work.scratch
        # An enlarged picture's noise is white only on the grid that it had before.
        down, across = enlargement(wrapped) if picture else (1, 1)
        wrapped = given = np.ascontiguousarray(wrapped[::down, ::across])
        # A constant is no measurement, and must not be averaged with one.
        if (mask := constant_mask(given) if picture else None) is not None:
            wrapped = np.where(mask, np.float32(np.nan), given)
        noise, bands = self._noise(work, wrapped)
        if (denoised := self._denoise(wrapped, noise, bands)) is None:
            return work.give_up(NON_FINITE, shape)
        if mask is not None:
            np.copyto(denoised.phase, given, where=mask)
            np.copyto(denoised.uncertainty, 0, where=mask)
        if wrapped.shape != shape:
            denoised = Denoised(*(a.repeat(down, 0).repeat(across, 1) for a in denoised))
        if (optics := optics_of(work)) and noise.light is not None and not noise.spiky:
            _add_faults(denoised, noise.light, work.scratch[AMPLITUDE], optics)
        if STRAY in work.scratch:
            sigma = denoised.uncertainty
            np.sqrt(np.minimum(sigma * sigma + work.scratch[STRAY], RANDOM), out=sigma)
        work.result.arrays.update(denoised=denoised.phase, uncertainty=denoised.uncertainty)
        leave_noise(work, noise, (down, across), network=self.network is not None)
        work.result.info["noise_rad"] = noise.typical_rad(wrapped)

    def _noise(self, work: Work, wrapped: Float) -> tuple[PhaseNoise, Float | None]:
        """Return the noise, and the bands if it took them to find it."""
        noise, stated = measured_noise(work), self.settings.noise_rad
        if noise and not (stated or noise.spiky):
            return noise, None
        light = noise.light if noise else light_of(work)
        bands = WpdNet.bands_for(self.network, wrapped, light)
        if noise is None:
            noise = estimate_noise(wrapped, bands, stated)
            noise = _refined(work, noise) if stated is None else noise
            return noise if light is None else noise.under(light), bands
        if noise.spiky:  # a sample that absorbs changes the amplitudes too
            noise = noise.at_most(speckle_ceiling(wrapped, bands), wrapped)
        return noise.beside(estimate_noise(wrapped, bands, stated)) if stated else noise, bands

    def _denoise(self, wrapped: Float, noise: PhaseNoise, bands: Float | None) -> Denoised | None:
        if self.network:
            return WpdNet.apply(self.network, wrapped, noise, bands)
        if self.settings.denoise == "sincos":
            width = self.settings.sincos_sigma_px
            smoothed = sincos_filter(wrapped, width)
            return assess(wrapped, smoothed, noise, passed_share(width, noise.grain))
        return Denoised(wrapped.copy(), np.sqrt(noise.variance) + 0 * wrapped)

    def warm_up(self, shape: Shape) -> None:
        work = Work(noise := sample_noise(shape, 0.8))
        work.result.arrays["wrapped"] = noise
        self(work)
        add_ringing(noise.copy(), noise, noise, 1)
