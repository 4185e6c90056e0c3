"""Tell from a field's amplitude where it has light of its own."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.smoothing import local_mean
from fringeline.unwrap.runs import Runs
from fringeline.unwrap.strips import in_strips

_REACH = 3  # resolution cells; a dip up to twice as wide is a dip, and anything wider a shadow
_LEAK_NEAR = 0.1  # of the amplitude within that reach: what the aperture's side lobes carry over
_ACROSS = np.float32(0.5)  # of the opposite edge's amplitude, across the gap between them
_LEAK_FAR = 0.015  # of the frame's bright level
_SPECKLE = 0.18  # of the lit pixels lie under half the envelope: 0.25 in speckle, few in a beam
_CONTRAST = 0.5  # of the power, beyond the noise's own: 1 in speckle, and 0 in a noisy beam
_F = np.float32


class Optics(NamedTuple):
    """What is known of how a field was measured."""

    noise: float = 0.0  # the RMS of the camera's, in the field's unit
    resolution: float = 1.0  # px
    clutter: float = 0.0  # the RMS of the zero order in the aperture
    leak: float = _LEAK_FAR  # without a transform between the camera and the field, there is none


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
    bright
        The amplitude of the frame's bright parts.
    """

    amplitude: Float
    beside: Float
    peaks: Float
    envelope: Float
    bright: float
    optics: Optics

    @classmethod
    def of(cls, amplitude: Float, optics: Optics) -> "Light":
        amplitude, reach = np.ascontiguousarray(amplitude, np.float32), _reach(optics)
        rows, columns = amplitude.shape
        maps = np.empty((4, rows, columns), np.float32)

        def close(top: int, bottom: int) -> None:
            planes = np.zeros((2, bottom - top + 4 * reach + 2, columns + 2 * reach), np.float32)
            _close(amplitude, top, bottom, reach, planes, maps)

        in_strips(close, amplitude.shape)
        known, beside, peaks, envelope = maps
        _join_edges(peaks.ravel(), columns, 1, rows, columns, reach)
        _join_edges(peaks.ravel(), rows, columns, columns, 1, reach)
        sample = _sample(known)
        bright = float(np.partition(sample, sample.size * 49 // 50)[sample.size * 49 // 50])
        return cls(known, beside, peaks, envelope, bright, optics)

    @property
    def floor(self) -> float:
        """The RMS of what is there without any light: noise, and what leaks in from elsewhere."""
        return math.hypot(self.optics.noise, self.optics.clutter, self.optics.leak * self.bright)

    @property
    def lit(self) -> Mask:
        """The pixels that have light, out to where it has fallen by half."""
        return self._lit(self.envelope, self.peaks)

    @property
    def is_speckle(self) -> bool:
        """Whether dips are the rule in its lit parts, so that one says nothing about the phase."""
        amplitude, envelope = _sample(self.amplitude), _sample(self.envelope)
        dips = (amplitude < envelope / 2)[self._lit(envelope, _sample(self.peaks))]
        if np.count_nonzero(dips) <= _SPECKLE * dips.size:
            return False
        # A pupil's hole or its vanes make one dip, and speckle many.
        lit = self.lit
        runs = Runs.of(lit & (self.amplitude < self.envelope / 3))
        sizes = np.bincount(runs.labels, runs.ends - runs.starts)
        return bool(2 * sizes.max(initial=0) < sizes.sum()) and self._varies_beyond_noise(lit)

    def _lit(self, envelope: Float, peaks: Float) -> Mask:
        return np.asarray(envelope > np.maximum(2 * self.floor, peaks / 2))

    def _varies_beyond_noise(self, lit: Mask) -> bool:
        """Whether the power varies more than the camera's noise, which has dips too, makes it."""
        power, reach = np.square(self.amplitude / _F(self.bright)), _reach(self.optics)
        mean = local_mean(power, reach // 3, reach, 2 * reach)[lit]
        noise = (self.optics.noise / self.bright) ** 2
        variance = np.square(power[lit] - mean) - noise * (2 * mean - noise)
        return bool(variance.sum() > _CONTRAST**2 * np.square(mean - noise).sum())

    def far_peaks(self) -> Float:
        """Return the largest amplitude within three times the reach of `peaks`."""
        margin = 2 * _reach(self.optics)
        planes = np.stack([np.pad(self.peaks, margin)] * 2)
        _spread(planes, margin // 2, 3 * margin // 2, False)
        return planes[0, margin:-margin, margin:-margin].copy()

    def darkness(self, other: Float | None = None, rows: slice = slice(None)) -> Float:
        """Return the power that is no light of each pixel's own, over the power that is.

        `other` is the darkness of a field whose phase is subtracted, which adds to it. Only these
        `rows` are returned.
        """
        out = np.empty_like(envelope := self.envelope[rows])
        _darkness(envelope.ravel(), self.peaks[rows].ravel(), _F(self.floor), out.ravel())
        if other is not None:
            out += other[rows]
        return out


@inner_loop
def _darkness(envelope: Float, peaks: Float, floor: np.float32, out: Float) -> None:
    for i in range(out.size):
        far, near = floor / envelope[i], _F(_LEAK_NEAR) * peaks[i] / envelope[i]
        share = far * far + near * near
        out[i] = share if share < _F(100) else _F(100)


def _reach(optics: Optics) -> int:
    return round(_REACH * max(optics.resolution, 1))


def _sample(image: Float) -> Float:
    every = max(1, min(image.shape) // 32)
    return image[::every, ::every].ravel()


@inner_loop
def _close(amplitude: Float, top: int, bottom: int, reach: int, planes: Float, out: Float) -> None:
    """Fill these rows of `out` with the four maps of `Light`, in their order.

    The work is done in `planes` of zeros, whose dark margin keeps the gap between a pupil and the
    frame's edge from being filled in too.
    """
    (rows, columns), margin = amplitude.shape, 2 * reach + 1
    for y in range(max(top - margin, 0), min(bottom + margin, rows)):
        source, target = amplitude[y], planes[0, y - top + margin, reach:]
        for x in range(columns):
            target[x] = source[x] if source[x] > 0 else _F(0)
    radii, wanted = (0, 0, reach // 2, 0), (0, reach // 2, reach, reach)
    for k in range(4):
        _spread(planes, radii[k], wanted[k], k == 3)
        for y in range(top, bottom):
            source, target = planes[0, y - top + margin, reach:], out[k, y]
            for x in range(columns):
                target[x] = source[x]


@inner_loop
def _join_edges(peaks: Float, lines: int, apart: int, length: int, step: int, reach: int) -> None:
    """Let each line's ends see each other: to the transform, opposite edges are neighbours."""
    for line in range(lines):
        start, end = line * apart, line * apart + (length - 1) * step
        first, last = _ACROSS * peaks[start], _ACROSS * peaks[end]
        for k in range(min(reach, length)):
            peaks[start + k * step] = max(peaks[start + k * step], last)
            peaks[end - k * step] = max(peaks[end - k * step], first)


@inner_loop
def _spread(planes: Float, radius: int, wanted: int, least: bool) -> None:
    """Widen the squares whose largest or least value each pixel of the first plane holds."""
    one, other = planes[0].reshape(-1), planes[1].reshape(-1)
    while radius < wanted:
        step = min(wanted - radius, 2 * radius + 1)
        for stride in (1, planes.shape[2]):
            _of_three(one, step * stride, least, other)
            one, other = other, one
        radius += step


@inner_loop
def _of_three(values: Float, step: int, least: bool, out: Float) -> None:
    middle, last, target = values[step:], values[2 * step :], out[step:]
    for i in range(last.size):
        a, b, c = values[i], middle[i], last[i]
        low, high = (a if a < b else b), (a if a > b else b)
        target[i] = (low if low < c else c) if least else (high if high > c else c)
