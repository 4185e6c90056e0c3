"""What Pix2Pix reads from a dosimeter frame, and whether its answer explains that frame.

The frame is wrap(phase x sigma x Rayleigh speckle + decorrelation). Where phase x sigma is small it
shows in the mean phasor; where it is large, in how tightly the fringes are packed. Both are
averaged over a grid of cells, on which the network works.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage, special

from fringeline.common.arrays import Float, Shape
from fringeline.common.compiled import kernel

CELLS = 32
SMALLEST_SIDE = 4 * CELLS
_STATISTICS = 12
CHANNELS = _STATISTICS + 1
_RE, _IM, _STEP, _ALIVE = 0, 1, 2, _STATISTICS - 1
_SPECKLE_STEP = np.pi / 14  # RMS change of the amplitude between neighbours, for a grain of 7 px
_USUAL_MISFIT = 0.8  # the true phase stays under this in nine cells of ten
_F = np.float32


def speckle_cells(wrapped: Float, sigma: float) -> Float:
    """Return Pix2Pix's (13, 32, 32) input: 12 statistics of each cell, then log(sigma / 7).

    Pixels that are NaN or exactly zero count as dead.
    """
    out = np.empty((CHANNELS, CELLS, CELLS), np.float32)
    wrapped = np.ascontiguousarray(wrapped, np.float32)
    _gather(wrapped, np.cos(wrapped), np.sin(wrapped), out)
    out[-1] = np.log(sigma / 7)
    return out


@kernel
def _gather(phase: Float, cos: Float, sin: Float, out: Float) -> None:
    rows, columns = phase.shape
    for y in range(rows):
        for x in range(columns):
            alive = abs(phase[y, x]) > 0
            cos[y, x], sin[y, x] = cos[y, x] if alive else _F(0), sin[y, x] if alive else _F(0)
    c, s = cos.reshape(-1), sin.reshape(-1)
    for i in range(CELLS):
        sums, count = np.zeros((_STATISTICS, columns), np.float32), 0
        for n, y in enumerate(range(i * rows // CELLS, (i + 1) * rows // CELLS, 2)):
            # Neighbouring rows say the same, so rows take turns to look across and down.
            offset, at = columns if n % 2 else 1, min(max(y, 1), rows - 3) * columns
            a, b, d = at - offset, at + offset, at + 2 * offset
            _add_row(c[a:], s[a:], c[at:], s[at:], c[b:], s[b:], c[d:], s[d:], sums)
            count += 1
        for k in range(_STATISTICS):
            for j in range(CELLS):
                part = sums[k, j * columns // CELLS : (j + 1) * columns // CELLS]
                out[k, i, j] = part.sum() / (part.size * count)


@kernel
def _turn(ar: _F, ai: _F, br: _F, bi: _F) -> tuple[_F, _F]:
    """Return the real and imaginary parts of the phasor that turns a into b."""
    return br * ar + bi * ai, bi * ar - br * ai


@kernel
def _add_row(
    c0: Float,
    s0: Float,
    c1: Float,
    s1: Float,
    c2: Float,
    s2: Float,
    c3: Float,
    s3: Float,
    sums: Float,
) -> None:
    """Add harmonics of the phase and of its first three differences to `sums`.

    They come from four pixels in line.
    """
    columns = sums.shape[1]
    orders = np.empty((6, columns), np.float32)
    for x in range(columns):
        ur, ui = _turn(c0[x], s0[x], c1[x], s1[x])
        vr, vi = _turn(c1[x], s1[x], c2[x], s2[x])
        wr, wi = _turn(c2[x], s2[x], c3[x], s3[x])
        pr, pi = _turn(ur, ui, vr, vi)
        qr, qi = _turn(vr, vi, wr, wi)
        orders[0, x], orders[1, x], orders[2, x], orders[3, x] = vr, vi, pr, pi
        orders[4, x], orders[5, x] = _turn(pr, pi, qr, qi)
    _add(c1, s1, sums[_RE], sums[_IM])
    _add(orders[0], orders[2], sums[_STEP], sums[3])
    _add(orders[3], orders[4], sums[4], sums[5])
    for order, first in ((0, 6), (2, 7), (4, 9)):
        re, im, cosine, sine = orders[order], orders[order + 1], sums[first], sums[first + 1]
        for x in range(columns):
            r, i = re[x] * re[x] - im[x] * im[x], _F(2) * re[x] * im[x]
            cosine[x] += r * r - i * i
            sine[x] += _F(2) * r * i if order == 2 else r if order == 4 else _F(0)
    for x in range(columns):
        sums[_ALIVE, x] += c1[x] * c1[x] + s1[x] * s1[x]


@kernel
def _add(a: Float, b: Float, to_a: Float, to_b: Float) -> None:
    for x in range(to_a.size):
        to_a[x] += a[x]
        to_b[x] += b[x]


def to_cells(image: Float) -> Float:
    """Return a smooth image's values at the cells' centres."""
    y, x = ((np.arange(CELLS) + 0.5) * n / CELLS - 0.5 for n in image.shape)
    return ndimage.map_coordinates(image, np.meshgrid(y, x, indexing="ij"), order=1)


def from_cells(cells: Float, shape: Shape) -> Float:
    """Interpolate the cells back to the frame's pixels with a cubic spline."""
    return _expand(_spline(shape[0]), _expand(cells, _spline(shape[1]).T.copy()))


@lru_cache(maxsize=4)
def _spline(length: int) -> Float:
    from scipy import interpolate  # slow to load, and only Pix2Pix needs it

    centres = (np.arange(CELLS) + 0.5) * length / CELLS - 0.5
    spline = interpolate.CubicSpline(centres, np.eye(CELLS), bc_type="natural")
    weights = spline(np.arange(length))
    return np.where(np.abs(weights) > 1e-6, weights, 0).astype(np.float32)


@kernel
def _expand(left: Float, right: Float) -> Float:
    """Multiply two matrices without BLAS, whose idle threads would fight the engine's."""
    out = np.zeros((left.shape[0], right.shape[1]), np.float32)
    for y in range(left.shape[0]):
        for k in range(left.shape[1]):
            weight, source, target = left[y, k], right[k], out[y]
            if weight != 0:
                for x in range(target.size):
                    target[x] += weight * source[x]
    return out


def misfit(cells: Float, phase: Float, sigma: float) -> Float:
    """Return how far each cell is from what `phase` predicts, in units of chance.

    The decorrelation is unknown, so each prediction gets its own best scale.
    """
    product = phase.astype(float) * sigma
    # The Rayleigh distribution's characteristic function.
    mean_phasor = 1 + 1j * np.sqrt(np.pi / 2) * product * special.wofz(product / np.sqrt(2))
    mean_step = np.exp(-0.5 * (_SPECKLE_STEP * product) ** 2)
    squares = np.zeros(phase.shape)
    for seen, expected, least, chance in (
        (cells[_RE] + 1j * cells[_IM], mean_phasor, 0.1, 0.12),
        (cells[_STEP], mean_step, 0.7, 0.04),
    ):
        expected = expected * cells[_ALIVE]
        scale = np.vdot(expected, seen).real / (np.vdot(expected, expected).real + 1e-9)
        miss = ndimage.uniform_filter(seen - np.clip(scale, least, 1) * expected, 4)
        squares += np.abs(miss / chance) ** 2 / 2
    return np.sqrt(squares).astype(np.float32)


def alive(cells: Float) -> Float:
    """Return the share of each cell's pixels that hold a measurement."""
    return cells[_ALIVE]


def expected_error(phase: Float, miss: Float, sigma: float) -> Float:
    """Return one sigma of each cell's phase, in radians, given its `misfit`.

    It is a fit to the shipped network's errors, which grow with the phase nearby. An answer that
    explains the frame worse than chance is taken to be that much further out.
    """
    nearby = ndimage.uniform_filter(np.abs(phase), 3)
    usual = np.hypot(0.015 / np.sqrt(sigma), 0.045 * nearby**0.75)
    return np.asarray(usual * np.maximum(miss / _USUAL_MISFIT, 1) ** 2, np.float32)
