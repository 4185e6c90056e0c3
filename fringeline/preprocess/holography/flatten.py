"""Fit tilt or curvature to a wrapped phase, without unwrapping it."""

import numpy as np

from fringeline.common.arrays import Float, Shape

_SAMPLES = 32  # a side
_RANDOM = 0.85 * np.pi  # misses as wide as those of random phase hold nothing to fit
_TERMS = {1: [(1, 0), (0, 1)], 2: [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]}


def fit_background(
    wrapped: Float, order: int, amplitude: Float | None = None, plateau: bool = False
) -> np.ndarray:
    """Fit a plane or a quadratic surface to a wrapped phase.

    The fit is to phase differences over ever longer distances, each guiding the next. It is robust:
    a sample that covers less than half the frame hardly moves it. With `plateau` it seeks the
    largest flat part, however much else there is.

    Parameters
    ----------
    wrapped : (rows, columns) array
        The phase in radians. NaN pixels are left out.
    order : {1, 2}
        1 fits tilt; 2 fits curvature too.
    amplitude : (rows, columns) array, optional
        The field's modulus, in any unit. Dim pixels count for less.
    plateau : bool
        Whether to seek the largest flat part.

    Returns
    -------
    (2,) or (5,) array
        The coefficients of y, x in rad/px (and of yy, xy, xx in rad/px^2), with y and x measured
        from the frame's centre.
    """
    terms = _TERMS[order]
    scale = max(wrapped.shape) / 2
    coefficients = np.zeros(len(terms))
    lag, share = 1, 0.2 if plateau else 0.5
    while lag <= max(min(wrapped.shape) // 2, 1):
        design, turn, weight = _differences(wrapped, amplitude, lag, terms, scale)
        if not weight.any():
            break
        if lag == 1:  # start from the circular mean, which holds for fringes of any density
            phasors = np.array_split(weight * np.exp(1j * turn), 2)
            coefficients[:2] = [scale * np.angle(half.sum()) for half in phasors]
        for _ in range(8 if lag == 1 or plateau else 3):
            miss = turn - design @ coefficients
            miss -= 2 * np.pi * np.rint(miss / (2 * np.pi))
            typical = _quantile(np.abs(miss[weight > weight.mean() / 2]), share) + 1e-4
            if typical > _RANDOM * share:
                break
            weighted = design.T * (weight / (1 + (miss / (2 * typical)) ** 2) ** 2)
            coefficients += np.linalg.lstsq(weighted @ design, weighted @ miss)[0]
        lag *= 4
    return coefficients / np.array([scale ** (i + j) for i, j in terms])


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.partition(values, int(share * values.size))[int(share * values.size)])


def background(shape: Shape, coefficients: np.ndarray) -> Float:
    """Return the surface that `fit_background` described, in radians; zero at the centre."""
    y, x = (np.arange(n, dtype=np.float32) - n // 2 for n in shape)
    c = np.pad(coefficients, (0, 5 - len(coefficients))).astype(np.float32)
    return np.asarray((y * (c[0] + c[2] * y))[:, None] + x * (c[1] + c[4] * x + c[3] * y[:, None]))


def _differences(
    wrapped: Float, amplitude: Float | None, lag: int, terms: list[tuple[int, int]], scale: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the design rows, phase differences and weights: first down, then across."""
    rows, columns = wrapped.shape
    starts, ends = [], []
    for dy, dx in ((lag, 0), (0, lag)):
        y = np.linspace(0, rows - 1 - dy, _SAMPLES).astype(int).repeat(_SAMPLES)
        x = np.tile(np.linspace(0, columns - 1 - dx, _SAMPLES).astype(int), _SAMPLES)
        starts.append((y, x))
        ends.append((y + dy, x + dx))
    a, b = tuple(np.concatenate(starts, axis=1)), tuple(np.concatenate(ends, axis=1))

    def basis(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        v, u = (y - rows // 2) / scale, (x - columns // 2) / scale
        return np.stack([v**i * u**j for i, j in terms], axis=1)

    turn = (wrapped[b] - wrapped[a]).astype(float)
    weight = np.isfinite(turn).astype(float)
    if amplitude is not None:
        strength = np.nan_to_num(amplitude[a].astype(float) * amplitude[b])
        weight *= np.minimum(strength, strength.mean())  # a glint must not outvote the rest
    return basis(*b) - basis(*a), np.nan_to_num(turn), weight
