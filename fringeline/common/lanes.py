"""Sixteen float32 values that a kernel treats as one number.

numba vectorises a simple loop by itself, but gives up on one that reads many rows or keeps many
sums. Such loops step along a row in `Lanes`, which the processor holds in its vector registers.
They have the arithmetic operators, comparisons, `abs`, `min`, `max`, `np.sqrt` and `np.floor`, and
mix with plain numbers. An index is an integer or a tuple, and never negative.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fringeline.common.arrays import Float

WIDTH = 16
LANE = np.arange(WIDTH, dtype=np.float32)  # each lane's number
Lanes = Any  # in annotations; a plain float32 will do wherever they are only computed with
_FLOATS, _INDEX = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)
_TRUTHS, _WORDS = ir.VectorType(ir.IntType(1), WIDTH), ir.VectorType(_INDEX, WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES, _CHOSEN = _LanesType("lanes"), _LanesType("chosen")
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, _FLOATS if kind == _LANES else _TRUTHS
    )
)


def zeros(*shape: int) -> Float:
    """Return an array of zeros that starts on a cache line."""
    (array := empty(*shape)).fill(0)
    return array


def empty(*shape: int) -> Float:
    """Return an array that starts on a cache line, where lanes are loaded twice as fast."""
    block = np.empty(math.prod(shape) + WIDTH, np.float32)
    return np.ndarray(shape, np.float32, block, -block.__array_interface__["data"][0] % 64)


def _order(indices: Iterable[int]) -> ir.Constant:
    return _WORDS(list(indices))


def _repeated(builder: ir.IRBuilder, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, _order([0] * WIDTH))


def _as_lanes(context: Any, builder: ir.IRBuilder, value: Any, kind: Any) -> Any:
    if isinstance(kind, _LanesType):
        return value
    return _repeated(builder, context.cast(builder, value, kind, types.float32))


def _call(builder: ir.IRBuilder, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(function: Any, emit: Callable[..., Any], count: int = 2, result: Any = _LANES) -> None:
    """Teach numba a function of lanes, any but one of which may be plain numbers."""

    def result_of(*kinds: Any) -> Any:
        known = all(kind == _LANES or isinstance(kind, types.Number) for kind in kinds)
        return result if known and _LANES in kinds else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    typer = (lambda a: result_of(a)) if count == 1 else (lambda a, b: result_of(a, b))
    type_callable(function)(lambda context: typer)
    mixed = (_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)
    for kinds in ((_LANES,),) if count == 1 else mixed:
        lower_builtin(function, *kinds)(lower)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _choice(sign: str) -> Callable[..., Any]:
    """As with plain numbers, the first stands unless the second beats it, so a first NaN stays."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


def _built_in(name: str) -> Callable[..., Any]:
    return lambda builder, a: _call(builder, f"llvm.{name}.v{WIDTH}f32", _FLOATS, a)


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    for _operator in (_name, f"i{_name}"):
        _define(getattr(operator, _operator), getattr(ir.IRBuilder, f"f{_instruction}"))
for _name, _sign in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_sign), result=_CHOSEN)
_define(min, _choice("<"))
_define(max, _choice(">"))
_define(operator.neg, ir.IRBuilder.fneg, 1)
for _function, _name in ((abs, "fabs"), (np.sqrt, "sqrt"), (np.floor, "floor")):
    _define(_function, _built_in(_name), 1)


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """Do as numba's `intrinsic`, which has no type annotations."""
    return intrinsic(define)


@primitive
def every(_: Any, value: Any) -> Any:
    """Return a number in every lane."""
    return _LANES(value), lambda context, builder, _, a: _as_lanes(context, builder, a[0], value)


@primitive
def where(_: Any, chosen: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane after a comparison of lanes, or else between two float32 numbers."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(
            values[0],
            *(_as_lanes(context, builder, *p) if chosen == _CHOSEN else p[0] for p in pairs),
        )

    plain = types.float32(chosen, types.float32, types.float32)
    return _LANES(chosen, yes, no) if chosen == _CHOSEN else plain, emit


@primitive
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        sums = values[0]
        for step in (8, 4, 2, 1):
            moved = builder.shuffle_vector(sums, sums, _order(n ^ step for n in range(WIDTH)))
            sums = builder.fadd(sums, moved)
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(lanes), emit


@primitive
def narrowed(_: Any, first: Any, second: Any) -> Any:
    """Round two sets of lanes to bf16, and return them side by side in the bits of one."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        halves = []
        for bits in (builder.bitcast(value, _WORDS) for value in values):
            odd = builder.and_(builder.lshr(bits, _WORDS(16)), _WORDS(1))  # a tie goes to even
            halves.append(
                builder.lshr(builder.add(bits, builder.add(odd, _WORDS(0x7FFF))), _WORDS(16))
            )
        return builder.bitcast(builder.or_(halves[0], builder.shl(halves[1], _WORDS(16))), _FLOATS)

    return _LANES(first, second), emit


@primitive
def widened(_: Any, lanes: Any) -> Any:
    """Return the two sets of lanes that `narrowed` has put side by side."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _WORDS)
        halves = builder.shl(bits, _WORDS(16)), builder.and_(bits, _WORDS(-1 << 16))
        parts = [builder.bitcast(half, _FLOATS) for half in halves]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(lanes), emit


def shuffler(indices: Iterable[int]) -> Callable[..., Any]:
    """Return a function that picks these of the 32 lanes of its two arguments."""
    order = _order(indices)

    @primitive
    def shuffle(_: Any, first: Any, second: Any) -> Any:
        return _LANES(first, second), lambda _, builder, __, v: builder.shuffle_vector(*v, order)

    return shuffle


_WOVEN = [[half * 8 + n // 2 + n % 2 * WIDTH for n in range(WIDTH)] for half in (0, 1)]
weave_low, weave_high = map(shuffler, _WOVEN)  # a0 b0 a1 b1 ..., and a8 b8 a9 b9 ...
evens, odds = (shuffler(range(first, 2 * WIDTH, 2)) for first in (0, 1))


class _Place:
    """Where the first two arguments, an array with contiguous rows and an index, point."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> None:
        self._builder, array = builder, context.make_array(kinds[0])(context, builder, values[0])
        many = isinstance(kinds[1], types.BaseTuple)
        given = cgutils.unpack_tuple(builder, values[1]) if many else values[1:2]
        pairs = zip(given, kinds[1] if many else kinds[1:2], strict=True)
        index = [context.cast(builder, *pair, types.intp) for pair in pairs]
        self.first = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
        self.kind = ir.VectorType(self.first.type.pointee, WIDTH)
        self.pointer = builder.bitcast(self.first, self.kind.as_pointer())
        self._room = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])

    def fits(self) -> Any:
        return self._builder.icmp_signed(">=", self._room, self._room.type(WIDTH))

    def inside(self) -> Any:
        room = _repeated(self._builder, self._builder.trunc(self._room, _INDEX))
        return self._builder.icmp_signed("<", _order(range(WIDTH)), room)

    def floats(self, values: Any) -> Any:
        return values if self.kind == _FLOATS else self._builder.uitofp(values, _FLOATS)

    def masked(self, verb: str, result: Any, *arguments: Any) -> Any:
        element = "f32" if self.kind == _FLOATS else self.kind.element
        return _call(self._builder, f"llvm.masked.{verb}.v{WIDTH}{element}.p0", result, *arguments)


@primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the lanes from an index on, in float32 or unsigned integers. They must all exist."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        place = _Place(context, builder, signature.args, values)
        return place.floats(builder.load(place.pointer, align=1))

    return _LANES(array, index), emit


@primitive
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Put lanes into a float32 array from an index on. There must be room for all."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], _Place(context, builder, signature.args, values).pointer, align=1)

    return types.none(array, index, lanes), emit


@primitive
def read(_: Any, array: Any, index: Any, beyond: Any) -> Any:
    """Do as `load`, but give `beyond` for lanes past the row's end."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        place = _Place(context, builder, signature.args, values)
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(place.fits(), likely=True) as (whole, part):
            with whole:
                builder.store(place.floats(builder.load(place.pointer, align=1)), result)
            with part:
                inside, fill = place.inside(), _as_lanes(context, builder, values[2], beyond)
                some = place.masked(
                    "load", place.kind, place.pointer, _INDEX(1), inside, place.kind(None)
                )
                builder.store(builder.select(inside, place.floats(some), fill), result)
        return builder.load(result)

    return _LANES(array, index, beyond), emit


@primitive
def write(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Do as `store`, but leave out lanes past the row's end."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        place = _Place(context, builder, signature.args, values)
        with builder.if_else(place.fits(), likely=True) as (whole, part):
            with whole:
                builder.store(values[2], place.pointer, align=1)
            with part:
                arguments = values[2], place.pointer, _INDEX(1), place.inside()
                place.masked("store", ir.VoidType(), *arguments)

    return types.none(array, index, lanes), emit


@primitive
def transpose(_: Any, square: Any, plane: Any, target: Any, index: Any, step: Any) -> Any:
    """Store column n of a (planes, 16, 16) array's plane as lanes, n steps on from an index."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        source = context.make_array(square)(context, builder, values[0]).data
        source = builder.bitcast(source, _FLOATS.as_pointer())
        source = builder.gep(source, [builder.mul(values[1], values[1].type(WIDTH))])
        rows = [builder.load(builder.gep(source, [_INDEX(n)]), align=1) for n in range(WIDTH)]
        for _ in range(4):
            pairs = zip(rows[:8], rows[8:], strict=True)
            rows = [builder.shuffle_vector(*p, _order(woven)) for p in pairs for woven in _WOVEN]
        first = _Place(context, builder, signature.args[2:], values[2:]).first
        for n, row in enumerate(rows):
            place = builder.gep(first, [builder.mul(values[4], values[4].type(n))])
            builder.store(row, builder.bitcast(place, _FLOATS.as_pointer()), align=1)

    return types.none(square, types.intp, target, index, types.intp), emit
