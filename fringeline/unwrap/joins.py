"""How securely each pixel of a field is joined to its neighbours, by the dips in its amplitude."""

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.errors import FringelineError
from fringeline.common.smoothing import local_mean
from fringeline.unwrap.light import Light, Optics
from fringeline.unwrap.strips import in_strips, with_margin

# What the light that is lost across a join counts for. Where a turn is lost too, the phase's slope
# changes by `_KINK` rad a resolution cell, or more; a dip without a kink is mostly absorption.
_KINK, _NO_KINK, _MOST_WEIGHT = 1.3, 0.25, 1.15
# Blur only ever loses turns. So a rise that is seen to pass half a turn was followed, and its dip
# counts for this much less, in full from one radian more.
_FOLLOWED = 0.7
_STEEPENING = 0.45  # more weight per rad by which one side is steeper, as inside a bead's rim
_OWN_DIPS = 0.3  # the share of the dips round a kink that are its own rim's, and no excuse for it
_USUAL = 1, 3, 9  # the spacings of the mean that shows how deep dips usually are: 27 x 27 px
_F = np.float32
_TINY = np.finfo(_F).tiny


def join_strengths(wrapped: ArrayLike, amplitude: ArrayLike) -> Float:
    """Return how securely each pixel of a field is joined to its neighbours.

    Where the phase rises faster than the aperture can show, the field takes a short cut past zero:
    its amplitude dips, and a whole turn may be lost. A join's strength is 1 less the share of the
    amplitude that is missing there. That counts for less where the phase runs straight through
    the dip or has plainly been followed across it, and for more beside a steep flank.

    Parameters
    ----------
    wrapped : (rows, columns) array_like
        The field's phase in radians.
    amplitude : (rows, columns) array_like
        The field's modulus, in any unit.

    Returns
    -------
    (2, rows, columns) float32 array
        For the join to the right and the one below: 1 on even ground, and under about 0.67 where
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
    columns, margin = phase.shape[1], max(sum(_USUAL), 2 * lag + 2)

    def join(top: int, bottom: int) -> None:
        near, inner = with_margin(top, bottom, margin)
        share = light.envelope[near] + _TINY
        np.divide(light.amplitude[near], share, out=share)
        # Coherent noise and texture make dips everywhere, and a rim's must stand out from those.
        maps = phase[near].ravel(), share.ravel(), local_mean(share, *_USUAL).ravel()
        first, last = inner.start * columns, inner.stop * columns
        _joins(*maps, np.zeros(share.size, _F), first, last, lag, near.start, out)

    in_strips(join, phase.shape)
    # Near an edge, a join has no pixels beyond it. It is taken to be like the nearest that has.
    far = 2 * lag
    for view in (out[0].T, out[1]):
        if len(view) > 2 * far + 1:
            view[:far], view[-far - 1 :] = view[far], view[-far - 2]
        else:
            view[:] = 1
    return out


@inner_loop
def _joins(
    phase: Float,
    share: Float,
    usual: Float,
    rises: Float,
    first: int,
    last: int,
    lag: int,
    top: int,
    out: Float,
) -> None:
    """Fill in the joins of the pixels `first` to `last` of flat maps that begin at row `top`."""
    for task in range(4):  # both axes' rises, and then their joins
        axis = task % 2
        stride = out.shape[2] if axis else 1
        start = max(first, 2 * lag * stride)
        before = start - 2 * lag * stride
        around = phase[before : last + (2 * lag + 1) * stride]
        if task < 2:
            _rise_along(around, stride, lag, rises[start:])
        else:
            joins = out[axis].reshape(-1)[top * out.shape[2] + start :]
            _join_along(around, share[before:], usual[start:], rises[start:], stride, lag, joins)


@inner_loop
def _rise_along(phase: Float, stride: int, lag: int, out: Float) -> None:
    """Raise `out` to how far the phase rises or falls over six pixels, laid out as for a join."""
    cell = lag * stride
    p1, p2 = phase[cell:], phase[2 * cell :]
    p3, p4, p5 = p2[stride:], p2[stride + cell :], p2[stride + 2 * cell :]
    for i in range(p5.size):
        rise = wrap_scalar(p1[i] - phase[i]) + wrap_scalar(p2[i] - p1[i])
        rise += wrap_scalar(p3[i] - p2[i]) + wrap_scalar(p4[i] - p3[i]) + wrap_scalar(p5[i] - p4[i])
        out[i] = abs(rise) if abs(rise) > out[i] else out[i]


@inner_loop
def _join_along(
    phase: Float, share: Float, usual: Float, rises: Float, stride: int, lag: int, out: Float
) -> None:
    """Each join lies in the middle of six pixels, of which the outer ones are `lag` apart."""
    cell = lag * stride
    p1, p2, s1, s2 = phase[cell:], phase[2 * cell :], share[cell:], share[2 * cell :]
    p3, p4, p5 = p2[stride:], p2[stride + cell :], p2[stride + 2 * cell :]
    s3, s4 = s2[stride:], s2[stride + cell :]
    for i in range(p5.size):
        first, before = wrap_scalar(p1[i] - phase[i]), wrap_scalar(p2[i] - p1[i])
        after, last = wrap_scalar(p4[i] - p3[i]), wrap_scalar(p5[i] - p4[i])
        step = wrap_scalar(p3[i] - p2[i]) * _F(lag)
        kink = (abs(step - before) + abs(step - after) + abs(after - before)) / _F(2)
        weight = min(_F(_NO_KINK) + kink * _F((1 - _NO_KINK) / _KINK), _F(_MOST_WEIGHT))
        weight *= _F(1) - _F(_FOLLOWED) * min(max(rises[i] - PI, _F(0)), _F(1))
        weight += _F(_STEEPENING) * abs(last - first)
        kept = (s1[i] + s4[i]) / _F(6) + (s2[i] + s3[i]) / _F(3)
        excused = (_F(1) - usual[i]) * (_F(1) - min(kink * _F(_OWN_DIPS / _KINK), _F(_OWN_DIPS)))
        strength = _F(1) - weight * (_F(1) - kept / (_F(1) - excused))
        out[i] = strength if strength < _F(1) else _F(1)
