"""How far each pixel of an unwrapped phase can be trusted."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import WIDTH, Lanes, every, load, read, shuffler, store, where, write
from fringeline.common.smoothing import advance_means, known_mean, local_mean, recent_rows
from fringeline.unwrap.band_edge import BLOCK, find_ceilings, room_for_ceilings
from fringeline.unwrap.light import DARKEST, Light, foreign_power
from fringeline.unwrap.parts import CLEAR, RIM, Ground, doubt_cut_off_parts, ground_of
from fringeline.unwrap.strips import HEAVY_WORK, in_strips, with_margin

_MOST_REMOVED = 1.5  # rad^2 of noise at half confidence; a phase of noise alone has 3.3
_GRAIN = 2.5  # resolution cells, beyond which two pixels of speckle have their own noise
_LEAST_COHERENCE = 0.22  # at half confidence; noise has 0.1, and speckle that correlates 0.8, 0.45
_MOST_UNSURE = 0.6  # rad of uncertainty at half confidence: one such pixel in ten is 1 rad out
_STEEP, _STEEP_FROM = 0.6, 1.6  # doubt per rad^2 by which a step passes that many rad
_CUT = 12.0  # a cut's doubt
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
_SPACINGS, _WINDOW_REACH = np.array(_WINDOW), sum(_WINDOW)
_SPECKLE_WORK = 10.0  # as `in_strips` counts it
_F = np.float32
_one_on = shuffler([0, *range(WIDTH - 1)])
_NO_MAP = np.empty((0, 0), _F)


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
        The field before any subtraction, and its aperture as for `find_ceilings`.
    """

    light: Light
    joins: Float | None
    reference_dark: Float | None = None
    band: tuple[Complex, Float] | None = None


class _Maps(NamedTuple):
    """`Evidence` as a kernel takes it. What is not known is empty."""

    amplitude: Float = _NO_MAP
    beside: Float = _NO_MAP
    peaks: Float = _NO_MAP
    envelope: Float = _NO_MAP
    reference_dark: Float = _NO_MAP
    across: Float = _NO_MAP  # the joins, in a beam
    down: Float = _NO_MAP
    field: Float = _NO_MAP
    incoherence: Float = _NO_MAP  # in speckle
    far_peaks: Float = _NO_MAP


def confidence_map(
    wrapped: Float, unwrapped: Float, uncertainty: Float, evidence: Evidence | None = None
) -> Float:
    """Return each pixel's confidence from 0 to 1; it is 0 at NaN pixels.

    It falls with the noise that the denoiser took out and with the `uncertainty` that is left, near
    steps that come close to half a turn or were cut, where the light does not stand over the noise,
    at rims that are steeper than the aperture passes, and in parts that such ground cuts off from
    the largest one.
    """
    wrapped, unwrapped, uncertainty = map(_plain, (wrapped, unwrapped, uncertainty))
    out, ground = np.empty_like(unwrapped), np.empty(unwrapped.shape, np.uint8)
    maps, steepest, levels = _Maps(), _NO_MAP.ravel(), (0.0, 0.0, 0.0)
    if evidence:
        light, maps = evidence.light, _maps(evidence, wrapped)
        steepest = _plain(evidence.band[1]) if evidence.band else steepest
        levels = light.floor, _NOISE_SPAN * float(light.optics.noise), light.bright
    given, columns = (wrapped, unwrapped, uncertainty, tuple(maps), steepest, *levels), out.shape[1]

    def judge(top: int, bottom: int) -> None:
        near, _ = with_margin(top, bottom, _WINDOW_REACH)
        room = np.empty_like(out[near]), recent_rows(_WINDOW, columns), room_for_ceilings(columns)
        _judge(*given, top, bottom, *room, out, ground)

    in_strips(judge, out.shape, HEAVY_WORK if evidence else 1)
    doubt_cut_off_parts(out, unwrapped, ground)
    if maps.incoherence.size:
        in_strips(partial(_doubt_detail, out, unwrapped), out.shape, HEAVY_WORK)
    return out


def _plain(image: Float) -> Float:
    return np.ascontiguousarray(image, _F)


def _maps(evidence: Evidence, wrapped: Float) -> _Maps:
    light, dark = evidence.light, evidence.reference_dark
    lit = light.amplitude, light.beside, light.peaks, light.envelope
    lit_maps = *lit, _NO_MAP if dark is None else _plain(dark)
    if evidence.joins is not None:
        field = np.ascontiguousarray(evidence.band[0], np.complex64) if evidence.band else _NO_MAP
        return _Maps(*lit_maps, evidence.joins[0], evidence.joins[1], field.view(_F))
    # In speckle the raw phase shows the noise, since a denoiser can make fringes of anything.
    lag, incoherence = round(_GRAIN * max(light.optics.resolution, 1)), np.empty_like(wrapped)

    def measure(top: int, bottom: int) -> None:
        near, inner = with_margin(top, bottom, lag + sum(_COHERENT))
        incoherence[top:bottom] = _incoherence(wrapped[near], lag)[inner]

    in_strips(measure, wrapped.shape, _SPECKLE_WORK)
    return _Maps(*lit_maps, incoherence=incoherence, far_peaks=light.far_peaks())


def _doubt_detail(out: Float, unwrapped: Float, top: int, bottom: int) -> None:
    """A rough object shows no detail finer than its grains, so any that is left is noise."""
    near, inner = with_margin(top, bottom, _WINDOW_REACH)
    left = np.square(unwrapped[top:bottom] - known_mean(unwrapped[near], *_WINDOW)[inner])
    out[top:bottom] /= _divisor(np.fmax(left, 0, out=left), _MOST_LEFT**2)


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
    parts, missing = np.empty((2, *steps.shape), _F), np.isnan(steps)
    np.cos(steps, out=parts[0])
    np.sin(steps, out=parts[1])
    if gaps := missing.any():
        parts[:, missing] = 0
    real, imag = local_mean(parts, *_COHERENT)
    length = np.sqrt(real * real + imag * imag)
    return length / np.maximum(local_mean(~missing, *_COHERENT), _F(0.01)) if gaps else length


@inner_loop
def _judge(
    wrapped: Float,
    unwrapped: Float,
    uncertainty: Float,
    maps: tuple[Float, ...],
    steepest: Float,
    floor: float,
    noise: float,
    bright: float,
    top: int,
    bottom: int,
    doubts: Float,
    recent: Float,
    lines: Float,
    out: Float,
    ground: Ground,
) -> None:
    """Fill in a strip's confidence and its ground, a row at a time. `maps` is `_Maps`."""
    amplitude, beside, peaks, envelope, dark, across, down, field, incoherence, far_peaks = maps
    (rows, columns), first, kinds = out.shape, max(top - _WINDOW_REACH, 0), lines[-1]
    beam, speckle = len(across) > 0, len(incoherence) > 0
    # In speckle the raw phase shows the noise, and in a beam the joins judge steep steps.
    per_removed, per_steep = 0.0 if speckle else 0.5 / _MOST_REMOVED, 0.0 if beam else _STEEP
    for y in range(top - 2 * _WINDOW_REACH, bottom):
        newest = y + _WINDOW_REACH
        if 0 <= newest < rows:
            _doubt(wrapped, unwrapped, newest, per_removed, per_steep, doubts[newest - first])
        advance_means(doubts, _SPACINGS, newest - first, top - first - _WINDOW_REACH, recent)
        if y < top:
            continue
        if y % BLOCK == 0:
            find_ceilings(field, steepest, bright, y, lines)
        doubt = recent[len(_SPACINGS) - 1, (y - first) % recent.shape[1]]
        ceilings = lines[0 if 0 < y < rows - 1 else 1]
        for x in range(0, columns, WIDTH):
            at, kind, most = (y, x), every(0), every(1)
            phase, sigma = read(unwrapped, at, 0), min(PI, read(uncertainty, at, 0))
            divisor = _divisor(sigma * sigma, _MOST_UNSURE**2)
            trust = where(phase == phase, max(1 - load(doubt, x), 0), 0)
            if beam or speckle:
                level, peak = read(envelope, at, 1), read(peaks, at, 1)
                darkness = min(DARKEST, foreign_power(level, peak, _F(floor)))
                divisor *= _divisor(
                    darkness + read(dark, at, 0) if len(dark) else darkness, _LIT**-2
                )
                if beam:
                    trust = min(trust / divisor, load(ceilings, x))
                    trust, kind = _at_rims(trust, across, down, y, x)
                    # This marks no ground: the way to a dim part leads over the foot of its edge.
                    level = read(amplitude, at, 1) + noise
                    most = _unspilt(most, level, read(beside, at, 1) * _SPILL)
                    most = _unspilt(most, level, peak * _RINGING)
                else:
                    trust /= divisor * _divisor(read(incoherence, at, 0), 1 / _LEAST_COHERENCE)
                    trust = _unspilt(trust, level + noise, peak * _SPECKLE_SPILL)
                    trust = _unspilt(
                        trust, level + noise, read(far_peaks, at, 1) * _SPECKLE_SPILL**2
                    )
            else:
                trust /= divisor
            store(kinds, x, kind + ground_of(trust, phase))
            write(out, at, min(trust, most))
        marks = ground[y]
        for x in range(columns):
            marks[x] = np.int32(kinds[x])


@inline
def _doubt(
    wrapped: Float, unwrapped: Float, y: int, per_removed: float, per_steep: float, out: Float
) -> None:
    """Fill in a row's doubt from noise, steep steps and cuts."""
    below = min(y + 1, len(unwrapped) - 1)
    for x in range(0, out.size, WIDTH):
        here = read(unwrapped, (y, x), 0)
        removed = wrap_scalar(read(wrapped, (y, x), 0) - here)
        doubt = max(0, per_removed * removed * removed)
        doubt += _step_doubt(read(unwrapped, (below, x), 0) - here, per_steep)
        write(out, x, doubt + _step_doubt(read(unwrapped, (y, x + 1), np.nan) - here, per_steep))


@inline
def _step_doubt(step: Lanes, per_steep: float) -> Lanes:
    steep = max(0, abs(step) - _STEEP_FROM)  # and 0 for NaN
    return where(abs(step) > PI, _CUT, per_steep * steep * steep)


@inline
def _divisor(doubt: Lanes, half_at: float) -> Lanes:
    """Return what the confidence is divided by for this doubt."""
    share = doubt * (1 / half_at)
    share *= share
    return 1 + share * share


@inline
def _unspilt(trust: Lanes, own: Lanes, spill: Lanes) -> Lanes:
    """Lower the confidence at the foot of a shadow's edge, whose light is its neighbours'."""
    share = own / spill
    return min(trust, share * share * 0.5)


@inline
def _at_rims(trust: Lanes, across: Float, down: Float, y: int, x: int) -> tuple[Lanes, Lanes]:
    """Lower the confidence on both sides of each weak join, and tell the kinds of ground."""
    right = read(across, (y, x), 1)
    left = read(across, (y, x - 1), 1) if x else _one_on(right, right)
    weakest = min(min(left, right), min(read(down, (y, x), 1), read(down, (max(y - 1, 0), x), 1)))
    kind = where(weakest < _WEAK_JOIN, RIM, where(min(weakest, trust) > _CLEAR_JOIN, CLEAR, 0))
    return min(trust, max(weakest * (0.5 / _BROKEN_JOIN), 0)), kind
