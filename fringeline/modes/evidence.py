"""What a mode's first stage knows of its field, on its way to the stages that judge the phase.

It travels in the frame's scratch as plain arrays, which a cluster can carry.
"""

from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Complex, Float
from fringeline.modes.wrapped import AMPLITUDE
from fringeline.pipeline.stage import Work
from fringeline.unwrap.confidence import Evidence
from fringeline.unwrap.joins import joins_in
from fringeline.unwrap.light import Light, Optics

_RANDOM = np.float32(np.pi**2 / 3)  # the variance of a phase that is only noise


@dataclass(frozen=True)
class ZeroField:
    """The field of a reference or a background, ready to be subtracted."""

    conjugate: Complex  # of its phasor
    darkness: Float  # as `Light` gives it
    variance: Float  # of its phase's noise
    is_speckle: bool


def leave(work: Work, field: Complex, optics: Optics, band: Float, zero: ZeroField | None) -> None:
    """Leave a hologram's field, before any subtraction. `band` is as for `doubt_band_edge`."""
    work.scratch.update(field=field, optics=np.array(optics), band=band)
    if zero:
        work.scratch.update(zero_darkness=zero.darkness, zero_variance=zero.variance)
        work.scratch["zero_is_speckle"] = np.array(zero.is_speckle)


def phase_variance(amplitude: Float, noise: float) -> Float:
    """Return the variance that a field's noise gives its phase, in radians squared."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        return np.fmin(np.square(np.float32(noise / np.sqrt(2)) / amplitude), _RANDOM)


def known_variance(work: Work) -> Float | None:
    """Return the variance of the noise in `wrapped`, if the camera's is all there is of it."""
    scratch = work.scratch
    if "optics" not in scratch or scratch.get("zero_is_speckle"):
        return None
    variance = phase_variance(scratch[AMPLITUDE], Optics(*scratch["optics"]).noise)
    return variance + scratch["zero_variance"] if "zero_variance" in scratch else variance


def gather(work: Work, phase: Float) -> Evidence | None:
    """Return the evidence on a phase, or None if it came without an amplitude."""
    scratch = work.scratch
    if AMPLITUDE not in scratch:
        return None
    light = Light.of(scratch[AMPLITUDE], Optics(*scratch.get("optics", np.array([])).tolist()))
    if "field" not in scratch:
        return Evidence(light, None if light.is_speckle else joins_in(light, phase))
    # A dense sample looks like speckle too, but only a speckled zero takes the speckle's phase out.
    joins = None if scratch.get("zero_is_speckle") else joins_in(light, phase)
    return Evidence(light, joins, scratch.get("zero_darkness"), (scratch["field"], scratch["band"]))
