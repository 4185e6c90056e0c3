"""Passes over a whole B-scan's values, and their level: the log of their height over a zero."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lane_math import exp, log
from fringeline.common.lanes import WIDTH, every, read, store, where, write

_NEAREST = 1e-3  # of the zero's size, under which a height is lost in the rounding of its value
_F = np.float32


def to_level(scan: Float, zero: float) -> Float:
    """Return the level of each value, as a new array."""
    out = np.empty(scan.shape, np.float32)
    _log(flat(scan), _F(zero), _F(max(abs(zero) * _NEAREST, 1e-30)), out.reshape(-1))
    return out


def moved_to(scan: Float, level: Float, wanted: Float, zero: float) -> Float:
    """Return a scan whose `level` is changed to another. Where that is the same, it stays."""
    out = np.empty(scan.shape, np.float32)
    _move(flat(scan), flat(level), flat(wanted), _F(zero), out.reshape(-1))
    return out


def largest_size(values: Float) -> float:
    """Return the largest absolute value, or NaN if any is not finite."""
    _largest(flat(values), sizes := np.empty(WIDTH, np.float32))
    return float(sizes.max())


def flat(values: Float) -> Float:
    """Return values in one read-only row, so that a loop over them is compiled only once."""
    row = np.ascontiguousarray(values, np.float32).reshape(-1)
    row.flags.writeable = False
    return row


@inner_loop
def _log(scan: Float, zero: np.float32, least: np.float32, out: Float) -> None:
    for at in range(0, out.size, WIDTH):
        write(out, at, log(max(read(scan, at, 0) - zero, least)))


@inner_loop
def _move(scan: Float, level: Float, wanted: Float, zero: np.float32, out: Float) -> None:
    for at in range(0, out.size, WIDTH):
        value, change = read(scan, at, 0), read(wanted, at, 0) - read(level, at, 0)
        write(out, at, where(change == 0, value, value + (value - zero) * (exp(change) - 1)))


@inner_loop
def _largest(values: Float, sizes: Float) -> None:
    most = spoilt = every(0)
    for at in range(0, values.size, WIDTH):
        size = abs(read(values, at, 0))
        most, spoilt = max(most, size), where(size < np.inf, spoilt, np.nan)
    store(sizes, 0, most + spoilt)
