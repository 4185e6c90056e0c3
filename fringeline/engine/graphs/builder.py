"""Write a graph of ONNX operators as array arithmetic. Every shape is fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np
from numpy.typing import DTypeLike

from fringeline.engine.base import TensorShape

if TYPE_CHECKING:
    import onnx

OPSET, _IR_VERSION = 18, 10  # as in a model file; TensorRT reads opsets 9 to 25
_ONNX_TYPES = {np.dtype("f4"): 1, np.dtype("u1"): 2, np.dtype("f2"): 10}  # in onnx.proto
Operand = Union["Value", float, np.ndarray]


class Node(NamedTuple):
    op: str  # ONNX's name, or `Detach`: an identity that passes no gradient
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass(eq=False)
class Graph:
    """Operators in the order in which they run.

    Attributes
    ----------
    held : set of str
        The inputs that stay on the device from frame to frame.
    """

    name: str
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    inputs: dict[str, "Value"] = field(default_factory=dict)
    outputs: dict[str, "Value"] = field(default_factory=dict)
    held: set[str] = field(default_factory=set)

    def input(
        self, name: str, shape: TensorShape, dtype: DTypeLike = np.float32, held: bool = False
    ) -> "Value":
        self.inputs[name] = Value(self, name, shape, np.dtype(dtype))
        if held:
            self.held.add(name)
        return self.inputs[name]

    def give(self, **outputs: "Value") -> "Graph":
        """Name the outputs, and return the finished graph."""
        for name, value in outputs.items():
            self.nodes.append(Node("Identity", (value.name,), (name,), {}))
            self.outputs[name] = Value(self, name, value.shape, value.dtype)
        return self

    def constant(self, array: Any, dtype: DTypeLike = np.float32) -> "Value":
        self.constants[name := f"c{len(self.constants)}"] = array = np.array(array, dtype)
        return Value(self, name, array.shape, array.dtype)

    def add(
        self, op: str, inputs: Sequence[str], shape: TensorShape, dtype: DTypeLike, **how: Any
    ) -> "Value":
        self.nodes.append(Node(op, tuple(inputs), (name := f"v{len(self.nodes)}",), how))
        return Value(self, name, tuple(shape), np.dtype(dtype))

    def to_onnx(self) -> "onnx.ModelProto":
        from onnx import helper, numpy_helper  # onnx is slow to load

        nodes = [
            helper.make_node("Identity" if op == "Detach" else op, inputs, outputs, **attributes)
            for op, inputs, outputs, attributes in self.nodes
        ]
        inputs, outputs = (
            [helper.make_tensor_value_info(v.name, _ONNX_TYPES[v.dtype], v.shape) for v in ends]
            for ends in (self.inputs.values(), self.outputs.values())
        )
        constants = [numpy_helper.from_array(a, name) for name, a in self.constants.items()]
        graph = helper.make_graph(nodes, self.name, inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Its operators and methods add nodes, and broadcast as NumPy's do."""

    graph: Graph
    name: str
    shape: TensorShape
    dtype: np.dtype

    def each(self, op: str, *others: Operand, dtype: DTypeLike | None = None) -> "Value":
        """Apply an operator that works on each element. Numbers take this value's type."""
        operands = [self, *map(self.like, others)]
        shape = np.broadcast_shapes(*(value.shape for value in operands))
        return self.graph.add(op, [value.name for value in operands], shape, dtype or self.dtype)

    def like(self, other: Operand) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def shaped(self, op: str, shape: TensorShape, *lists: Sequence[int], **how: Any) -> "Value":
        """Apply an operator that gives this shape, and whose other inputs are lists of integers."""
        others = [self.graph.constant(each, np.int64).name for each in lists]
        return self.graph.add(op, [self.name, *others], shape, self.dtype, **how)

    def __add__(self, other: Operand) -> "Value":
        return self.each("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.each("Sub", other)

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __mul__(self, other: Operand) -> "Value":
        return self.each("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.each("Div", other)

    def __neg__(self) -> "Value":
        return self.each("Neg")

    def __abs__(self) -> "Value":
        return self.each("Abs")

    def __lt__(self, other: float) -> "Value":
        return self.each("Less", other, dtype=bool)

    def __gt__(self, other: float) -> "Value":
        return self.each("Greater", other, dtype=bool)

    def __matmul__(self, other: "Value") -> "Value":
        shape = self.shape[0], other.shape[1]
        return self.graph.add("MatMul", [self.name, other.name], shape, self.dtype)

    def __getitem__(self, index: slice | tuple[slice, ...]) -> "Value":
        """Take slices with positive steps, from the first axis on."""
        parts = index if isinstance(index, tuple) else (index,)
        spans = [range(*part.indices(n)) for part, n in zip(parts, self.shape, strict=False)]
        starts, stops, steps = zip(*((s.start, s.stop, s.step) for s in spans), strict=True)
        shape = *map(len, spans), *self.shape[len(spans) :]
        return self.shaped("Slice", shape, starts, stops, range(len(spans)), steps)

    def square(self) -> "Value":
        return self * self

    def sqrt(self) -> "Value":
        return self.each("Sqrt")

    def log(self) -> "Value":
        return self.each("Log")

    def at_least(self, other: Operand) -> "Value":
        return self.each("Max", other)

    def cast(self, dtype: DTypeLike = np.float32) -> "Value":
        if self.dtype == dtype:
            return self
        kind = _ONNX_TYPES[np.dtype(dtype)]
        return self.graph.add("Cast", [self.name], self.shape, dtype, to=kind)

    def sum(self, *axes: int) -> "Value":
        """Sum along these axes, which stay with a length of 1."""
        shape = tuple(1 if axis in axes else side for axis, side in enumerate(self.shape))
        return self.shaped("ReduceSum", shape, axes, keepdims=1)

    def reshape(self, *shape: int) -> "Value":
        return self.shaped("Reshape", shape, shape)

    def transposed(self) -> "Value":
        return self.shaped("Transpose", self.shape[::-1], perm=[1, 0])

    # The rest are for images, as (count, channels, rows, columns).

    def channels(self) -> list["Value"]:
        return [self[:, at : at + 1] for at in range(self.shape[1])]

    def padded(self, down: int, across: int) -> "Value":
        """Add a margin of zeros."""
        count, channels, rows, columns = self.shape
        shape = count, channels, rows + 2 * down, columns + 2 * across
        return self.shaped("Pad", shape, 2 * [0, 0, down, across])

    def convolved(self, kernels: np.ndarray) -> "Value":
        """Correlate with (outputs, channels, rows, columns), odd in size, with zeros around."""
        pads = 2 * [side // 2 for side in kernels.shape[2:]]
        how = {"pads": pads, "strides": [1, 1], "dilations": [1, 1], "group": 1}
        shape = self.shape[0], len(kernels), *self.shape[2:]
        return self.graph.add(
            "Conv", [self.name, self.like(kernels).name], shape, self.dtype, **how
        )

    def block_means(self, down: int, across: int) -> "Value":
        shape = *self.shape[:2], self.shape[2] // down, self.shape[3] // across
        block = [down, across]
        return self.shaped("AveragePool", shape, kernel_shape=block, strides=block)

    def window_means(self, down: int, across: int) -> "Value":
        """Average over this many pixels on each side, with zeros beyond the edges."""
        window = {"kernel_shape": [2 * down + 1, 2 * across + 1], "strides": [1, 1]}
        pads = 2 * [down, across]
        return self.shaped("AveragePool", self.shape, pads=pads, count_include_pad=1, **window)

    def enlarged(self, down: int, across: int) -> "Value":
        """Interpolate linearly between the pixels' centres, and hold the outermost values."""
        shape = *self.shape[:2], self.shape[2] * down, self.shape[3] * across
        inputs = self.name, "", self.graph.constant([1, 1, down, across]).name
        return self.graph.add("Resize", inputs, shape, self.dtype, mode="linear")


def concat(values: Sequence[Value], axis: int = 1) -> Value:
    first, shape = values[0], list(values[0].shape)
    shape[axis] = sum(value.shape[axis] for value in values)
    return first.graph.add("Concat", [v.name for v in values], tuple(shape), first.dtype, axis=axis)


def where(condition: Value, chosen: Operand, other: Operand) -> Value:
    """Choose between float32 values. What is not chosen may be NaN."""
    graph = condition.graph
    values = (v if isinstance(v, Value) else graph.constant(v) for v in (chosen, other))
    return condition.each("Where", *values, dtype=np.float32)
