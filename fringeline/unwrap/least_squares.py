"""Least-squares unwrapping by cosine transform (Ghiglia and Romero, JOSA A 11, 107, 1994)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from fringeline.common.angles import TURN, phasor, wrap
from fringeline.common.arrays import Float
from fringeline.unwrap.jumps import checked_phase, find_jumps, find_residues
from fringeline.unwrap.quality import join_weights


def unwrap_least_squares(
    wrapped: ArrayLike, mask: ArrayLike | None = None, joins: Float | None = None
) -> Float:
    """Unwrap a 2-D phase towards the surface whose slopes fit it best [1]_.

    The result is the input plus the whole turns that bring it nearest to that surface. Pixels that
    are left out have no weight in the fit and weak joins little, which makes it iterative.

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
    steps = [wrap(np.diff(phase, axis=axis)) for axis in (0, 1)]
    missing, weights = np.isnan(phase), [~np.isnan(step) for step in steps]
    guided = joins is not None and find_residues(find_jumps(phase)).any()
    if joins is not None and guided:
        across, down = join_weights(joins)
        weights = [weights[0] * down[:-1], weights[1] * across[:, :-1]]
    source = _divergence([w * np.nan_to_num(step) for w, step in zip(weights, steps, strict=True)])
    surface = _weighted(source, weights) if guided or missing.any() else _poisson(source)
    # Slopes leave each island's level open: take the one at which the surface fits the input.
    labels = ndimage.label(~missing)[0].ravel()
    left = phasor(phase - surface).ravel()
    level = np.arctan2(np.bincount(labels, left.imag), np.bincount(labels, left.real))
    surface += level[labels].reshape(phase.shape)
    return phase + TURN * np.rint((surface - phase) / TURN).astype(np.float32)


def _divergence(steps: list[np.ndarray]) -> np.ndarray:
    """Return the steps' divergence, negated so that the system to solve is positive."""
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
    """Solve the weighted fit by conjugate gradients, preconditioned by the unweighted solution."""
    shape, square = source.shape, (source.size, source.size)

    def apply(flat: np.ndarray) -> np.ndarray:
        return _divergence(
            [w * np.diff(flat.reshape(shape), axis=axis) for axis, w in enumerate(weights)]
        )

    system = LinearOperator(square, apply, dtype=float)
    helper = LinearOperator(square, lambda flat: _poisson(flat.reshape(shape)), dtype=float)
    return cg(system, source.ravel(), rtol=1e-5, atol=1e-6, maxiter=500, M=helper)[0].reshape(shape)
