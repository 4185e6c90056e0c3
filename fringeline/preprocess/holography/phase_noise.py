"""The noise in a wrapped phase, and how it follows from the fields that the phase came from."""

from dataclasses import dataclass, replace

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, every, read, write
from fringeline.common.smoothing import known_mean, local_mean
from fringeline.preprocess.holography.cells import CELL

RANDOM = np.float32(np.pi**2 / 3)  # the variance of a phase that is only noise
LEAST = np.float32(1e-10)  # rad^2; float32 rounds a phase to less, and it keeps ratios finite
# Two unrelated speckle fields differ in amplitude by this share of their power. Dividing by what is
# left of it turns that difference into (1 - mu^2) / (2 mu), to 5% for mu over 0.5.
_UNRELATED = 0.43
_OVER_BRIGHT = 4.3  # decorrelation's variance over that at the mean amplitude, for mu near 0.9
_F = np.float32


@dataclass(frozen=True)
class PhaseNoise:
    """What a denoiser may take out of a wrapped phase.

    Attributes
    ----------
    variance : (rows, columns) float32 array
        Each pixel's, in radians squared, from `LEAST` to `RANDOM`.
    grain : float
        The distance in px beyond which two pixels have their own noise.
    spiky : bool
        Whether it has the spikes of speckle, so that one stray pixel is no sign of detail.
    light : (rows, columns) float32 array or None
        The field's amplitude as `relative` gives it; between two fields, the product of theirs.
    telling : (cell rows, cell columns) float32 array or None
        For an estimate: 0 in the cells that hold nothing but noise, as round an object.
    """

    variance: Float
    grain: float = 1.0
    spiky: bool = False
    light: Float | None = None
    telling: Float | None = None

    def beside(self, other: "PhaseNoise") -> "PhaseNoise":
        """Return this noise and another together. The stronger one sets the grain."""
        stronger = (
            self if np.median(self.variance[::8, ::8] / other.variance[::8, ::8]) > 1 else other
        )
        variance = bounded(self.variance + other.variance)
        return PhaseNoise(
            variance, max(self.grain, stronger.grain), self.spiky or other.spiky, self.light
        )

    def at_most(self, ceiling: float, wrapped: Float) -> "PhaseNoise":
        """Return this noise, scaled down if its mean where there is a phase is over a variance."""
        known = np.isfinite(wrapped)
        share = ceiling * np.count_nonzero(known) / float(self.variance.sum(where=known) + LEAST)
        return self.scaled(share) if share < 1 else self

    def scaled(self, share: float) -> "PhaseNoise":
        return replace(self, variance=bounded(self.variance * _F(share)))

    def under(self, light: Float) -> "PhaseNoise":
        """Return noise that was judged from a phase alone, with its field's `relative` amplitude.

        Speckle's lies mostly in the dark pixels, as `speckle_variance` has it.
        """
        if not self.spiky:
            return replace(self, light=light)
        around = known_mean(light, *_over_speckle(self.grain))
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = bounded(self.variance * around / (light * _F(_OVER_BRIGHT)))
        return replace(self, variance=variance, light=light)

    def typical_rad(self, wrapped: Float) -> float | None:
        """Return the median RMS of the lit pixels with a phase, or None if a sample finds none."""
        some = np.ix_(*(np.arange(0, side, max(side // 24, 1)) for side in wrapped.shape))
        lit = np.isfinite(wrapped[some])
        if self.light is not None:
            lit &= self.light[some] > 0.5
        elif self.telling is not None:
            on_object = lit & (self.telling[some[0] // CELL, some[1] // CELL] > 0)
            lit = on_object if on_object.any() else lit
        values = np.sort(self.variance[some][lit])
        if not values.size:
            return None
        noisy = values[values > LEAST]  # a mask that is filled with a constant has none
        return float(noisy[noisy.size // 2]) ** 0.5 if noisy.size else 0.0


def relative(amplitude: Float) -> Float:
    """Return an amplitude over its mean."""
    sample = amplitude[:: max(len(amplitude) // 32, 1)]
    lit = sample[(sample > 0) & (sample < np.inf)]
    return amplitude * _F(1 / lit.mean(dtype=float) if lit.size else 1)


def camera_variance(amplitude: Float, noise: float | Float) -> Float:
    """Return the variance that a field's noise, of this RMS, gives its phase in radians squared."""
    variance = np.empty(amplitude.shape, _F)
    _of_camera(np.asarray(amplitude, _F).ravel(), np.asarray(noise, _F).ravel(), variance.ravel())
    return variance


@inner_loop
def _of_camera(amplitude: Float, noise: Float, variance: Float) -> None:
    for at in range(0, amplitude.size, WIDTH):
        ratio = (read(noise, at, 0) if noise.size > 1 else every(noise[0])) / read(amplitude, at, 1)
        write(variance, at, max(min(RANDOM, 0.5 * ratio * ratio), LEAST))


def speckle_variance(amplitude: Float, other: Float, grain: float) -> Float:
    """Return the variance of the phase between two speckle fields, from their amplitudes.

    What sets two such fields apart has no direction in the complex plane. It is therefore as large
    across the phase, where a deformation hides it, as along the amplitude, where nothing does.

    Parameters
    ----------
    amplitude, other : (rows, columns) float32 arrays
        The two fields' amplitudes, each in its own unit. NaN pixels are left out.
    grain : float
        The speckle's size in px.

    Returns
    -------
    (rows, columns) float32 array
        Each pixel's variance in radians squared, the camera's noise included.
    """
    product = amplitude * other
    known = np.isfinite(product)
    both, own, others = (
        local_mean(np.where(known, part, _F(0)), *_over_speckle(grain))
        for part in (product, amplitude * amplitude, other * other)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        power = np.sqrt(own) * np.sqrt(others)
        apart = np.maximum(2 - 2 * both / power, _F(0))
        apart /= np.maximum(1 - _F(0.7 / _UNRELATED) * apart, _F(0.1))
        return bounded(apart * power / product)


def grain_area(grain: float) -> float:
    """Return how many pixels share their noise in effect, behind a round aperture."""
    return 1 + 4 / np.pi * (grain**2 - 1)


def _over_speckle(grain: float) -> tuple[int, ...]:
    """Return the spacings of a local mean over about 15 grains."""
    step = max(round(grain / 1.5), 1)
    return step, 3 * step, 7 * step


def speckle_grain(amplitude: Float) -> float:
    """Return the grain of a speckle field in px, from how much its amplitude changes in one."""
    steps = sum(float(np.square(np.diff(amplitude, axis=axis)).mean()) for axis in (0, 1))
    # Sampling adds about 2 px^2 to the square of what holds for a coarse grain.
    return max(np.pi**2 / 4 * float(np.square(amplitude).mean()) / steps - 2, 1) ** 0.5


def bounded(variance: Float) -> Float:
    """Bring a variance between `LEAST` and `RANDOM`, in place. NaN becomes `RANDOM`."""
    return np.fmax(np.fmin(variance, RANDOM, out=variance), LEAST, out=variance)
