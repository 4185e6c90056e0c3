"""What a mode's first stage knows of its field, on its way to the stages that judge the phase.

It travels in the frame's scratch as plain arrays, which a cluster can carry.
"""

from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Complex, Float, Mask, Shape
from fringeline.measure.regions import Errors
from fringeline.modes.wrapped import AMPLITUDE
from fringeline.pipeline.stage import Work
from fringeline.preprocess.holography.phase_noise import (
    PhaseNoise,
    bounded,
    camera_variance,
    grain_area,
    relative,
    speckle_variance,
)
from fringeline.unwrap.confidence import Evidence
from fringeline.unwrap.joins import joins_in
from fringeline.unwrap.light import Light, Optics

NOISE = "noise"  # in a frame's scratch: the RMS of the camera's in its field, for all or each pixel
ROUNDING = "rounding"  # there too: the variance that whole numbers give a phase
FRESH = "fresh"  # there too: the share of its finest detail that the stream shows as noise
STRAY = "stray"  # there too: the variance of errors in the phase that no denoiser takes out
COMMON = "common"  # there too: the variance of noise that nearly all its pixels share
_TAILS = 5  # as `Errors` has them, for WPD-Net: fitted to the scatter of slopes over strips


@dataclass(frozen=True)
class ZeroField:
    """The field of a reference or a background, ready to be subtracted."""

    conjugate: Complex  # of its phasor
    darkness: Float  # as `Light` gives it
    variance: Float  # of its phase's noise
    amplitude: Float
    speckle_px: float  # its grain, or 0 if it is no speckle
    missing: Mask | None  # this and the next as `Sensed` has them
    spill: Float | None


def leave(work: Work, field: Complex, optics: Optics, band: Float, zero: ZeroField | None) -> None:
    """Leave a hologram's field, before any subtraction. `band` is as for `doubt_band_edge`."""
    work.scratch.update(field=field, optics=np.array(optics), band=band)
    if zero:
        work.scratch.update(zero_darkness=zero.darkness, zero_variance=zero.variance)
        work.scratch.update(
            zero_amplitude=zero.amplitude, zero_speckle_px=np.array(zero.speckle_px)
        )


def add_stray(work: Work, variance: float | Float | None) -> None:
    """Count further errors in the phase that no denoiser takes out."""
    if variance is not None:
        work.scratch[STRAY] = np.asarray(work.scratch.get(STRAY, 0) + variance, np.float32)


def optics_of(work: Work) -> Optics | None:
    """Return how the frame's field was measured, if it was a hologram."""
    return Optics(*work.scratch["optics"].tolist()) if "optics" in work.scratch else None


def light_of(work: Work) -> Float | None:
    """Return how much each pixel's phase counts, if the frame came with an amplitude."""
    scratch = work.scratch
    if AMPLITUDE not in scratch:
        return None
    zero = scratch.get("zero_amplitude")
    return relative(scratch[AMPLITUDE] if zero is None else scratch[AMPLITUDE] * zero)


def measured_noise(work: Work) -> PhaseNoise | None:
    """Return the noise in `wrapped`, if the frame was a hologram."""
    if not (optics := optics_of(work)):
        return None
    scratch, amplitude = work.scratch, work.scratch[AMPLITUDE]
    if grain := float(scratch.get("zero_speckle_px", 0)):
        variance = speckle_variance(amplitude, scratch["zero_amplitude"], grain)
        return PhaseNoise(variance, grain, True, light_of(work))
    variance = camera_variance(amplitude, scratch[NOISE])
    if "zero_variance" in scratch:
        variance = bounded(variance + scratch["zero_variance"])
    return PhaseNoise(variance, max(optics.resolution, 1), False, light_of(work))


def leave_noise(work: Work, noise: PhaseNoise, enlarged: Shape, network: bool) -> None:
    """Leave what it takes to tell how sure a mean is. `enlarged` is each pixel's copies."""
    variance, (down, across) = noise.variance, enlarged
    if down * across > 1:
        variance = variance.repeat(down, 0).repeat(across, 1)
    law = grain_area(noise.grain) * down * across, noise.spiky and network, _TAILS if network else 1
    work.scratch.update(noise_variance=variance, noise_law=np.array(law))


def errors_of(work: Work) -> Errors:
    """Return what is known of the errors of the frame's denoised phase."""
    sigma = work.result["uncertainty"]
    if "noise_law" not in work.scratch:
        return Errors(sigma, sigma)
    area, weighed, tails = work.scratch["noise_law"].tolist()
    return Errors(sigma, work.scratch["noise_variance"], area, bool(weighed), tails)


def judge_light(work: Work) -> Light | None:
    """Return the frame's light, or None if it came without an amplitude."""
    amplitude = work.scratch.get(AMPLITUDE)
    return None if amplitude is None else Light.of(amplitude, optics_of(work) or Optics())


def gather(work: Work, phase: Float) -> Evidence | None:
    """Return the evidence on a phase, or None if it came without an amplitude."""
    scratch = work.scratch
    if (light := judge_light(work)) is None:
        return None
    if "field" not in scratch:
        return Evidence(light, None if light.is_speckle else joins_in(light, phase))
    # A dense sample looks like speckle too, but only a speckled zero takes the speckle's phase out.
    joins = None if scratch.get("zero_speckle_px") else joins_in(light, phase)
    return Evidence(light, joins, scratch.get("zero_darkness"), (scratch["field"], scratch["band"]))
