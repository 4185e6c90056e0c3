"""How securely each pixel of a field is joined to its neighbours, by the dips in its amplitude."""

import numpy as np
from numpy.typing import ArrayLike

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.errors import FringelineError
from fringeline.common.lanes import WIDTH, Lanes, every, load, read, write
from fringeline.common.smoothing import advance_means, recent_rows
from fringeline.unwrap.light import Light, Optics
from fringeline.unwrap.strips import HEAVY_WORK, in_strips, with_margin

# What the light that is lost across a join counts for. Where a turn is lost too, the phase's slope
# changes by `_KINK` rad a resolution cell, or more; a dip without a kink is mostly absorption.
_KINK, _NO_KINK, _MOST_WEIGHT = 1.3, 0.25, 1.15
# Blur only ever loses turns. So a rise that is seen to pass half a turn was followed, and its dip
# counts for this much less, in full from one radian more.
_FOLLOWED = 0.7
_STEEPENING = 0.45  # more weight per rad by which one side is steeper, as inside a bead's rim
_OWN_DIPS = 0.3  # the share of the dips round a kink that are its own rim's, and no excuse for it
_USUAL = 1, 3, 9  # the spacings of the mean that shows how deep dips usually are: 27 x 27 px
_SPACINGS, _USUAL_REACH = np.array(_USUAL), sum(_USUAL)
_TINY = float(np.finfo(np.float32).tiny)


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
    columns = phase.shape[1]

    def join(top: int, bottom: int) -> None:
        near, _ = with_margin(top, bottom, max(_USUAL_REACH, lag + 1))
        maps = light.amplitude[near], light.envelope[near]
        room = np.empty_like(maps[0]), recent_rows(_USUAL, columns)
        _joins(phase.ravel(), *maps, near.start, top, bottom, lag, *room, out)

    in_strips(join, phase.shape, HEAVY_WORK)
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
    amplitude: Float,
    envelope: Float,
    first: int,
    top: int,
    bottom: int,
    lag: int,
    shares: Float,
    recent: Float,
    out: Float,
) -> None:
    """Fill in a strip's joins. `phase` is flat, and the other maps begin at the row `first`."""
    rows, columns, share, shared = out.shape[1], out.shape[2], shares.reshape(-1), 0
    for y in range(top - 2 * _USUAL_REACH, bottom):
        row = y - first
        while shared < min(row + max(_USUAL_REACH, lag + 1) + 1, len(shares)):
            for x in range(0, columns, WIDTH):
                at = shared, x
                write(shares, at, read(amplitude, at, 0) / (read(envelope, at, 1) + _TINY))
            shared += 1
        # Coherent noise and texture make dips everywhere, and a rim's must stand out from those.
        advance_means(shares, _SPACINGS, row + _USUAL_REACH, top - first - _USUAL_REACH, recent)
        if y < top:
            continue
        usual, inner = (
            recent[len(_SPACINGS) - 1, row % recent.shape[1]],
            2 * lag <= y < rows - 2 * lag - 1,
        )
        for x in range(0 if inner else 2 * lag, columns, WIDTH):
            pixel, own, down = y * columns + x, row * columns + x, columns if inner else 0
            across_steps, down_steps = _steps(phase, pixel, 1, lag), _steps(phase, pixel, down, lag)
            rise = max(max(every(0), _rise(across_steps)), _rise(down_steps))
            followed = 1 - _FOLLOWED * min(max(rise - PI, 0), 1)
            for axis in range(2):
                kept = _kept(share, own, down if axis else 1, lag)
                steps = down_steps if axis else across_steps
                write(out, (axis, y, x), _strength(steps, lag, followed, kept, load(usual, x)))


@inline
def _steps(phase: Float, pixel: int, stride: int, lag: int) -> tuple[Lanes, ...]:
    """Each join lies in the middle of six pixels, of which the outer ones are `lag` apart."""
    cell, other = lag * stride, pixel + stride
    p0, p1, p2 = (
        read(phase, pixel - 2 * cell, 0),
        read(phase, pixel - cell, 0),
        read(phase, pixel, 0),
    )
    p3, p4, p5 = (
        read(phase, other, 0),
        read(phase, other + cell, 0),
        read(phase, other + 2 * cell, 0),
    )
    before, after = wrap_scalar(p2 - p1), wrap_scalar(p4 - p3)
    return wrap_scalar(p1 - p0), before, wrap_scalar(p3 - p2), after, wrap_scalar(p5 - p4)


@inline
def _rise(steps: tuple[Lanes, ...]) -> Lanes:
    return abs(steps[0] + steps[1] + steps[2] + steps[3] + steps[4])


@inline
def _kept(share: Float, pixel: int, stride: int, lag: int) -> Lanes:
    """Return the share of the envelope that the amplitude keeps across a join."""
    outer = read(share, pixel - lag * stride, 0) + read(share, pixel + (lag + 1) * stride, 0)
    return outer * (1 / 6) + (read(share, pixel, 0) + read(share, pixel + stride, 0)) * (1 / 3)


@inline
def _strength(
    steps: tuple[Lanes, ...], lag: int, followed: Lanes, kept: Lanes, usual: Lanes
) -> Lanes:
    first, before, step, after, last = steps
    step *= lag
    kink = (abs(step - before) + abs(step - after) + abs(after - before)) * 0.5
    weight = min(_NO_KINK + kink * ((1 - _NO_KINK) / _KINK), _MOST_WEIGHT) * followed
    weight += _STEEPENING * abs(last - first)
    excused = (1 - usual) * (1 - min(kink * (_OWN_DIPS / _KINK), _OWN_DIPS))
    return min(1, 1 - weight * (1 - kept / (1 - excused)))
