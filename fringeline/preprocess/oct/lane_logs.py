"""The logarithm and the exponential of `Lanes`, good to a few units in the last place.

numba calls the C library for each value, and NumPy takes a pass over memory for each step.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fringeline.common.compiled import inline
from fringeline.common.lanes import WIDTH, Lanes, where

LANE = np.arange(WIDTH, dtype=np.float32)  # each lane's number
_F = np.float32
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS, _BIAS = 23, 127  # of a float32
_ROOT_OF_HALF = int(_F(0.5**0.5).view(np.int32))
_LN_2 = _F(np.log(2))


def _all(value: int) -> ir.Constant:
    return _INTEGERS([value] * WIDTH)


@intrinsic
def _split(_: Any, lanes: Any) -> Any:
    """Return a power of two's exponent, and a factor within the root of 2 of 1, that make each."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        bits, kind = builder.bitcast(values[0], _INTEGERS), values[0].type
        power = builder.ashr(builder.sub(bits, _all(_ROOT_OF_HALF)), _all(_MANTISSA_BITS))
        rest = builder.sub(bits, builder.shl(power, _all(_MANTISSA_BITS)))
        parts = builder.sitofp(power, kind), builder.bitcast(rest, kind)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(lanes, 2)(lanes), emit


@intrinsic
def _two_to(_: Any, lanes: Any) -> Any:
    """Return 2 to whole powers. That of -127 gives 0, and that of 128 infinity."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], _INTEGERS), _all(_BIAS))
        return builder.bitcast(builder.shl(biased, _all(_MANTISSA_BITS)), values[0].type)

    return lanes(lanes), emit


@inline
def log(values: Lanes) -> Lanes:
    """Return the natural logarithm of values from 1e-37 on. NaN and infinity stay as they are."""
    power, rest = _split(values)
    s = (rest - 1) / (rest + 1)
    q = s * s
    series = 2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9))))  # of 2 atanh(s) / s
    return where(values < np.inf, power * _LN_2 + s * series, values)


@inline
def exp(values: Lanes) -> Lanes:
    """Return e to these powers. It is exactly 1 for 0, and NaN stays."""
    held = min(max(values, -_BIAS * _LN_2), (_BIAS + 1) * _LN_2)
    power = np.floor(where(held == held, held, 0) * (1 / _LN_2) + 0.5)
    r = held - power * _LN_2
    late = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
    return (1 + r * (1 + r * (1 / 2 + r * late))) * _two_to(power)
