"""Fourier transforms of sixteen lines at once, for use inside kernels.

SciPy's transform works on four lines at a time, and needs its input in memory. This one is several
times as fast, and a kernel can feed it and pick from it while the lines are in the cache.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import Lanes, load, store

_F = np.float32
_SIN_3, _SIN_5, _SIN_10 = (_F(np.sin(2 * np.pi / n)) for n in (3, 5, 10))
_COS_5, _COS_10 = (_F(np.cos(2 * np.pi / n)) for n in (5, 10))


class FftPlan(NamedTuple):
    """What `transform` needs for one length. It leaves bin k at `places[k]`."""

    radices: np.ndarray
    twiddles: Float  # (length, 2): the real and imaginary parts of exp(-2 pi i n / length)
    places: np.ndarray


@lru_cache(16)
def plan_fft(length: int) -> FftPlan:
    """Plan a length that has no prime factor over 5, as `next_fast_len(real=True)` gives them."""
    radices, rest = [], length
    places, bins = np.zeros(length, np.int64), np.arange(length)
    for radix in (5, 3, 4, 2):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
            places += bins % radix * rest
            bins //= radix
    if rest > 1:
        raise ValueError(f"{length} has a prime factor over 5.")
    turns = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return FftPlan(np.array(radices, np.int64), turns.view(np.float32).reshape(-1, 2), places)


@inner_loop
def transform(lines: Float, plan: FftPlan) -> None:
    """Transform (length, 2, 16) real and imaginary parts in place, forwards and unnormalised."""
    span, twiddles = len(lines), plan.twiddles
    for radix in plan.radices:
        every, step = len(lines) // span, span // radix
        for start in range(0, len(lines), span):
            if radix == 4:
                for n in range(step):
                    _four(lines, start + n, step, twiddles, n * every)
            elif radix == 5:
                for n in range(step):
                    _five(lines, start + n, step, twiddles, n * every)
            elif radix == 3:
                for n in range(step):
                    _three(lines, start + n, step, twiddles, n * every)
            else:  # always the last round, so it needs no twiddles
                (ar, ai), (br, bi) = get(lines, start), get(lines, start + 1)
                put(lines, start, ar + br, ai + bi)
                put(lines, start + 1, ar - br, ai - bi)
        span = step


@inline
def get(lines: Float, at: int) -> tuple[Lanes, Lanes]:
    return load(lines, (at, 0, 0)), load(lines, (at, 1, 0))


@inline
def put(lines: Float, at: int, re: Lanes, im: Lanes) -> None:
    store(lines, (at, 0, 0), re)
    store(lines, (at, 1, 0), im)


@inline
def _put_turned(lines: Float, at: int, re: Lanes, im: Lanes, twiddles: Float, turn: int) -> None:
    cos, sin = twiddles[np.uint64(turn), 0], twiddles[np.uint64(turn), 1]
    put(lines, at, re * cos - im * sin, re * sin + im * cos)


@inline
def _three(lines: Float, at: int, step: int, twiddles: Float, turn: int) -> None:
    (ar, ai), (br, bi), (cr, ci) = get(lines, at), get(lines, at + step), get(lines, at + 2 * step)
    mr, mi = ar - _F(0.5) * (br + cr), ai - _F(0.5) * (bi + ci)
    dr, di = _SIN_3 * (br - cr), _SIN_3 * (bi - ci)
    put(lines, at, ar + br + cr, ai + bi + ci)
    _put_turned(lines, at + step, mr + di, mi - dr, twiddles, turn)
    _put_turned(lines, at + 2 * step, mr - di, mi + dr, twiddles, 2 * turn)


@inline
def _four(lines: Float, at: int, step: int, twiddles: Float, turn: int) -> None:
    (ar, ai), (br, bi) = get(lines, at), get(lines, at + step)
    (cr, ci), (dr, di) = get(lines, at + 2 * step), get(lines, at + 3 * step)
    ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
    br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
    put(lines, at, ar + br, ai + bi)
    _put_turned(lines, at + step, cr + di, ci - dr, twiddles, turn)
    _put_turned(lines, at + 2 * step, ar - br, ai - bi, twiddles, 2 * turn)
    _put_turned(lines, at + 3 * step, cr - di, ci + dr, twiddles, 3 * turn)


@inline
def _five(lines: Float, at: int, step: int, twiddles: Float, turn: int) -> None:
    (ar, ai), (br, bi), (cr, ci) = get(lines, at), get(lines, at + step), get(lines, at + 2 * step)
    (dr, di), (er, ei) = get(lines, at + 3 * step), get(lines, at + 4 * step)
    br, bi, er, ei = br + er, bi + ei, br - er, bi - ei
    cr, ci, dr, di = cr + dr, ci + di, cr - dr, ci - di
    put(lines, at, ar + br + cr, ai + bi + ci)
    mr, mi = ar + _COS_5 * br - _COS_10 * cr, ai + _COS_5 * bi - _COS_10 * ci
    sr, si = _SIN_5 * er + _SIN_10 * dr, _SIN_5 * ei + _SIN_10 * di
    _put_turned(lines, at + step, mr + si, mi - sr, twiddles, turn)
    _put_turned(lines, at + 4 * step, mr - si, mi + sr, twiddles, 4 * turn)
    mr, mi = ar - _COS_10 * br + _COS_5 * cr, ai - _COS_10 * bi + _COS_5 * ci
    sr, si = _SIN_10 * er - _SIN_5 * dr, _SIN_10 * ei - _SIN_5 * di
    _put_turned(lines, at + 2 * step, mr + si, mi - sr, twiddles, 2 * turn)
    _put_turned(lines, at + 3 * step, mr - si, mi + sr, twiddles, 3 * turn)
