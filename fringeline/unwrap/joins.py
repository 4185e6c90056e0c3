"""How securely each pixel of a field is joined to its neighbours, by the dips in its amplitude."""

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.angles import rough_cos, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.errors import FringelineError
from fringeline.unwrap.light import Light, Optics

# Where a turn is lost, the phase's slope changes by this many rad a resolution cell, or more. A dip
# without a kink is mostly absorption, and counts for little.
_KINK, _NO_KINK, _MOST_WEIGHT = 1.3, 0.25, 1.15
_STEEPENING = 0.4  # more weight per rad by which one side is steeper, as inside a bead's rim
_F = np.float32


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
    return joins_in(Light.of(modulus, Optics()), phase)


def joins_in(light: Light, wrapped: Float) -> Float:
    """Return the `join_strengths` of a phase in this light."""
    phase, lag = np.ascontiguousarray(wrapped, np.float32), max(round(light.optics.resolution), 1)
    out = np.empty((2, *phase.shape), np.float32)
    _joins(phase.ravel(), light.amplitude.ravel(), light.envelope.ravel(), lag, out)
    # Within reach of an edge, a join has no pixel beyond it.
    out[0, :, :lag] = out[0, :, -lag - 1 :] = out[1, :lag] = out[1, -lag - 1 :] = 1
    return out


@kernel
def _joins(phase: Float, amplitude: Float, envelope: Float, lag: int, out: Float) -> None:
    share = np.empty_like(phase)
    for i in range(share.size):
        share[i] = amplitude[i] / envelope[i] if envelope[i] > 0 else _F(0)
    for axis, stride in enumerate((1, out.shape[2])):
        _join_along(phase, share, stride, lag, out[axis].reshape(-1)[lag * stride :])


@inner_loop
def _join_along(phase: Float, share: Float, stride: int, lag: int, out: Float) -> None:
    """Each join lies between the second and the third of four pixels."""
    second, third, fourth = lag * stride, (lag + 1) * stride, (2 * lag + 1) * stride
    p1, p2, p3 = phase[second:], phase[third:], phase[fourth:]
    s1, s2, s3 = share[second:], share[third:], share[fourth:]
    for i in range(p3.size):
        before, after = wrap_scalar(p1[i] - phase[i]), wrap_scalar(p3[i] - p2[i])
        step, one, other = wrap_scalar(p2[i] - p1[i]), s1[i], s2[i]
        # The length of the inner pixels' sum, and how far that of the outer ones points its way.
        near = np.sqrt(abs(one * one + other * other + _F(2) * one * other * rough_cos(step)))
        far = share[i] * (one * rough_cos(before) + other * rough_cos(before + step))
        far += s3[i] * (other * rough_cos(after) + one * rough_cos(after + step))
        clearance = min(near - far / (_F(2) * near), _F(1))
        kept = (share[i] + s3[i]) / _F(6) + (one + other) / _F(3)
        step *= _F(lag)
        kink = (abs(step - before) + abs(step - after) + abs(after - before)) / _F(2)
        weight = min(_F(_NO_KINK) + kink * _F((1 - _NO_KINK) / _KINK), _F(_MOST_WEIGHT))
        weight += _F(_STEEPENING) * abs(after - before)
        strength = _F(1) - weight * (_F(1) - (clearance + _F(2) * kept) / _F(3))
        out[i] = strength if strength < _F(1) else _F(1)
