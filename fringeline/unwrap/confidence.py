"""How far each pixel of an unwrapped phase can be trusted."""

from dataclasses import dataclass

import numpy as np

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.smoothing import known_mean, local_mean
from fringeline.unwrap.band_edge import doubt_band_edge
from fringeline.unwrap.light import Light
from fringeline.unwrap.parts import CLEAR, PLAIN, RIM, doubt_cut_off_parts

_MOST_REMOVED = 1.5  # rad^2 of noise at half confidence; a phase of noise alone has 3.3
_GRAIN = 2.5  # resolution cells, beyond which two pixels of speckle have their own noise
_LEAST_COHERENCE = 0.22  # at half confidence; noise has 0.1, and speckle that correlates 0.8, 0.45
_MOST_UNSURE = 0.6  # rad of uncertainty at half confidence: one such pixel in ten is 1 rad out
_STEEP = 0.6  # doubt per rad^2 by which a step passes 1.6 rad; a cut's is 12
_MOST_LEFT = 0.7  # rad between a pixel of speckle and those round it
_LIT = 2.2  # the envelope over the floor at half confidence; that of noise alone is about 1.7
_SPILL = 0.46  # of the amplitude nearby; a sharp shadow begins at a half
_RINGING = 0.25  # the same further from the edge
_SPECKLE_SPILL = 0.33  # the same for speckle, whose brightest grain stands out by itself
_WEAK_JOIN = 0.67  # most rims that lose a turn are weaker, and few that keep it
_CLEAR_JOIN = 0.85  # no rim that loses a turn is this strong
_BROKEN_JOIN = 0.45  # the pixels beside it are wrong themselves
_NOISE_SPAN = 1.5  # times its RMS: how far noise alone lowers an amplitude
_F = np.float32


@dataclass(frozen=True)
class Evidence:
    """What a field's amplitude adds to the judgement of its phase.

    Attributes
    ----------
    light
        The field's own.
    joins
        Its `join_strengths`, or None if it is speckle.
    reference_dark
        The `Light.darkness` of the field whose phase was subtracted, if any.
    band
        The field before any subtraction, and its aperture as for `doubt_band_edge`.
    """

    light: Light
    joins: Float | None
    reference_dark: Float | None = None
    band: tuple[Complex, Float] | None = None


def confidence_map(
    wrapped: Float, unwrapped: Float, uncertainty: Float, evidence: Evidence | None = None
) -> Float:
    """Return each pixel's confidence from 0 to 1; it is 0 at NaN pixels.

    It falls with the noise that the denoiser took out and with the `uncertainty` that is left, near
    steps that come close to half a turn or were cut, where the light does not stand over the noise,
    at rims that are steeper than the aperture passes, and in parts that such ground cuts off from
    the largest one.
    """
    speckle = evidence is not None and evidence.joins is None
    steep = _STEEP if evidence is None or speckle else 0  # in a beam, the joins judge steep steps
    out = _agreement(wrapped, unwrapped, np.inf if speckle else _MOST_REMOVED, steep)
    _weigh(out.ravel(), np.square(np.fmin(uncertainty, PI)).ravel(), _F(_MOST_UNSURE**2))
    if evidence is None:
        doubt_cut_off_parts(out, unwrapped)
    elif evidence.joins is None:
        _in_speckle(out, wrapped, unwrapped, evidence)
    else:
        _in_a_beam(out, unwrapped, evidence, evidence.joins)
    return out


def _in_a_beam(out: Float, unwrapped: Float, evidence: Evidence, joins: Float) -> None:
    light, noise = evidence.light, _F(evidence.light.optics.noise)
    _weigh(out.ravel(), light.darkness(evidence.reference_dark).ravel(), _F(_LIT**-2))
    if evidence.band:
        doubt_band_edge(out, *evidence.band, light.bright)
    _doubt_rims(out, joins, ground := np.empty(out.shape, np.uint8))
    doubt_cut_off_parts(out, unwrapped, ground)
    # This comes last, since the way to a dim part leads over the foot of its edge.
    _doubt_spill(out, light.amplitude, light.beside, noise, _F(_SPILL))
    _doubt_spill(out, light.amplitude, light.peaks, noise, _F(_RINGING))


def _in_speckle(out: Float, wrapped: Float, unwrapped: Float, evidence: Evidence) -> None:
    """The noise is judged in the raw phase, since a denoiser can make fringes of anything."""
    light, noise = evidence.light, _F(evidence.light.optics.noise)
    _weigh(out.ravel(), light.darkness(evidence.reference_dark).ravel(), _F(_LIT**-2))
    lag = round(_GRAIN * max(light.optics.resolution, 1))
    _weigh(out.ravel(), _incoherence(wrapped, lag).ravel(), _F(1 / _LEAST_COHERENCE))
    _doubt_spill(out, light.envelope, light.peaks, noise, _F(_SPECKLE_SPILL))
    _doubt_spill(out, light.envelope, light.far_peaks(), noise, _F(_SPECKLE_SPILL**2))
    doubt_cut_off_parts(out, unwrapped)
    # A rough object shows no detail finer than its grains, so any that is left is noise.
    left = np.nan_to_num(unwrapped - known_mean(unwrapped, 1, 2))
    _weigh(out.ravel(), np.square(left).ravel(), _F(_MOST_LEFT**2))


def _incoherence(wrapped: Float, lag: int) -> Float:
    """Return 1 over how alike the phase's steps over `lag` px are, in windows of 15 x 15 px."""
    if min(wrapped.shape) <= lag:
        return np.zeros_like(wrapped)
    coherence = np.zeros_like(wrapped)
    for axis, steps in enumerate(
        (wrapped[lag:] - wrapped[:-lag], wrapped[:, lag:] - wrapped[:, :-lag])
    ):
        real, imag, known = (
            local_mean(np.nan_to_num(part, copy=False), 1, 2, 4)
            for part in (np.cos(steps), np.sin(steps), np.isfinite(steps))
        )
        margins = np.roll([(lag // 2, lag - lag // 2), (0, 0)], axis, 0)
        coherence += np.pad(np.hypot(real, imag) / np.maximum(known, _F(0.01)), margins, "edge")
    return np.asarray(2 / np.maximum(coherence, _F(0.01)), np.float32)


@kernel
def _step_doubt(step: np.float32, per_steep: np.float32) -> np.float32:
    size = abs(step)
    steep = max(size - _F(1.6), _F(0))
    doubt = _F(12) if size > PI else per_steep * steep * steep
    return _F(0) if np.isnan(size) else doubt


def _agreement(wrapped: Float, unwrapped: Float, most_removed: float, per_steep: float) -> Float:
    """Return 1 less the doubt from noise, steep steps and cuts, as a mean over 7 x 7 px."""
    _doubt(
        wrapped, unwrapped, _F(0.5 / most_removed), _F(per_steep), doubt := np.empty_like(wrapped)
    )
    _trust((out := local_mean(doubt, 1, 2)).ravel(), unwrapped.ravel())
    return out


@inner_loop
def _doubt(
    wrapped: Float, unwrapped: Float, per_removed: np.float32, per_steep: np.float32, out: Float
) -> None:
    rows, columns = wrapped.shape
    for y in range(rows):
        doubt, noisy, here = out[y], wrapped[y], unwrapped[y]
        below, right = unwrapped[min(y + 1, rows - 1)], here[1:]
        for x in range(columns):
            removed = wrap_scalar(noisy[x] - here[x])
            noise = _F(0) if np.isnan(removed) else per_removed * removed * removed
            doubt[x] = noise + _step_doubt(below[x] - here[x], per_steep)
        for x in range(columns - 1):
            doubt[x] += _step_doubt(right[x] - here[x], per_steep)


@inner_loop
def _trust(doubt: Float, unwrapped: Float) -> None:
    for i in range(doubt.size):
        doubt[i] = _F(0) if np.isnan(unwrapped[i]) else max(_F(1) - doubt[i], _F(0))


@inner_loop
def _weigh(confidence: Float, doubt: Float, half_at: np.float32) -> None:
    for i in range(confidence.size):
        share = doubt[i] / half_at
        confidence[i] /= _F(1) + share * share * share * share


@inner_loop
def _doubt_spill(
    confidence: Float, own: Float, peaks: Float, noise: np.float32, spill: np.float32
) -> None:
    """Lower the confidence at the foot of a shadow's edge, whose light is its neighbours'."""
    for y in range(confidence.shape[0]):
        row, here, near = confidence[y], own[y], peaks[y]
        for x in range(row.size):
            share = (here[x] + _F(_NOISE_SPAN) * noise) / (near[x] * spill)
            trust = share * share / _F(2)
            row[x] = trust if trust < row[x] else row[x]


@inner_loop
def _doubt_rims(confidence: Float, joins: Float, ground: np.ndarray) -> None:
    """Lower the confidence on both sides of each weak join, and mark the kinds of ground."""
    for y in range(confidence.shape[0]):
        right, below, above = joins[0, y], joins[1, y], joins[1, max(y - 1, 0)]
        row, marks = confidence[y], ground[y]
        for x in range(row.size):
            weakest = min(right[x], right[max(x - 1, 0)], below[x], above[x])
            clear = weakest > _F(_CLEAR_JOIN) and row[x] > _F(_CLEAR_JOIN)
            marks[x] = RIM if weakest < _F(_WEAK_JOIN) else CLEAR if clear else PLAIN
            trust = weakest * _F(0.5 / _BROKEN_JOIN)
            row[x] = max(trust, _F(0)) if trust < row[x] else row[x]
