"""Angle arithmetic that the compiler can vectorise, shared by every phase stage."""

import math

import numpy as np

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import (
    WIDTH,
    Lanes,
    evens,
    odds,
    read,
    weave_high,
    weave_low,
    where,
    write,
)

PI = np.float32(math.pi)
TURN = np.float32(2 * math.pi)
_F = np.float32


@inline
def turns(angle: Lanes) -> Lanes:
    """Return the whole number of turns nearest to an angle in radians."""
    return np.floor(angle * _F(1 / (2 * math.pi)) + _F(0.5))


@inline
def wrap_scalar(angle: Lanes) -> Lanes:
    return angle - TURN * turns(angle)


@inline
def atan2(y: Lanes, x: Lanes) -> Lanes:
    """Return the four-quadrant arctangent, or 0 at the origin.

    It is accurate to 3e-7 rad (Abramowitz and Stegun 4.4.49).
    """
    ax, ay = abs(x), abs(y)
    steep = ay > ax
    t = where(steep, ax, ay) / (where(steep, ay, ax) + _F(1e-37))
    s = t * t
    p = ((_F(0.0028662257) * s - _F(0.0161657367)) * s + _F(0.0429096138)) * s - _F(0.0752896400)
    p = (((p * s + _F(0.1065626393)) * s - _F(0.1420889944)) * s + _F(0.1999355085)) * s
    a = ((p - _F(0.3333314528)) * s + _F(1)) * t
    a = where(steep, PI / _F(2) - a, a)
    a = where(x < _F(0), PI - a, a)
    return where(y < _F(0), -a, a)


@inline
def cos_sin(angle: Lanes) -> tuple[Lanes, Lanes]:
    """Return the cosine and the sine to 5e-7, from the series of half the wrapped angle."""
    half = _F(0.5) * wrap_scalar(angle)
    s = half * half
    sin = (((_F(-1 / 39916800) * s + _F(1 / 362880)) * s - _F(1 / 5040)) * s + _F(1 / 120)) * s
    sin = ((sin - _F(1 / 6)) * s + _F(1)) * half
    cos = (((_F(1 / 479001600) * s - _F(1 / 3628800)) * s + _F(1 / 40320)) * s - _F(1 / 720)) * s
    cos = ((cos + _F(1 / 24)) * s - _F(0.5)) * s + _F(1)
    return cos * cos - sin * sin, _F(2) * sin * cos


@inner_loop
def _wrap(phase: Float, out: Float) -> None:
    for i in range(0, phase.size, WIDTH):
        write(out, i, wrap_scalar(read(phase, i, 0)))


@inner_loop
def _polar(parts: Float, modulus: Float, angle: Float) -> None:
    for i in range(0, modulus.size, WIDTH):
        first, second = read(parts, 2 * i, 0), read(parts, 2 * i + WIDTH, 0)
        x, y = evens(first, second), odds(first, second)
        write(modulus, i, np.sqrt(x * x + y * y))
        write(angle, i, atan2(y, x))


@inner_loop
def _phasor(phase: Float, parts: Float) -> None:
    for i in range(0, phase.size, WIDTH):
        cos, sin = cos_sin(read(phase, i, 0))
        cos, sin = where(cos == cos, cos, 0), where(sin == sin, sin, 0)
        write(parts, 2 * i, weave_low(cos, sin))
        write(parts, 2 * i + WIDTH, weave_high(cos, sin))


def wrap(phase: np.ndarray) -> Float:
    """Bring radians into [-pi, pi] as a new float32 array. NaN stays NaN."""
    phase = np.ascontiguousarray(phase, np.float32)
    out = np.empty_like(phase)
    _wrap(phase.ravel(), out.ravel())
    return out


def polar(field: np.ndarray) -> tuple[Float, Float]:
    """Return the modulus and the angle of a complex field, in float32."""
    field = np.ascontiguousarray(field, np.complex64)
    modulus, angle = np.empty(field.shape, np.float32), np.empty(field.shape, np.float32)
    _polar(field.view(np.float32).ravel(), modulus.ravel(), angle.ravel())
    return modulus, angle


def phasor(phase: np.ndarray) -> Complex:
    """Return exp(i phase) in complex64, with 0 where the phase is NaN."""
    out = np.empty(phase.shape, np.complex64)
    _phasor(np.asarray(phase, np.float32).ravel(), out.ravel().view(np.float32))
    return out
