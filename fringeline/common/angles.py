"""Angle arithmetic that the compiler can vectorise, shared by every phase stage."""

import math

import numpy as np

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import kernel

PI = np.float32(math.pi)
TURN = np.float32(2 * math.pi)
_F = np.float32


@kernel
def turns(angle: np.float32) -> np.float32:
    """Return the whole number of turns nearest to an angle in radians."""
    return np.floor(angle * _F(1 / (2 * math.pi)) + _F(0.5))


@kernel
def wrap_scalar(angle: np.float32) -> np.float32:
    return angle - TURN * turns(angle)


@kernel
def atan2(y: np.float32, x: np.float32) -> np.float32:
    """Return the four-quadrant arctangent, or 0 at the origin.

    It is accurate to 3e-7 rad (Abramowitz and Stegun 4.4.49).
    """
    ax, ay = abs(x), abs(y)
    steep = ay > ax
    t = (ax if steep else ay) / ((ay if steep else ax) + _F(1e-37))
    s = t * t
    p = ((_F(0.0028662257) * s - _F(0.0161657367)) * s + _F(0.0429096138)) * s - _F(0.0752896400)
    p = (((p * s + _F(0.1065626393)) * s - _F(0.1420889944)) * s + _F(0.1999355085)) * s
    a = ((p - _F(0.3333314528)) * s + _F(1)) * t
    a = PI / _F(2) - a if steep else a
    a = PI - a if x < 0 else a
    return -a if y < 0 else a


@kernel
def _wrap(phase: Float, out: Float) -> None:
    for i in range(phase.size):
        out[i] = wrap_scalar(phase[i])


@kernel
def _polar(parts: Float, modulus: Float, angle: Float) -> None:
    for i in range(modulus.size):
        x, y = parts[2 * i], parts[2 * i + 1]
        modulus[i] = np.sqrt(x * x + y * y)
        angle[i] = atan2(y, x)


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
    phase = phase.astype(np.float32, copy=False)
    out.real, out.imag = np.cos(phase), np.sin(phase)
    out[np.isnan(phase)] = 0
    return out
