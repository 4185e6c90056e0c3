"""Least-squares unwrapping by cosine transform (Ghiglia and Romero, JOSA A 11, 107, 1994)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from fringeline.common.angles import TURN, phasor, wrap
from fringeline.common.arrays import Float
from fringeline.unwrap.jumps import checked_phase


def unwrap_least_squares(wrapped: ArrayLike, mask: ArrayLike | None = None) -> Float:
    """Unwrap a 2-D phase in radians towards the surface whose slopes fit it best.

    The result is the input plus the whole turns that bring it nearest to that surface. Pixels that
    are NaN, or True in `mask`, have no weight and come out NaN. Islands unwrap on their own.
    """
    phase = checked_phase(wrapped, mask)
    steps = [wrap(np.diff(phase, axis=axis)) for axis in (0, 1)]
    source = _divergence([np.nan_to_num(step) for step in steps])
    missing = np.isnan(phase)
    surface = (
        _weighted(source, [~np.isnan(step) for step in steps])
        if missing.any()
        else _poisson(source)
    )
    # Slopes leave each island's level open: take the one at which the surface fits the input.
    labels = ndimage.label(~missing)[0].ravel()
    left = phasor(phase - surface).ravel()
    level = np.arctan2(np.bincount(labels, left.imag), np.bincount(labels, left.real))
    surface += level[labels].reshape(phase.shape)
    return phase + TURN * np.rint((surface - phase) / TURN).astype(np.float32)


def _divergence(steps: list[np.ndarray]) -> np.ndarray:
    """Negated, so that the system to solve is positive."""
    down, across = (
        np.diff(step, axis=axis, prepend=0, append=0) for axis, step in enumerate(steps)
    )
    return -(down + across)


def _poisson(source: np.ndarray) -> np.ndarray:
    down, across = (2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in source.shape)
    gain = down[:, None] + across
    gain[0, 0] = np.inf
    return fft.idctn(fft.dctn(source) / gain)


def _weighted(source: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """Conjugate gradients, with the unweighted solution as the preconditioner."""
    shape, square = source.shape, (source.size, source.size)

    def apply(flat: np.ndarray) -> np.ndarray:
        return _divergence(
            [w * np.diff(flat.reshape(shape), axis=axis) for axis, w in enumerate(weights)]
        )

    system = LinearOperator(square, apply, dtype=float)
    helper = LinearOperator(square, lambda flat: _poisson(flat.reshape(shape)), dtype=float)
    return cg(system, source.ravel(), rtol=1e-5, atol=1e-6, maxiter=500, M=helper)[0].reshape(shape)
