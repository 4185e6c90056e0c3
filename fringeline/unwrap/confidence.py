"""How far each pixel of an unwrapped phase can be trusted."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fringeline.common.angles import PI, wrap, wrap_scalar
from fringeline.common.arrays import Complex, Float, Mask
from fringeline.common.compiled import inner_loop, kernel
from fringeline.unwrap.band_edge import doubt_band_edge
from fringeline.unwrap.light import Light
from fringeline.unwrap.parts import doubt_cut_off_parts

_REACH = 3  # px on each side over which doubt is averaged
_SPECKLE_WINDOW = 13  # px; a grain's pixels share their noise, so it takes more of them to judge it
_MOST_REMOVED = 1.5  # rad^2 of noise at half confidence; a phase of noise alone has 3.3
_LIT = 2.2  # the envelope over the floor at half confidence; that of noise alone is about 1.7
_SPILL = 0.46  # of the amplitude nearby; a sharp shadow begins at a half
_RINGING = 0.25  # the same further from the edge
_SPECKLE_SPILL = 0.33  # the same for speckle, whose brightest grain stands out by itself
_WEAK_JOIN = 0.56  # most rims that lose a turn are weaker, and few that keep it
_BROKEN_JOIN = 0.35  # the pixels beside it are wrong themselves
_NOISE_SPAN = 1.5  # times its RMS: how far noise alone lowers a join or an amplitude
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


def confidence_map(wrapped: Float, unwrapped: Float, evidence: Evidence | None = None) -> Float:
    """Return each pixel's confidence from 0 to 1; it is 0 at NaN pixels.

    It falls with the noise that the denoiser took out, near steps that come close to half a turn
    or were cut, where the light does not stand over the noise, at rims that are steeper than the
    aperture passes, and in parts that such ground cuts off from the largest one.
    """
    if evidence is None:
        out = _agreement(wrapped, unwrapped, _F(0.5 / _MOST_REMOVED))
        doubt_cut_off_parts(out, unwrapped)
        return out
    light, joins = evidence.light, evidence.joins
    noise = _F(light.optics.noise)
    out = _agreement(wrapped, unwrapped, _F(0 if joins is None else 0.5 / _MOST_REMOVED))
    _weigh(out.ravel(), light.darkness(evidence.reference_dark).ravel(), _F(_LIT**-2))
    if joins is None:
        removed = np.square(np.nan_to_num(wrap(wrapped - unwrapped), copy=False))
        removed = ndimage.uniform_filter(removed, _SPECKLE_WINDOW)
        _weigh(out.ravel(), removed.ravel(), _F(_MOST_REMOVED))
        _doubt_spill(out, light.envelope, light.peaks, noise, _F(_SPECKLE_SPILL))
        _doubt_spill(out, light.envelope, light.far_peaks(), noise, _F(_SPECKLE_SPILL**2))
        doubt_cut_off_parts(out, unwrapped)
    else:
        if evidence.band:
            doubt_band_edge(out, *evidence.band, light.bright)
        _doubt_rims(out, joins, light.envelope, noise, rims := np.empty(out.shape, bool))
        doubt_cut_off_parts(out, unwrapped, rims)
        # This comes last, since the way to a dim part leads over the foot of its edge.
        _doubt_spill(out, light.amplitude, light.beside, noise, _F(_SPILL))
        _doubt_spill(out, light.amplitude, light.peaks, noise, _F(_RINGING))
    return out


@kernel
def _step_doubt(step: np.float32) -> np.float32:
    size = abs(step)
    steep = max(size - _F(1.6), _F(0))
    doubt = _F(12) if size > PI else _F(0.6) * steep * steep
    return _F(0) if np.isnan(size) else doubt


@kernel
def _agreement(wrapped: Float, unwrapped: Float, per_removed: np.float32) -> Float:
    rows, columns = wrapped.shape
    side = 2 * _REACH + 1
    out = np.empty_like(wrapped)
    recent = np.zeros((side, columns), np.float32)  # the doubt of the last rows, in a ring
    sums = np.zeros(columns + 2 * _REACH, np.float32)
    middle = sums[_REACH:]
    for y in range(-_REACH, rows + _REACH):
        at = min(max(y, 0), rows - 1)
        doubt, noisy, here = recent[(y + side) % side], wrapped[at], unwrapped[at]
        below, right = unwrapped[min(at + 1, rows - 1)], here[1:]
        for x in range(columns):
            removed = wrap_scalar(noisy[x] - here[x])
            noise = _F(0) if np.isnan(removed) else per_removed * removed * removed
            doubt[x] = noise + _step_doubt(below[x] - here[x])
        for x in range(columns - 1):
            doubt[x] += _step_doubt(right[x] - here[x])
        if y < _REACH:
            continue
        for x in range(columns):
            total = _F(0)
            for k in range(2 * _REACH + 1):
                total += recent[k, x]
            middle[x] = total
        sums[:_REACH], sums[columns + _REACH :] = middle[0], middle[columns - 1]
        row, centre = out[y - _REACH], unwrapped[y - _REACH]
        for x in range(columns):
            total = _F(0)
            for k in range(2 * _REACH + 1):
                total += sums[x + k]
            trust = max(_F(1) - total * _F(1 / (2 * _REACH + 1) ** 2), _F(0))
            row[x] = _F(0) if np.isnan(centre[x]) else trust
    return out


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
def _doubt_rims(
    confidence: Float, joins: Float, envelope: Float, noise: np.float32, rims: Mask
) -> None:
    """Lower the confidence on both sides of each join that is weak beyond what noise explains."""
    for y in range(confidence.shape[0]):
        right, below, above = joins[0, y], joins[1, y], joins[1, y - 1]
        row, level, marks = confidence[y], envelope[y], rims[y]
        for x in range(row.size):
            weakest = min(right[x], right[max(x - 1, 0)], below[x], above[x])
            weakest += _F(_NOISE_SPAN / 3) * noise / level[x]
            marks[x], trust = weakest < _F(_WEAK_JOIN), weakest * _F(0.5 / _BROKEN_JOIN)
            row[x] = max(trust, _F(0)) if trust < row[x] else row[x]
