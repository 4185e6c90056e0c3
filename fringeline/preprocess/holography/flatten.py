"""Fit piston, tilt and curvature to a wrapped phase, without unwrapping it."""

from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float, Shape
from fringeline.common.compiled import inner_loop, kernel

_TERMS = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)  # powers of y and of x
_TURN = np.float32(2 * np.pi)
_SAMPLES = 32  # differences a side at each lag; the last fit uses the whole frame
# What one lag leaves open must be well under half a turn at the next.
_PIXEL_LAGS, _BLOCK_LAGS = (1, 4), (1, 4, 16)
_BLOCKS = 32  # a side; averaged over one, the noise is too small to hide the cells' low rims
_MOST_BLOCKS, _MOST_IN_BLOCK = 48, 6  # blocks and px a side, which bound the time on large frames
# The share of the weight that is taken to be background, whose misses set the scale. Where cells
# cover 40% of the frame, only 36% of the pairs of pixels have both ends on the background.
_FLAT_SHARE = 0.3
# The same between near pixels. Fewer would do for cells, but would settle on a grating's flanks.
_SMOOTH_SHARE = 0.6
_RANDOM = 0.85  # of random phase's scale; misses as wide hold nothing to fit
_FINEST_RAD = 1e-4  # the least scale, well over the rounding of single precision
_WIDEST_REACH = 7.0  # scales at which a miss stops counting: at least 2.7 sigma of noise
_MODE_REACH = 4.0  # the same in the last fit, whose level the cells' rims all pull one way
_FLAT_RAD = 0.2  # at a scale over this no part is flat, and a mode says nothing about slopes
_FIRST_ROUNDS, _LATER_ROUNDS, _LEVEL_ROUNDS = 8, 4, 12  # fixed, so that no result jumps
_LEVEL_BINS = 64  # to a turn, for the first guess of the level
_HALVINGS = 12  # of the scale's logarithm, which find it to 0.3%
_RIDGE = 1e-6  # of the weight: a term that the lit pixels leave open stays where it is


def fit_background(wrapped: Float, order: int, amplitude: Float | None = None) -> np.ndarray:
    """Fit a plane or a quadratic surface to the background of a wrapped phase.

    The slopes come from phase differences over ever longer distances, each guiding the next. The
    surface is then moved to the mode of what is left, so that the largest flat part lies at zero.
    A sample that covers less than half the frame hardly moves it.

    Parameters
    ----------
    wrapped : (rows, columns) array
        The phase in radians. NaN pixels are left out.
    order : {1, 2}
        1 fits piston and tilt; 2 fits curvature too.
    amplitude : (rows, columns) array, optional
        The field's modulus, in any unit. Dim pixels count for less.

    Returns
    -------
    (3,) or (6,) array
        The constant in radians, within half a turn of zero, then the coefficients of y, x in
        rad/px (and of yy, xy, xx in rad/px^2), with y and x measured from the frame's centre.
        All are zero if no pixel counts.
    """
    shape, count = (wrapped.shape[0], wrapped.shape[1]), {1: 3, 2: 6}[order]
    per_px = np.array([(2 / max(shape)) ** (i + j) for i, j in _TERMS[:count]])
    fit, rest = np.zeros(count), np.zeros(count)
    for lag in _PIXEL_LAGS:
        _fit_differences(wrapped, amplitude, shape, lag, fit, blocks=False)
    design, level, modulus = _blocks(wrapped, amplitude, fit * per_px)
    for lag in _BLOCK_LAGS:
        _fit_differences(level, modulus, shape, lag, rest, blocks=True)
    level, weight = level.ravel(), _weights(modulus.ravel() ** 2)
    rest[0] = _commonest(level - (rest[:, None] * design).sum(0), weight)
    _refine(design, level, weight, rest, _LEVEL_ROUNDS, _FLAT_SHARE, _MODE_REACH, _FLAT_RAD)
    fit += rest
    fit[0] = (fit[0] + np.pi) % (2 * np.pi) - np.pi
    return np.asarray(fit * per_px)


def background(shape: Shape, coefficients: np.ndarray) -> Float:
    """Return the surface that `fit_background` described.

    Parameters
    ----------
    shape : (int, int)
        The rows and columns. The surface's origin is pixel (rows // 2, columns // 2).
    coefficients : (3,) or (6,) array
        As `fit_background` returns them.

    Returns
    -------
    (rows, columns) float32 array
        The surface in radians, not wrapped.
    """
    y, x = (np.arange(n, dtype=np.float32) - n // 2 for n in shape)
    return _surface(y, x, coefficients)


def _surface(y: Float, x: Float, coefficients: np.ndarray) -> Float:
    c = np.zeros(len(_TERMS), np.float32)
    c[: len(coefficients)] = coefficients
    down = c[0] + y * (c[1] + c[3] * y)
    return np.asarray(down[:, None] + x * (c[2] + c[5] * x + c[4] * y[:, None]))


def _basis(y: np.ndarray, x: np.ndarray, shape: Shape, count: int) -> np.ndarray:
    """Return the terms at these pixels, a row each, with half the longer side as the unit."""
    v, u = ((at - n // 2) * 2 / max(shape) for at, n in zip((y, x), shape, strict=True))
    return np.stack([v**i * u**j for i, j in _TERMS[:count]])


def _fit_differences(
    phase: Float,
    amplitude: np.ndarray | None,
    shape: Shape,
    lag: int,
    fit: np.ndarray,
    blocks: bool,
) -> None:
    """Move all of `fit` but its constant, to match the differences of pixels or of blocks."""
    if lag > max(min(phase.shape) // 2, 1):
        return
    start, end, design = _pairs(shape, lag, len(fit), blocks)
    with np.errstate(invalid="ignore"):
        turn = (phase.take(end) - phase.take(start)).astype(np.float32)
        strength = np.isfinite(turn).astype(np.float64)
        if amplitude is not None:
            strength = strength * amplitude.take(start) * amplitude.take(end)
    weight, rounds = _weights(strength), _LATER_ROUNDS
    turn[weight == 0] = 0
    if lag == 1 and not blocks:  # the circular mean holds for fringes of any density
        sine, cosine = ((weight * f(turn)).reshape(2, -1).sum(1) for f in (np.sin, np.cos))
        fit[1:3], rounds = np.arctan2(sine, cosine) * max(shape) / 2, _FIRST_ROUNDS
    share = _FLAT_SHARE if blocks else _SMOOTH_SHARE
    _refine(design, turn, weight, fit[1:], rounds, share, _WIDEST_REACH, np.inf)


@lru_cache(maxsize=32)
def _pairs(
    shape: Shape, lag: int, count: int, blocks: bool
) -> tuple[np.ndarray, np.ndarray, Float]:
    """Return pairs' flat indices and their terms' differences: first down, then across."""
    down, across = (_block_axis(n).mean(1) if blocks else np.arange(n) for n in shape)
    rows, columns = len(down), len(across)
    starts, ends = [], []
    for dy, dx in ((min(lag, rows - 1), 0), (0, min(lag, columns - 1))):
        y = np.linspace(0, rows - 1 - dy, _SAMPLES).round().astype(int).repeat(_SAMPLES)
        x = np.tile(np.linspace(0, columns - 1 - dx, _SAMPLES).round().astype(int), _SAMPLES)
        starts.append((y, x))
        ends.append((y + dy, x + dx))
    (y0, x0), (y1, x1) = np.concatenate(starts, axis=1), np.concatenate(ends, axis=1)
    design = _basis(down[y1], across[x1], shape, count) - _basis(down[y0], across[x0], shape, count)
    return y0 * columns + x0, y1 * columns + x1, design[1:].astype(np.float32)


def _weights(power: np.ndarray) -> Float:
    """Return weights from 0 to 1. They level off, for a glint must not outvote the rest."""
    power = np.where(np.isfinite(power), power, 0)
    return np.asarray(np.minimum(power / (power.mean() or 1), 1), np.float32)


def _block_axis(length: int) -> np.ndarray:
    """Return the pixels of each block along one axis, as (blocks, px)."""
    size = min(max(length // _BLOCKS, 1), _MOST_IN_BLOCK)
    first = np.linspace(0, length - size, min(length // size, _MOST_BLOCKS)).round().astype(int)
    return np.asarray(first[:, None] + np.arange(size))


@lru_cache(maxsize=8)
def _block_grid(shape: Shape, count: int) -> tuple[np.ndarray, np.ndarray, Float]:
    """Return the blocks' rows and columns, and the terms at their centres."""
    rows, columns = map(_block_axis, shape)
    y, x = np.meshgrid(rows.mean(1), columns.mean(1), indexing="ij")
    return rows, columns, _basis(y.ravel(), x.ravel(), shape, count).astype(np.float32)


def _blocks(
    wrapped: Float, amplitude: Float | None, coefficients: np.ndarray
) -> tuple[Float, Float, np.ndarray]:
    """Return the terms, the phase less the surface, and the modulus, of each block's field."""
    shape = wrapped.shape[0], wrapped.shape[1]
    rows, columns, design = _block_grid(shape, len(coefficients))

    def read(image: Float) -> Float:
        return image.take(rows.ravel(), 0).take(columns.ravel(), 1).astype(np.float32, copy=False)

    y, x = (
        np.asarray(at.ravel() - n // 2, np.float32)
        for at, n in zip((rows, columns), shape, strict=True)
    )
    rest = read(wrapped) - _surface(y, x, coefficients)
    modulus = np.ones_like(rest) if amplitude is None else read(amplitude)
    sums = np.zeros((2, len(rows), len(columns)))
    with np.errstate(invalid="ignore"):
        _add_blocks(np.cos(rest), np.sin(rest), modulus, sums)
    re, im = sums
    return design, np.arctan2(im, re).astype(np.float32), np.sqrt(re * re + im * im)


@inner_loop
def _add_blocks(cosine: Float, sine: Float, modulus: Float, sums: np.ndarray) -> None:
    high, wide = cosine.shape[0] // sums.shape[1], cosine.shape[1] // sums.shape[2]
    for y in range(cosine.shape[0]):
        for block in range(sums.shape[2]):
            re = im = 0.0
            for x in range(block * wide, (block + 1) * wide):
                if abs(cosine[y, x] * modulus[y, x]) < np.inf:
                    re += cosine[y, x] * modulus[y, x]
                    im += sine[y, x] * modulus[y, x]
            sums[0, y // high, block] += re
            sums[1, y // high, block] += im


def _commonest(level: Float, weight: Float) -> float:
    """Return the phase that the most weight lies close to, in radians."""
    per_rad = _LEVEL_BINS / (2 * np.pi)
    # Bins that turn with the phase keep the answer the same under any piston.
    mean = float(np.arctan2((weight * np.sin(level)).sum(), (weight * np.cos(level)).sum()))
    bins = np.rint((level - mean) * per_rad).astype(int) % _LEVEL_BINS
    counts = np.bincount(bins, weight, _LEVEL_BINS)
    for _ in range(2):
        around = np.concatenate((counts[-1:], counts, counts[:1]))
        counts = around[:-2] + counts + around[2:]
    return mean + int(counts.argmax()) / per_rad


@kernel
def _refine(
    design: Float,
    phase: Float,
    weight: Float,
    fit: np.ndarray,
    rounds: int,
    share: float,
    reach: float,
    flat_rad: float,
) -> None:
    """Move `fit` towards the mode of the wrapped misses, by least squares with Tukey's weights.

    The misses' scale is the size that `share` of the weight lies under, and those over `reach`
    scales do not count. At a scale over `flat_rad`, all terms but the first are held back.
    """
    count, size = design.shape
    miss, pull = np.empty(size, np.float32), np.empty(size, np.float32)
    system, total = np.empty((count, count + 1)), weight.sum()
    for _ in range(rounds if total > 0 else 0):
        for k in range(size):
            miss[k] = phase[k]
        for i in range(count):
            term = np.float32(fit[i])
            for k in range(size):
                miss[k] -= term * design[i, k]
        for k in range(size):
            miss[k] -= _TURN * np.rint(miss[k] / _TURN)
        scale = _quantile(miss, weight, share * total)
        if scale > _RANDOM * np.pi * share and flat_rad == np.inf:
            return
        per_rad = np.float32(1 / (reach * scale))
        for k in range(size):
            inside = max(np.float32(1) - (miss[k] * per_rad) ** 2, np.float32(0))
            pull[k] = weight[k] * inside * inside
        for i in range(count):
            for j in range(i + 1):
                system[i, j] = system[j, i] = _dot(pull, design[i], design[j])
            system[i, count] = _dot(pull, design[i], miss)
            system[i, i] *= 1 + _RIDGE + ((scale / flat_rad) ** 4 if i else 0.0)
            system[i, i] += _RIDGE**2 * total
        _eliminate(system)
        for i in range(count):
            fit[i] += system[i, count] / system[i, i]


@inner_loop
def _quantile(miss: Float, weight: Float, wanted: float) -> float:
    """Return the size of miss, in radians, that has the wanted weight under it."""
    low, high = _FINEST_RAD, np.pi
    for _ in range(_HALVINGS):
        middle, under = np.float32(np.sqrt(low * high)), np.float32(0)
        for k in range(miss.size):
            under += weight[k] * np.float32(abs(miss[k]) < middle)
        if under < wanted:
            low = float(middle)
        else:
            high = float(middle)
    return high


@inner_loop
def _dot(a: Float, b: Float, c: Float) -> float:
    total = np.float32(0)
    for k in range(a.size):
        total += a[k] * b[k] * c[k]
    return float(total)


@inner_loop
def _eliminate(system: np.ndarray) -> None:
    """Make positive definite equations diagonal, in place. The last column is their right side."""
    for i in range(system.shape[0]):
        for j in range(system.shape[0]):
            factor = system[j, i] / system[i, i] if j != i else 0.0
            for k in range(system.shape[1]):
                system[j, k] -= factor * system[i, k]
