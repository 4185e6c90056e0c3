"""How far each pixel of an unwrapped phase can be trusted."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.smoothing import known_mean, local_mean
from fringeline.unwrap.band_edge import doubt_band_edge
from fringeline.unwrap.light import Light
from fringeline.unwrap.parts import CLEAR, RIM, Ground, doubt_cut_off_parts, mark_ground
from fringeline.unwrap.strips import in_strips, with_margin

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
_WINDOW = 1, 2  # the spacings of the mean over which doubt spreads: 7 x 7 px
_COHERENT = 1, 2, 4  # the same for the steps in speckle: 15 x 15 px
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
    per_removed = 0 if speckle else 0.5 / _MOST_REMOVED
    out, ground = np.empty(unwrapped.shape, _F), np.zeros(unwrapped.shape, np.uint8)
    far_peaks = evidence.light.far_peaks() if evidence and speckle else None

    def judge(top: int, bottom: int) -> None:
        rows = slice(top, bottom)
        own, phase = out[rows].ravel(), unwrapped[rows].ravel()
        doubt = _local_doubt(wrapped, unwrapped, top, bottom, per_removed, steep)
        _trust(doubt.ravel(), phase, uncertainty[rows].ravel(), own)
        if evidence:
            darkness = evidence.light.darkness(evidence.reference_dark, rows)
            _weigh(own, darkness.ravel(), _F(_LIT**-2))
            if evidence.joins is not None:
                return _in_a_beam(out, unwrapped, evidence, evidence.joins, rows, ground)
            assert far_peaks is not None
            _in_speckle(own, wrapped, evidence.light, far_peaks, rows)
        return mark_ground(own, phase, ground[rows].ravel())

    in_strips(judge, out.shape)
    doubt_cut_off_parts(out, unwrapped, ground)
    if speckle:
        in_strips(partial(_doubt_detail, out, unwrapped), out.shape)
    return out


def _in_a_beam(
    out: Float, unwrapped: Float, evidence: Evidence, joins: Float, rows: slice, ground: Ground
) -> None:
    light, noise = evidence.light, _F(evidence.light.optics.noise)
    own, kinds, amplitude = out[rows].ravel(), ground[rows].ravel(), light.amplitude[rows].ravel()
    if evidence.band:
        doubt_band_edge(out, *evidence.band, light.bright, rows.start, rows.stop)
    _weakest(joins, rows.start, weakest := np.empty_like(out[rows]))
    _doubt_rims(own, weakest.ravel(), kinds)
    mark_ground(own, unwrapped[rows].ravel(), kinds)
    # This does not mark the ground, since the way to a dim part leads over the foot of its edge.
    _doubt_spill(own, amplitude, light.beside[rows].ravel(), noise, _F(_SPILL))
    _doubt_spill(own, amplitude, light.peaks[rows].ravel(), noise, _F(_RINGING))


def _in_speckle(own: Float, wrapped: Float, light: Light, far_peaks: Float, rows: slice) -> None:
    """The noise is judged in the raw phase, since a denoiser can make fringes of anything."""
    noise, envelope = _F(light.optics.noise), light.envelope[rows].ravel()
    lag = round(_GRAIN * max(light.optics.resolution, 1))
    near, inner = with_margin(rows.start, rows.stop, lag + sum(_COHERENT))
    _weigh(own, _incoherence(wrapped[near], lag)[inner].ravel(), _F(1 / _LEAST_COHERENCE))
    _doubt_spill(own, envelope, light.peaks[rows].ravel(), noise, _F(_SPECKLE_SPILL))
    _doubt_spill(own, envelope, far_peaks[rows].ravel(), noise, _F(_SPECKLE_SPILL**2))


def _doubt_detail(out: Float, unwrapped: Float, top: int, bottom: int) -> None:
    """A rough object shows no detail finer than its grains, so any that is left is noise."""
    near, inner = with_margin(top, bottom, sum(_WINDOW))
    left = np.square(unwrapped[top:bottom] - known_mean(unwrapped[near], *_WINDOW)[inner])
    _weigh(out[top:bottom].ravel(), np.fmax(left, 0, out=left).ravel(), _F(_MOST_LEFT**2))


def _incoherence(wrapped: Float, lag: int) -> Float:
    """Return 1 over how alike the phase's steps over `lag` px are."""
    coherence = np.zeros_like(wrapped)
    if min(wrapped.shape) <= lag:
        return coherence
    before, after = lag // 2, lag - lag // 2
    down, across = wrapped[lag:] - wrapped[:-lag], wrapped[:, lag:] - wrapped[:, :-lag]
    for total, alike in ((coherence, _alike(down)), (coherence.T, _alike(across).T)):
        total[:before] += alike[0]
        total[before:-after] += alike
        total[-after:] += alike[-1]
    return np.divide(2, np.maximum(coherence, _F(0.01), out=coherence), out=coherence)


def _alike(steps: Float) -> Float:
    """Return the length of the known steps' mean phasor round each one."""
    real, imag, missing = np.cos(steps), np.sin(steps), np.isnan(steps)
    if gaps := missing.any():
        real[missing] = imag[missing] = 0
    real, imag = local_mean(real, *_COHERENT), local_mean(imag, *_COHERENT)
    length = np.sqrt(real * real + imag * imag)
    return length / np.maximum(local_mean(~missing, *_COHERENT), _F(0.01)) if gaps else length


@kernel
def _step_doubt(step: np.float32, per_steep: np.float32) -> np.float32:
    size = abs(step)
    steep = max(size - _F(1.6), _F(0))
    doubt = _F(12) if size > PI else per_steep * steep * steep
    return _F(0) if np.isnan(size) else doubt


def _local_doubt(
    wrapped: Float, unwrapped: Float, top: int, bottom: int, per_removed: float, per_steep: float
) -> Float:
    """Return these rows' doubt from noise, steep steps and cuts, as a local mean."""
    near, inner = with_margin(top, bottom, sum(_WINDOW) + 1)
    doubt = np.empty_like(wrapped[near])
    _doubt(wrapped[near], unwrapped[near], _F(per_removed), _F(per_steep), doubt)
    return local_mean(doubt, *_WINDOW)[inner]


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
def _trust(doubt: Float, unwrapped: Float, uncertainty: Float, out: Float) -> None:
    for i in range(doubt.size):
        sigma = uncertainty[i] if uncertainty[i] < PI else PI
        trust = _weighed(max(_F(1) - doubt[i], _F(0)), sigma * sigma, _F(_MOST_UNSURE**2))
        out[i] = _F(0) if np.isnan(unwrapped[i]) else trust


@inner_loop
def _weighed(confidence: np.float32, doubt: np.float32, half_at: np.float32) -> np.float32:
    share = doubt / half_at
    return confidence / (_F(1) + share * share * share * share)


@inner_loop
def _weigh(confidence: Float, doubt: Float, half_at: np.float32) -> None:
    for i in range(confidence.size):
        confidence[i] = _weighed(confidence[i], doubt[i], half_at)


@inner_loop
def _doubt_spill(
    confidence: Float, own: Float, peaks: Float, noise: np.float32, spill: np.float32
) -> None:
    """Lower the confidence at the foot of a shadow's edge, whose light is its neighbours'."""
    for i in range(confidence.size):
        share = (own[i] + _F(_NOISE_SPAN) * noise) / (peaks[i] * spill)
        trust = share * share / _F(2)
        confidence[i] = trust if trust < confidence[i] else confidence[i]


@inner_loop
def _weakest(joins: Float, top: int, out: Float) -> None:
    """Fill `out` with the weakest of each pixel's four joins, from the row `top` on."""
    for k in range(len(out)):
        y, row = top + k, out[k, 1:]
        left, right = joins[0, y], joins[0, y, 1:]
        below, above = joins[1, y, 1:], joins[1, max(y - 1, 0), 1:]
        out[k, 0] = min(left[0], joins[1, y, 0], joins[1, max(y - 1, 0), 0])
        for x in range(row.size):
            row[x] = min(left[x], right[x], below[x], above[x])


@inner_loop
def _doubt_rims(confidence: Float, weakest: Float, ground: Ground) -> None:
    """Lower the confidence on both sides of each weak join, and mark the kinds of ground."""
    for i in range(confidence.size):
        join, before = weakest[i], confidence[i]
        clear = (join > _F(_CLEAR_JOIN)) & (before > _F(_CLEAR_JOIN))
        ground[i] = RIM if join < _F(_WEAK_JOIN) else CLEAR if clear else 0
        trust = join * _F(0.5 / _BROKEN_JOIN)
        confidence[i] = max(trust, _F(0)) if trust < before else before
