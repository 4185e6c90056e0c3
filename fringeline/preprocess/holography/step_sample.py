"""A few thousand pixels of a set of phase-stepped frames, and the noise that they show."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fringeline.common.arrays import LARGEST, Shape

_DRAWN = 12_000  # px looked at, so that a pupil on a twentieth of the frame still gets 600
_KEPT = 3000  # px; they give the steps to about 0.02 rad even in speckle
_DETAILED = 1000  # px whose neighbours are read, which give the noise to 3%
_FEWEST = 64  # px: several for each term of the light
_STRAYS = 0.005  # share of the pixels, those that vary most, which may be hot or hit by a ray
_UNLIT = 0.1  # of the typical variation; below it lies the pupil's surround
_CHECKER = np.outer([1, -2, 1], [1, -2, 1]).ravel() / 6  # passes white noise at its own RMS
_ROUNDING = 1e-6  # of the light: the noise of float32


@dataclass(frozen=True)
class Sample:
    """Scattered pixels at which the frames vary.

    Attributes
    ----------
    light : (frames, pixels) float64 array
        Their values, all finite.
    places : (2, pixels) float64 array
        Their rows and columns, scaled to span -1 to 1.
    fine_noise : float
        One frame's RMS noise, as far as the finest detail shows it.
    """

    light: np.ndarray
    places: np.ndarray
    fine_noise: float


def draw_sample(frames: Sequence[np.ndarray]) -> Sample | None:
    """Return a sample of contiguous frames of one shape, or None if too few pixels are finite."""
    shape = frames[0].shape
    at = _scattered(shape)
    light = _read(frames, at)
    finite = np.flatnonzero(np.isfinite(light.sum(0)))
    if finite.size < _FEWEST:
        return None
    spread = light.std(0)[finite]
    last = int(finite.size * (1 - _STRAYS))
    usual = spread <= np.partition(spread, last)[last]
    lit = finite[usual & (spread >= _UNLIT * typical(spread[usual]))]
    kept = _thinned(lit if lit.size >= _FEWEST else finite, _KEPT)
    light, at = light.take(kept, 1), at[kept]
    places = np.array(np.divmod(at, shape[1]), float)
    places -= places.min(1, keepdims=True)
    places = 2 * places / np.maximum(places.max(1, keepdims=True), 1) - 1
    least = _ROUNDING * float(np.abs(light).max()) + 1 / LARGEST
    return Sample(light, places, max(_fine_noise(frames, _thinned(at, _DETAILED)), least))


def typical(amplitude: np.ndarray) -> float:
    """Return an RMS amplitude to which dark pixels add nothing, however many they are."""
    power = np.square(amplitude)
    return float(np.sqrt(np.square(power).sum() / (power.sum() or 1)))


@lru_cache(8)
def _scattered(shape: Shape) -> np.ndarray:
    """Return flat indices in rising order. They are random, since a grid can alias the fringes."""
    size = shape[0] * shape[1]
    return np.sort(np.random.default_rng(0).choice(size, min(_DRAWN, size), replace=False))


def _thinned(indices: np.ndarray, most: int) -> np.ndarray:
    count = min(indices.size, most)
    return indices[np.arange(count) * indices.size // count]


def _read(frames: Sequence[np.ndarray], at: np.ndarray) -> np.ndarray:
    light = np.array([frame.take(at) for frame in frames], float)
    light[np.abs(light) > LARGEST] = np.nan
    return light


def _fine_noise(frames: Sequence[np.ndarray], at: np.ndarray) -> float:
    """Return the RMS finest detail of that mix of the frames which has the least.

    However dense the fringes are, some mix cancels them, and none cancels the noise.
    """
    rows, columns = frames[0].shape
    row, column = np.divmod(at, columns)
    at = at[(row > 0) & (row < rows - 1) & (column > 0) & (column < columns - 1)]
    around = np.add.outer([-columns, 0, columns], [-1, 0, 1]).ravel()
    detail = _read(frames, at[:, None] + around) @ _CHECKER
    detail = detail[:, np.isfinite(detail.sum(0))]
    count, pixels = detail.shape
    if pixels < max(_FEWEST, 2 * count):
        return 0.0
    # The least of several chance powers falls short, down to Marchenko and Pastur's edge.
    least = np.linalg.eigvalsh(detail @ detail.T)[0] / (pixels**0.5 - (count - 2) ** 0.5) ** 2
    return float(np.sqrt(max(least, 0)))
