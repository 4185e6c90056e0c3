"""Phase-shifting interferometry: frames I[k] = gain[k] (a + b cos(phase + step[k]))."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.arrays import LARGEST, Complex, Float, kernel_dtype
from fringeline.common.compiled import inner_loop
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.holography.step_fit import FLICKER, Light, Trial, design
from fringeline.preprocess.holography.step_sample import Sample, draw_sample, typical

Frames = Sequence[np.ndarray] | np.ndarray

_MOST_GAIN = 10.0  # times the noise of even steps; three steps 27 degrees apart reach it
_SURE_RAD = 0.05  # RMS phase error from the steps' own uncertainty, up to which they count as told
_MOST_FLICKER = 2 * FLICKER  # frames that vary more than this as a whole hold a fringe
_STEPPING = 2.0  # times the noise's variance; noise alone gives under 1.5 in a sample
_SETTLED_RAD = 0.002  # a change this small ends the search
_STRIDE_RAD = 0.4  # the longest change that the linear model is trusted for
_LINEAR_RAD = 0.05  # steps this near the best are judged without a search
_ROUNDS = 12  # speckle, which settles slowest, halves its error in each
_BLOCK = 1024  # px that are summed at a time, within the first-level cache


@dataclass(frozen=True)
class Steps:
    """The phase steps of a set of frames.

    Attributes
    ----------
    radians : (frames,) float64 array
        Each frame's step. The first is 0, and neighbours differ by at most half a turn.
    gains : (frames,) float64 array
        The source's power in each frame, with a mean of 1.
    error_rad : float
        The RMS phase error that the uncertainty of both is likely to cause. It is infinite if the
        scene cannot tell the steps: `radians` is then the guess, or even steps over one turn.
    scatter_rad : float
        The part of that which noise causes, and which therefore differs from set to set.
    """

    radians: np.ndarray
    gains: np.ndarray
    error_rad: float
    scatter_rad: float = 0.0

    @property
    def told(self) -> bool:
        """Whether the steps were measured from the frames."""
        return math.isfinite(self.error_rad)


@dataclass(frozen=True)
class Solution:
    """The field that a set of frames holds.

    Attributes
    ----------
    field : (rows, columns) complex64 array
        b exp(i phase), in the frames' units. It is NaN where any frame's pixel is not finite.
    noise : float
        The RMS modulus of its noise where there are fringes. The phase's is noise / (sqrt(2) b).
    misfit_rad : float
        The likely RMS phase error, beyond noise, from what the steps do not explain: wrong steps,
        vibration, a sample that moved, or a camera that is not linear.
    amplitude : float
        The typical b where there are fringes, which is where that error holds.
    """

    field: Complex
    noise: float
    misfit_rad: float
    amplitude: float


def even_steps(count: int) -> np.ndarray:
    """Return `count` steps that divide one turn evenly, in radians from 0."""
    return 2 * np.pi * np.arange(count) / count


def checked_steps(radians: ArrayLike, count: int) -> np.ndarray:
    """Return steps as an array, if they can give a phase.

    Parameters
    ----------
    radians : array_like
        Each frame's step.
    count : int
        The number of frames in a set.

    Returns
    -------
    (count,) float64 array

    Raises
    ------
    FringelineError
        If they are not `count` finite numbers, or are so alike that they magnify noise tenfold.
    """
    steps = np.asarray(radians, float)
    if steps.shape != (count,) or not np.isfinite(steps).all():
        raise FringelineError(f"Give {count} finite phase steps, one for each frame of a set.")
    if _degenerate(steps):
        raise FringelineError(
            f"Phase steps of {', '.join(f'{step:.0f}' for step in np.degrees(steps))} degrees are"
            " too alike to give a phase. Spread at least three of them round the turn."
        )
    return steps


def is_stepped(frames: Frames) -> bool:
    """Return whether three or more frames differ by more than noise and flicker."""
    sample = draw_sample(_checked_frames(frames))
    return sample is not None and _is_stepped(sample)


def estimate_steps(frames: Frames, guess: ArrayLike | None = None) -> Steps | None:
    """Measure the phase steps, and the source's flicker, from the frames themselves.

    The steps are those which leave no trace of the fringes in the residual, the mean light or the
    fringes' amplitude. That takes about one fringe over the frame, or speckle.

    Parameters
    ----------
    frames : sequence of (rows, columns) arrays
        Three or more. Pixels that are not finite are left out.
    guess : (frames,) array_like, optional
        The expected steps in radians. Frames cannot tell steps from their negatives, so the sign is
        that nearer to the guess, or else that with which the steps rise.

    Returns
    -------
    Steps or None
        None if the frames differ by no more than noise and flicker. See also `Steps.told`.

    Raises
    ------
    FrameError
        If there are under three frames, or their shapes differ.
    FringelineError
        If the guess does not pass `checked_steps`.
    """
    frames = _checked_frames(frames)
    count = len(frames)
    expected = even_steps(count) if guess is None else checked_steps(guess, count)
    expected = np.unwrap(expected - expected[0])
    sample = draw_sample(frames)
    if sample is None or not _is_stepped(sample):
        return None
    steps = _settle(Light(sample), _first_steps(sample))
    if steps is None:
        return Steps(expected, np.ones(count), math.inf)
    radians = np.unwrap(steps.radians)
    # Each frame should be under half a turn ahead of the last, or of those that the guess says.
    ahead = np.eye(count, k=1) if guess is None else np.sin(expected - expected[:, None])
    backward = (ahead * np.sin(radians - radians[:, None])).sum() < 0
    return replace(steps, radians=0 - radians if backward else radians)


def solve(frames: Frames, steps: Steps | ArrayLike) -> Solution:
    """Fit a, b and the phase at each pixel by least squares.

    Parameters
    ----------
    frames : sequence of (rows, columns) arrays
        Three or more.
    steps : Steps or (frames,) array_like
        What `estimate_steps` gave, or each frame's step in radians.

    Returns
    -------
    Solution
        Its noise and misfit are infinite if under 64 pixels are finite.

    Raises
    ------
    FrameError
        If there are under three frames, or their shapes differ.
    FringelineError
        If the steps do not pass `checked_steps`.

    References
    ----------
    J. E. Greivenkamp, "Generalized data reduction for heterodyne interferometry", Optical
    Engineering 23, 350 (1984).
    """
    frames = _checked_frames(frames)
    radians = checked_steps(steps.radians if isinstance(steps, Steps) else steps, len(frames))
    gains = steps.gains if isinstance(steps, Steps) else np.ones(len(frames))
    weights = np.linalg.pinv(design(radians, gains))[1:]
    field = _combined(frames, weights)
    if (sample := draw_sample(frames)) is None:
        return Solution(field, math.inf, math.inf, 0.0)
    light, sampled = Light(sample), np.array([1, 1j]) @ weights @ sample.light
    trial = Trial(light, radians, gains)
    error, local, _ = trial.doubt()
    off = trial.phase_error(np.outer(trial.change, trial.change))
    if np.abs(trial.change).max() > _LINEAR_RAD and (best := _settle(light, radians)):
        # Wrong steps swell the residual, so noise and vibration are judged with the right ones.
        off = _disagreement(sample, sampled, best)
        radians, gains = best.radians, best.gains
        error, local, _ = Trial(light, radians, gains).doubt()
    noise, unexplained = _residual(sample, radians, gains)
    wrong = math.sqrt(max(off**2 - error**2, 0))
    misfit = math.hypot(wrong, max(local, unexplained))
    return Solution(field, noise * float(np.linalg.norm(weights)), misfit, typical(np.abs(sampled)))


def _checked_frames(frames: Frames) -> list[np.ndarray]:
    if len(frames) < 3:
        raise FrameError(f"Phase stepping needs at least 3 frames, not {len(frames)}.")
    if np.ndim(frames[0]) != 2 or any(np.shape(each) != np.shape(frames[0]) for each in frames):
        raise FrameError("The frames of a set of phase steps must be 2-D and of one shape.")
    return [np.ascontiguousarray(f, kernel_dtype(f.dtype)) for f in frames]


def _degenerate(radians: np.ndarray) -> bool:
    waves = design(radians, np.ones(radians.size))[:, 1:]
    weakest = np.linalg.eigvalsh(np.cov(waves.T, bias=True))[0]  # 1/2 for even steps
    return bool(2 * weakest * _MOST_GAIN**2 < 1)


def _is_stepped(sample: Sample) -> bool:
    """Return whether the frames differ by more than noise, once their flicker is taken off."""
    count, pixels = sample.light.shape
    products = sample.light @ sample.light.T / pixels
    powers, mixes = np.linalg.eigh(products)
    # Compression hides noise from the finest detail, but not from a mix that cancels the fringes.
    noise = max(sample.fine_noise**2, powers[0] if count > 3 else 0)
    # A nulled interferometer brightens as a whole, like a flickering source but by more.
    swing = mixes[:, -1].var() * count - _MOST_FLICKER**2
    return bool(max(powers[-2], swing * powers[-1]) > _STEPPING * noise)


def _first_steps(sample: Sample) -> np.ndarray:
    """Return the steps if all phases are equally common: the frames then lie on a circle."""
    varying = sample.light - sample.light.mean(0)
    powers, mixes = np.linalg.eigh(varying @ varying.T)
    points = mixes[:, -2:] * np.sqrt(np.abs(powers[-2:] / (powers[-1] or 1)))
    centre = np.linalg.lstsq(2 * points, np.square(points).sum(1))[0]
    angles = np.arctan2(*(points - centre).T)
    return angles - angles[0]


def _settle(light: Light, radians: np.ndarray) -> Steps | None:
    """Return the best steps near these, or None if the scene cannot tell them."""
    gains = np.ones(radians.size)
    for _ in range(_ROUNDS):
        trial = Trial(light, radians, gains)
        longest = np.abs(trial.change).max()
        turn, growth = trial.change.reshape(2, -1) * _STRIDE_RAD / max(longest, _STRIDE_RAD)
        radians, gains = radians + np.append(0, turn), gains * np.exp(np.append(0, growth))
        gains /= gains.mean()
        if _degenerate(radians):
            return None
        if longest < _SETTLED_RAD:
            break
    error, _, scatter = trial.doubt()
    error = math.hypot(error, trial.phase_error(np.outer(trial.change, trial.change)))
    if not error < _SURE_RAD:
        return None
    return Steps(radians, gains, max(error, trial.least_error()), scatter)


def _disagreement(sample: Sample, field: np.ndarray, steps: Steps) -> float:
    """Return the RMS phase, piston aside, between a field and the one that other steps give."""
    other = np.array([0, 1, 1j]) @ np.linalg.pinv(design(steps.radians, steps.gains)) @ sample.light
    turn = field * other.conj()
    return math.sqrt(np.average(np.angle(turn * turn.sum().conj()) ** 2, weights=np.abs(turn)))


def _residual(sample: Sample, radians: np.ndarray, gains: np.ndarray) -> tuple[float, float]:
    """Return one frame's noise, and the phase error that the residual shows beyond it."""
    matrix = design(radians, gains)
    inverse = np.linalg.pinv(matrix)
    gain = float(np.linalg.norm(inverse[1:]))
    spare = (radians.size - 3) * sample.light.shape[1]
    if not spare:
        return sample.fine_noise, 0.0
    parts = inverse @ sample.light
    residual = sample.light - matrix @ parts
    field = parts[1] + 1j * parts[2]
    amplitude = np.abs(field) + sample.fine_noise
    # A camera's gamma adds a second harmonic. It is no noise, and even steps keep it off the phase.
    harmonic = np.outer(np.exp(2j * radians), field**2 / amplitude).real
    passed = inverse @ harmonic
    seen = harmonic - matrix @ passed
    strength = (seen * residual).sum() / (np.square(seen).sum() + spare * sample.fine_noise**2)
    variance = max(np.square(residual - strength * seen).sum() / spare, sample.fine_noise**2)
    excess = gain**2 * (variance - sample.fine_noise**2)
    leak = strength**2 * np.square(passed[1:]).sum(0).mean()
    return math.sqrt(variance), math.sqrt((excess + leak) / 2) / typical(amplitude)


def _combined(frames: list[np.ndarray], weights: np.ndarray) -> Complex:
    """Return the frames' sum with real and imaginary weights, of shape (2, frames)."""
    field = np.empty(frames[0].shape, np.complex64)
    out, weights = field.reshape(-1).view(np.float32), weights.astype(np.float32)
    kind = np.result_type(*frames)
    flat = tuple(_read_only(frame.astype(kind, copy=False).ravel()) for frame in frames)

    def work(first: int, last: int) -> None:
        _combine(flat, weights, first, last, np.empty((2, _BLOCK), np.float32), out)

    split_if_large(work, -(-field.size // _BLOCK), field.size)
    return field


def _read_only(view: np.ndarray) -> np.ndarray:
    """Give every frame one type for numba, whether it came from a socket or not."""
    view.flags.writeable = False
    return view


@inner_loop
def _combine(
    frames: tuple[np.ndarray, ...], weights: Float, first: int, last: int, sums: Float, out: Float
) -> None:
    real, imaginary = sums[0], sums[1]
    for start in range(first * _BLOCK, last * _BLOCK, _BLOCK):
        for i in range(_BLOCK):
            real[i] = imaginary[i] = 0
        for k in range(len(frames)):
            pixels, along, across = frames[k][start : start + _BLOCK], weights[0, k], weights[1, k]
            for i in range(pixels.size):
                value = np.float32(pixels[i])
                value = value if abs(value) <= np.float32(LARGEST) else np.float32(np.nan)
                real[i] += along * value
                imaginary[i] += across * value
        target = out[2 * start : 2 * (start + _BLOCK)]
        for i in range(target.size // 2):
            target[2 * i], target[2 * i + 1] = real[i], imaginary[i]
