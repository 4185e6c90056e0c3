"""Tell from a field's amplitude where it has light of its own."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import WIDTH, Lanes, every, load, read, store, total, where, write
from fringeline.common.smoothing import local_mean
from fringeline.unwrap.runs import Runs
from fringeline.unwrap.strips import in_strips

_REACH = 3  # resolution cells; a dip up to twice as wide is a dip, and anything wider a shadow
_LEAK_NEAR = 0.1  # of the amplitude within that reach: what the aperture's side lobes carry over
_ACROSS = np.float32(0.5)  # of the opposite edge's amplitude, across the gap between them
_LEAK_FAR = 0.015  # of the frame's bright level
_SPECKLE = 0.18  # of the lit pixels lie under half the envelope: 0.25 in speckle, few in a beam
_CONTRAST = 0.5  # of the power, beyond the noise's own: 1 in speckle, and 0 in a noisy beam
DARKEST = 100.0  # the most that `darkness` gives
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
        maps, unknown = np.empty((3, rows, columns), np.float32), []

        def close(top: int, bottom: int) -> None:
            lines = np.zeros((2 * reach + 4, columns + 4 * reach + 2 * WIDTH), np.float32)
            unknown.append(_close(amplitude, top, bottom, reach, lines, maps))

        in_strips(close, amplitude.shape)
        known, (beside, peaks, envelope) = (
            np.fmax(amplitude, 0) if any(unknown) else amplitude,
            maps,
        )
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
        step, out = 2 * _reach(self.optics), self.peaks.copy()
        for view in (out, out.T):
            before = view.copy("K")
            np.maximum(view[step:], before[:-step], out=view[step:])
            np.maximum(view[:-step], before[step:], out=view[:-step])
        return out

    def darkness(self) -> Float:
        """Return the power that is no light of each pixel's own, over the power that is."""
        with np.errstate(all="ignore"):
            return np.fmin(foreign_power(self.envelope, self.peaks, _F(self.floor)), _F(DARKEST))


@inline
def foreign_power(envelope: Lanes, peaks: Lanes, floor: np.float32) -> Lanes:
    """Return `Light.darkness` without its bound."""
    inverse = _F(1) / envelope
    far, near = floor * inverse, _F(_LEAK_NEAR) * peaks * inverse
    return far * far + near * near


def _reach(optics: Optics) -> int:
    return round(_REACH * max(optics.resolution, 1))


def _sample(image: Float) -> Float:
    every = max(1, min(image.shape) // 32)
    return image[::every, ::every].ravel()


@inner_loop
def _close(amplitude: Float, top: int, bottom: int, reach: int, lines: Float, out: Float) -> bool:
    """Fill these rows of `beside`, `peaks` and `envelope`. Return whether any pixel is unknown.

    The frame has a dark margin, or the gap between a pupil and its edge would be filled in too.
    `lines` is zeros: the peaks of the latest rows with that margin, and three lines to work in.
    """
    (rows, columns), kept, half, unknown = amplitude.shape, 2 * reach + 1, reach // 2, every(0)
    near, far, least = lines[kept], lines[kept + 1], lines[kept + 2]
    for y in range(top - reach, bottom + reach):
        own, peaks = top <= y < bottom, lines[(y + reach) % kept]
        for x in range(0, columns, WIDTH):
            most = every(0)
            for row in range(max(y - half, 0), min(y + half + 1, rows)):
                most = max(most, read(amplitude, (row, x), 0))
            store(near, half + x, most)
            for row in range(max(y - reach, 0), min(y + reach + 1, rows)):
                most = max(most, read(amplitude, (row, x), 0))
            store(far, 2 * reach + x, most)
        for x in range(0, columns + 2 * reach, WIDTH):
            store(peaks, x, _largest(far, x, kept))
        for x in range(0, columns if own else 0, WIDTH):
            write(out, (0, y, x), _largest(near, x, 2 * half + 1))
            write(out, (1, y, x), load(peaks, reach + x))
            value = read(amplitude, (y, x), 0)
            unknown = where(abs(value) == value, unknown, 1)
        if y >= top + reach:
            for x in range(0, columns + 2 * reach, WIDTH):
                lowest = load(lines, (0, x))
                for row in range(1, kept):
                    lowest = min(lowest, load(lines, (row, x)))
                store(least, x, -lowest)
            for x in range(0, columns, WIDTH):
                write(out, (2, y - reach, x), -_largest(least, x, kept))
    return bool(total(unknown) > 0)


@inline
def _largest(line: Float, x: int, count: int) -> Lanes:
    """Return the largest of an odd count of values from each lane's on."""
    most = load(line, x)
    for k in range(x + 1, x + count, 2):
        most = max(most, max(load(line, k), load(line, k + 1)))
    return most


@inner_loop
def _join_edges(peaks: Float, lines: int, apart: int, length: int, step: int, reach: int) -> None:
    """Let each line's ends see each other: to the transform, opposite edges are neighbours."""
    for line in range(lines):
        start, end = line * apart, line * apart + (length - 1) * step
        first, last = _ACROSS * peaks[start], _ACROSS * peaks[end]
        for k in range(min(reach, length)):
            peaks[start + k * step] = max(peaks[start + k * step], last)
            peaks[end - k * step] = max(peaks[end - k * step], first)
