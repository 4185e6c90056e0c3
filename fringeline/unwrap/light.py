"""What a field's amplitude says of its phase: where there is light, and how pixels are joined."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.angles import wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.errors import FringelineError

_REACH = 3  # resolution cells; a dip up to twice as wide is a dip, and anything wider a shadow
_LEAK_NEAR = 0.1  # of the amplitude within that reach: what the aperture's side lobes carry over
_ACROSS = np.float32(0.5)  # of the opposite edge's amplitude, across the gap between them
_LEAK_FAR = 0.015  # of the frame's bright level
# Where a turn is lost, the phase's slope changes by this many rad a resolution cell, or more. A dip
# without a kink is mostly absorption, and counts for little.
_KINK, _NO_KINK, _MOST_WEIGHT = 1.3, 0.25, 1.15
_STEEPENING = 0.4  # more weight per rad by which one side is steeper, as inside a bead's rim
_SPECKLE = (
    0.18  # of the lit pixels lie under half the envelope: over 0.25 in speckle, few in a beam
)
_F = np.float32
_Taps = tuple[Float, Float, Float, Float]  # the join lies between the second and the third


class Optics(NamedTuple):
    """What is known of how a field was measured."""

    noise: float = 0.0  # the RMS of the camera's, in the field's unit
    resolution: float = 1.0  # px
    clutter: float = 0.0  # the RMS of the zero order in the aperture


@dataclass(frozen=True)
class Light:
    """A field's amplitude, and the levels that it is judged against, all in one unit.

    Attributes
    ----------
    amplitude
        0 where it is unknown.
    beside, peaks
        The largest amplitude next to each pixel, and within twice that reach.
    envelope
        The amplitude with its narrow dips filled in. The edges of shadows stay where they are.
    floor
        The RMS of what is there without any light: noise, and what leaks in from elsewhere.
    """

    amplitude: Float
    beside: Float
    peaks: Float
    envelope: Float
    floor: float
    optics: Optics

    @classmethod
    def of(cls, amplitude: Float, optics: Optics) -> "Light":
        known = np.fmax(amplitude, 0, dtype=np.float32)
        reach, sample = _reach(optics), _sample(known)
        # A dark margin, or the gap between a pupil and the frame's edge would be filled in too.
        frame, close = (
            np.s_[reach:-reach, reach:-reach],
            _extreme(np.pad(known, reach), reach // 2, 1),
        )
        wide = _extreme(close, reach - reach // 2, 1)
        peaks, envelope = wide[frame].copy(), _extreme(wide, reach, -1)[frame].copy()
        for view in (peaks, peaks.T):  # to the transform, opposite edges are neighbours
            first, last = view[0].copy(), view[-1].copy()
            np.maximum(view[:reach], _ACROSS * last, out=view[:reach])
            np.maximum(view[-reach:], _ACROSS * first, out=view[-reach:])
        bright = float(np.partition(sample, sample.size * 49 // 50)[sample.size * 49 // 50])
        floor = math.hypot(optics.noise, optics.clutter, _LEAK_FAR * bright)
        return cls(known, close[frame].copy(), peaks, envelope, floor, optics)

    @property
    def is_speckle(self) -> bool:
        """Whether dips are the rule in its lit parts, so that one says nothing about the phase."""
        amplitude, envelope = _sample(self.amplitude), _sample(self.envelope)
        lit = envelope > np.maximum(2 * self.floor, _sample(self.peaks) / 2)
        dips = amplitude[lit] < envelope[lit] / 2
        return bool(np.count_nonzero(dips) > _SPECKLE * dips.size)

    def far_peaks(self) -> Float:
        """Return the largest amplitude within three times the reach of `peaks`."""
        return _extreme(self.peaks, 2 * _reach(self.optics), 1)

    def darkness(self, other: Float | None = None) -> Float:
        """Return the power that is no light of each pixel's own, over the power that is.

        `other` is the darkness of a field whose phase is subtracted, which adds to it.
        """
        out = np.zeros_like(self.envelope) if other is None else other.copy()
        _add_darkness(out.ravel(), self.envelope.ravel(), self.peaks.ravel(), _F(self.floor))
        return out

    def joins(self, wrapped: Float) -> Float:
        """Return `join_strengths` for this amplitude."""
        phase = np.ascontiguousarray(wrapped, np.float32)
        share = self.amplitude / (self.envelope + np.finfo(_F).tiny)
        parts = np.cos(phase) * share, np.sin(phase) * share
        lag = max(round(self.optics.resolution), 1)
        return _joins(*parts, share, phase, lag, np.ones((2, *phase.shape), np.float32))


@inner_loop
def _add_darkness(out: Float, envelope: Float, peaks: Float, floor: np.float32) -> None:
    for i in range(out.size):
        far, near = floor / envelope[i], _F(_LEAK_NEAR) * peaks[i] / envelope[i]
        share = far * far + near * near
        out[i] += share if share < _F(100) else _F(100)


def join_strengths(wrapped: ArrayLike, amplitude: ArrayLike) -> Float:
    """Return how securely each pixel of a field is joined to its neighbours.

    Where the phase rises faster than the aperture can show, the field takes a short cut past zero,
    and its amplitude dips. If the rise was resolved, its path bends away from zero. If it bends
    towards zero, the phase may well have gone round the other way. A join's strength is a mean
    of two shares of the amplitude round about: that by which the path clears zero once its bend is
    carried on, and that which is kept across the join. A dip through which the phase runs straight
    is taken for absorption, and weakens the join far less.

    Parameters
    ----------
    wrapped : (rows, columns) array_like
        The field's phase in radians.
    amplitude : (rows, columns) array_like
        The field's modulus, in any unit.

    Returns
    -------
    (2, rows, columns) float32 array
        For the join to the right and the one below: 1 on even ground, and under about 0.55 where
        the step may be a turn larger or smaller. The unwrappers take it as `joins`.

    Raises
    ------
    FringelineError
        If the two are not 2-D arrays of one shape.
    """
    phase, modulus = np.asarray(wrapped, np.float32), np.ascontiguousarray(amplitude, np.float32)
    if phase.ndim != 2 or not phase.size or phase.shape != modulus.shape:
        raise FringelineError(f"The phase is {phase.shape}, but the amplitude is {modulus.shape}.")
    return Light.of(modulus, Optics()).joins(phase)


def _reach(optics: Optics) -> int:
    return round(_REACH * max(optics.resolution, 1))


def _sample(image: Float) -> Float:
    every = max(1, min(image.shape) // 32)
    return image[::every, ::every].ravel()


def _extreme(image: Float, reach: int, sign: int) -> Float:
    """Return the largest value within reach, or for the sign -1 the smallest."""
    return _extremes(image, reach, _F(sign), np.empty_like(image))


@kernel
def _extremes(image: Float, reach: int, sign: np.float32, out: Float) -> Float:
    rows, columns = image.shape
    line, spare = np.empty((2, columns + 2 * reach), np.float32)
    for y in range(rows):
        middle = line[reach : reach + columns]
        middle[:] = -np.inf
        for other in range(max(y - reach, 0), min(y + reach + 1, rows)):
            source = image[other]
            for x in range(columns):
                middle[x] = _larger(middle[x], sign * source[x])
        line[:reach], line[columns + reach :] = middle[0], middle[columns - 1]
        span = 1  # each value is the largest of so many, from its own place on
        while span <= 2 * reach:
            step = min(span, 2 * reach + 1 - span)
            later = line[step:]
            for x in range(line.size - span - step + 1):
                spare[x] = _larger(line[x], later[x])
            line, spare, span = spare, line, span + step
        target = out[y]
        for x in range(columns):
            target[x] = sign * line[x]
    return out


@inner_loop
def _larger(a: np.float32, b: np.float32) -> np.float32:
    return a if a > b else b


@kernel
def _joins(re: Float, im: Float, share: Float, phase: Float, lag: int, out: Float) -> Float:
    rows, columns = re.shape
    for y in range(rows):
        if columns > 2 * lag + 1:
            taps = _across(re[y], lag), _across(im[y], lag), _across(share[y], lag)
            _join_row(*taps, _across(phase[y], lag), _F(lag), out[0, y, lag : columns - lag - 1])
        if lag <= y < rows - lag - 1:
            taps = _down(re, y, lag), _down(im, y, lag), _down(share, y, lag)
            _join_row(*taps, _down(phase, y, lag), _F(lag), out[1, y])
    return out


@kernel
def _across(row: Float, lag: int) -> _Taps:
    return row, row[lag:], row[lag + 1 :], row[2 * lag + 1 :]


@kernel
def _down(image: Float, y: int, lag: int) -> _Taps:
    return image[y - lag], image[y], image[y + 1], image[y + 1 + lag]


@inner_loop
def _join_row(
    re: _Taps, im: _Taps, share: _Taps, phase: _Taps, lag: np.float32, out: Float
) -> None:
    (r0, r1, r2, r3), (i0, i1, i2, i3), (s0, s1, s2, s3) = re, im, share
    p0, p1, p2, p3 = phase
    for x in range(out.size):
        real, imag = r1[x] + r2[x], i1[x] + i2[x]
        near = np.sqrt(real * real + imag * imag)
        far = ((r0[x] + r3[x]) * real + (i0[x] + i3[x]) * imag) / near
        clearance = min(near - far / _F(2), _F(1))
        kept = (s0[x] + s3[x]) / _F(6) + (s1[x] + s2[x]) / _F(3)
        before, after = wrap_scalar(p1[x] - p0[x]), wrap_scalar(p3[x] - p2[x])
        step = lag * wrap_scalar(p2[x] - p1[x])
        kink = (abs(step - before) + abs(step - after) + abs(after - before)) / _F(2)
        weight = min(_F(_NO_KINK) + kink * _F((1 - _NO_KINK) / _KINK), _F(_MOST_WEIGHT))
        weight += _F(_STEEPENING) * abs(after - before)
        strength = _F(1) - weight * (_F(1) - (clearance + _F(2) * kept) / _F(3))
        out[x] = strength if strength < _F(1) else _F(1)
