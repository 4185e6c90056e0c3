"""Sixteen float32 values as one number in a kernel, with +, - and *.

The compiler finds no vectors in an FFT's short loops or in a transposition, so here they are spelt
out. LLVM fits them to any processor. An index counts the elements of a C-contiguous array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Lanes = Any  # for annotations; the type exists only in compiled code
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_ONE = ir.FloatType().as_pointer()
_FUSED = ("contract",)
_MANTISSA_BITS = 23
_ROOT_OF_HALF = int(np.float32(0.5**0.5).view(np.int32))
_ATANH = 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2  # the series of 2 atanh(s) / s, in s squared


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffled(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, _INTEGERS(order))


def _spread(builder: Any, value: Any) -> Any:
    """Return lanes as they are, and a single value in all lanes."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return _shuffled(builder, first, empty, [0] * LANES)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    pairs = (_LANES, _LANES), (_LANES, types.float32)
    type_callable(operation)(lambda _: lambda a, b: _LANES if (a, b) in pairs else None)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], _spread(builder, values[1]), flags=_FUSED)

    for pair in pairs:
        lower_builtin(operation, *pair)(build)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())


def _holds_floats(*kinds: Any) -> bool:
    return all(kind.layout == "C" and kind.dtype == types.float32 for kind in kinds)


@intrinsic
def zeros(typing: Any) -> Any:
    """Return lanes that are all 0."""
    return _LANES(), lambda *_: _FLOATS(None)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the values of a float32 array from an index on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return (_LANES(array, types.intp), build) if _holds_floats(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write lanes into a float32 array from an index on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return (types.void(array, types.intp, _LANES), build) if _holds_floats(array) else None


@intrinsic
def store_first(typing: Any, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    """Do as `store`, with `count` lanes at most."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, wanted = _address(context, builder, array, *values[:2]), values[3]
        enough = builder.icmp_signed(">=", wanted, wanted.type(LANES))
        with builder.if_else(enough, likely=True) as (whole, part):
            with whole:
                builder.store(values[2], target, align=4)
            with part, cgutils.for_range(builder, wanted) as loop:
                place = builder.gep(builder.bitcast(target, _ONE), [loop.index])
                builder.store(builder.extract_element(values[2], loop.index), place)

    signature = types.void(array, types.intp, _LANES, types.intp)
    return (signature, build) if _holds_floats(array) else None


def _zipped(builder: Any, a: Any, b: Any) -> list[Any]:
    order = [k // 2 + LANES * (k % 2) for k in range(2 * LANES)]
    return [_shuffled(builder, a, b, half) for half in (order[:LANES], order[LANES:])]


@intrinsic
def interleave(typing: Any, a: Any, b: Any) -> Any:
    """Return the two halves of a[0], b[0], a[1], b[1] and so on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _zipped(builder, *values))

    return types.UniTuple(_LANES, 2)(_LANES, _LANES), build


@intrinsic
def turn(typing: Any, source: Any, start: Any, step: Any, target: Any, at: Any, pitch: Any) -> Any:
    """Transpose a square of `LANES` rows that lie `step` apart into rows that lie `pitch` apart."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows(kind: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            places = (builder.add(first, builder.mul(apart, apart.type(k))) for k in range(LANES))
            return [_address(context, builder, kind, array, place) for place in places]

        square = [builder.load(row, align=4) for row in rows(source, *values[:3])]
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(square[: LANES // 2], square[LANES // 2 :], strict=True)
            square = [half for pair in pairs for half in _zipped(builder, *pair)]
        for lanes, row in zip(square, rows(target, *values[3:]), strict=True):
            builder.store(lanes, row, align=4)

    signature = types.void(source, types.intp, types.intp, target, types.intp, types.intp)
    return (signature, build) if _holds_floats(source, target) else None


@intrinsic
def log(typing: Any, lanes: Any) -> Any:
    """Return the natural logarithm of values from 1e-37 on. NaN and infinity stay as they are."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def floats(value: float) -> Any:
            return _FLOATS([float(np.float32(value))] * LANES)

        # The value is a power of two times a rest within a factor of the root of 2 of 1.
        bits, shift = builder.bitcast(values[0], _INTEGERS), _INTEGERS([_MANTISSA_BITS] * LANES)
        power = builder.ashr(builder.sub(bits, _INTEGERS([_ROOT_OF_HALF] * LANES)), shift)
        rest = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), _FLOATS)
        s = builder.fdiv(builder.fsub(rest, floats(1)), builder.fadd(rest, floats(1)))
        square, series = builder.fmul(s, s), floats(_ATANH[0])
        for term in _ATANH[1:]:
            series = builder.fadd(builder.fmul(series, square), floats(term))
        whole = builder.fmul(builder.sitofp(power, _FLOATS), floats(np.log(2)))
        finite = builder.fcmp_ordered("<", values[0], floats(np.inf))
        return builder.select(finite, builder.fadd(whole, builder.fmul(series, s)), values[0])

    return _LANES(_LANES), build
