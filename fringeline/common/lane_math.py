"""The logarithm and the exponential of `Lanes`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fringeline.common.compiled import inline
from fringeline.common.lanes import WIDTH, Lanes, primitive, where

_WORDS = ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS, _BIAS = 23, 127  # of a float32
_LN_2 = np.float32(np.log(2))


@primitive
def _exponent(_: Any, lanes: Any) -> Any:
    """Return e and m, from 0.71 to 1.41, for which positive lanes are m x 2^e."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        bits, shift = builder.bitcast(values[0], _WORDS), _WORDS(_MANTISSA_BITS)
        least = _WORDS(int(np.float32(0.5**0.5).view(np.int32)))
        exponent = builder.ashr(builder.sub(bits, least), shift)
        rest = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), values[0].type)
        parts = builder.sitofp(exponent, values[0].type), rest
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(lanes, 2)(lanes), emit


@inline
def log(lanes: Lanes) -> Lanes:
    """Return the natural logarithm of positive lanes. NaN and infinity give NaN."""
    exponent, rest = _exponent(lanes)
    t = (rest - 1) / (rest + 1)
    s = t * t
    series = 2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9))))
    return exponent * _LN_2 + t * series + 0 * lanes


@primitive
def _two_to(_: Any, lanes: Any) -> Any:
    """Return 2 to whole powers. That of -127 gives 0, and that of 128 infinity."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], _WORDS), _WORDS(_BIAS))
        return builder.bitcast(builder.shl(biased, _WORDS(_MANTISSA_BITS)), values[0].type)

    return lanes(lanes), emit


@inline
def exp(values: Lanes) -> Lanes:
    """Return e to these powers, to a few units in the last place.

    It is exactly 1 for 0, and NaN stays.
    """
    held = min(max(values, -_BIAS * _LN_2), (_BIAS + 1) * _LN_2)
    power = np.floor(where(held == held, held, 0) * (1 / _LN_2) + 0.5)
    r = held - power * _LN_2
    late = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
    return (1 + r * (1 + r * (1 / 2 + r * late))) * _two_to(power)
