"""Least-squares unwrapping by cosine transform (Ghiglia and Romero, JOSA A 11, 107, 1994)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from fringeline.common.angles import TURN, turns, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import share
from fringeline.unwrap.jumps import Loops, checked_phase, integrate
from fringeline.unwrap.quality import join_weight
from fringeline.unwrap.runs import Runs

_F = np.float32


def unwrap_least_squares(
    wrapped: ArrayLike, mask: ArrayLike | None = None, joins: Float | None = None
) -> Float:
    """Unwrap a 2-D phase towards the surface whose slopes fit it best [1]_.

    The result is the input plus the whole turns that bring it nearest to that surface. Pixels that
    are left out have no weight in the fit and weak joins little, which makes it iterative. A
    phase without residues is simply integrated.

    Parameters
    ----------
    wrapped : (rows, columns) array_like
        The real phase in radians, usually in [-pi, pi]. Pixels that are NaN, infinite or masked
        in a masked array are left out.
    mask : (rows, columns) array_like of bool, optional
        True at further pixels to leave out.
    joins : (2, rows, columns) array, optional
        The field's `join_strengths`, which lead the cuts through the dips in its amplitude.

    Returns
    -------
    unwrapped : (rows, columns) float32 array
        The phase in radians, which differs from `wrapped` by whole turns, and is NaN at pixels
        left out. Each island is unwrapped on its own, so its level is open by whole turns.

    Raises
    ------
    FringelineError
        If `wrapped` is empty, not 2-D, not real or has finite values beyond +-10,000, or if
        `mask` or `joins` has another shape.

    References
    ----------
    .. [1] Ghiglia and Romero, JOSA A 11, 107 (1994).

    Examples
    --------
    >>> import numpy as np
    >>> from fringeline.unwrap import unwrap_least_squares
    >>> ramp = np.add.outer(0.5 * np.arange(8), 2.0 * np.arange(8))
    >>> wrapped = np.angle(np.exp(1j * ramp))
    >>> unwrapped = unwrap_least_squares(wrapped)
    >>> np.allclose(unwrapped - unwrapped[0, 0], ramp, atol=1e-5)
    True
    """
    phase = checked_phase(wrapped, mask, joins)
    if not (loops := Loops.of(phase)).residues:
        return integrate(phase, loops.jumps)
    known, weights = phase == phase, np.empty((2, *phase.shape), _F)
    strengths = np.ones((2, 1, phase.shape[1])) if joins is None else joins
    _weigh(phase, np.ascontiguousarray(strengths, _F), weights)
    if joins is None and known.all():
        _divergence(phase, weights, True, source := np.zeros_like(phase))
        surface = _poisson(source, _gains(phase.shape))
    else:
        surface = _weighted(np.where(known, phase, 0).astype(float), weights).astype(_F)
    left = np.subtract(surface, phase, out=surface)
    _add_nearest_turns(phase.ravel(), (left - _levels(left, Runs.of(known))).ravel(), left.ravel())
    return left


def _levels(left: Float, runs: Runs) -> Float:
    """Slopes leave each island's level open: return the one at which the surface fits the input."""
    if runs.parts > 1 or (runs.ends - runs.starts).sum() < left.size:
        parts = (np.nan_to_num(part(left), copy=False) for part in (np.sin, np.cos))
    else:
        parts = (part(left) for part in (np.sin, np.cos))
    sums = (np.bincount(runs.labels, np.add.reduceat(part.ravel(), runs.starts)) for part in parts)
    levels = np.arctan2(*sums).astype(_F)
    return levels[1] if runs.parts == 1 else levels[runs.painted(runs.labels, left.shape)]


@inner_loop
def _add_nearest_turns(phase: Float, wanted: Float, out: Float) -> None:
    for i in range(out.size):
        out[i] = phase[i] + TURN * turns(wanted[i])


@inner_loop
def _weigh(phase: Float, joins: Float, out: Float) -> None:
    """Fill in each edge's weight, laid out like jumps."""
    for y in range(len(phase)):
        for axis in range(min(2, len(phase) - y)):
            starts, ends = phase[y], phase[y + axis, 1 - axis :]
            join, weight = joins[axis, y % joins.shape[1]], out[axis, y]
            for x in range(ends.size):
                weight[x] = _F(0) if np.isnan(ends[x] - starts[x]) else join_weight(join[x])


@inner_loop
def _divergence(values: np.ndarray, weights: Float, wraps: bool, out: np.ndarray) -> None:
    """Add the weighted steps' divergence to `out`, negated so that the system is positive."""
    for y in range(len(values)):
        for axis in range(min(2, len(values) - y)):
            starts, ends, weight = values[y], values[y + axis, 1 - axis :], weights[axis, y]
            for sign, target in ((_F(-1), out[y]), (_F(1), out[y + axis, 1 - axis :])):
                for x in range(ends.size):
                    step = ends[x] - starts[x]
                    target[x] += sign * weight[x] * (wrap_scalar(step) if wraps else step)


def _gains(shape: tuple[int, ...]) -> Float:
    down, across = (np.square(2 * np.sin(np.pi / 2 * np.arange(n) / n)).astype(_F) for n in shape)
    gains = down[:, None] + across
    gains[0, 0] = np.inf
    return gains


def _poisson(source: Float, gains: Float) -> Float:
    """Solve the unweighted fit. `source` is used up."""
    spectrum = fft.dctn(source, overwrite_x=True, workers=share())
    spectrum /= gains
    return np.asarray(fft.idctn(spectrum, overwrite_x=True, workers=share()))


def _weighted(phase: np.ndarray, weights: Float) -> np.ndarray:
    """Solve the weighted fit by conjugate gradients, preconditioned by the unweighted solution."""
    shape, square, gains = phase.shape, (phase.size, phase.size), _gains(phase.shape)

    def apply(values: np.ndarray, wraps: bool = False) -> np.ndarray:
        _divergence(values.reshape(shape), weights, wraps, out := np.zeros(shape))
        return out.ravel()

    def guess(source: np.ndarray) -> np.ndarray:
        return _poisson(source.reshape(shape).astype(_F), gains).astype(float)

    system, helper = (LinearOperator(square, each, dtype=float) for each in (apply, guess))
    fit = cg(system, apply(phase, True), rtol=1e-5, atol=1e-6, maxiter=500, M=helper)[0]
    return np.asarray(fit).reshape(shape)
