"""Put a model's network into a graph: at one shape, perhaps in fp16, and within an extent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fringeline.engine.base import TensorShape
from fringeline.engine.graphs.builder import Graph, Node, Value
from fringeline.engine.graphs.grids import Extent
from fringeline.engine.model import Model

# A sum over the whole frame overflows fp16. The angle never enters a network at all.
_NEEDS_RANGE = ("ReduceMean", "GlobalAveragePool")
_LEAST_SHARE = 1e-6  # of a grid that an extent covers
_PREFIX = "network/"


def network_graph(model: Model, precision: str, shape: TensorShape) -> Graph:
    """Return the graph of a network alone, from its `input` of this shape to its `output`."""
    graph = Graph(f"{model.name} at {shape[2]}x{shape[3]}")
    planes = graph.input("input", shape)
    return graph.give(output=run_network(model, precision, planes, Extent((shape[2], shape[3]))))


def run_network(model: Model, precision: str, planes: Value, extent: Extent) -> Value:
    """Add a model's operators to a graph, and return their float32 output.

    Within the extent, the output is what the network gives for the extent alone. TensorRT 11 takes
    the precision, `fp16` or `fp32`, from the graph's types.
    """
    graph, dtype = planes.graph, np.dtype(np.float16 if precision == "fp16" else np.float32)
    nodes, weights, shapes, (first, last) = _read(model, planes.shape)
    scales = {name for node in nodes if node.op == "Resize" for name in node.inputs[1:]}
    values = {first: planes.cast(dtype)}
    for name, array in weights.items():
        halved = array.dtype == np.float32 and name not in scales
        values[name] = graph.constant(array, dtype if halved else array.dtype)
    for node in nodes:
        image, *others = (values.get(name) for name in node.inputs)
        assert image is not None
        if len(node.outputs) == 1:
            made = [_run(node, image, others, shapes[node.outputs[0]], extent)]
        else:
            made = [Value(graph, _PREFIX + name, shapes[name], dtype) for name in node.outputs]
            inputs, outputs = _names([image, *others]), _names(made)
            graph.nodes.append(Node(node.op, inputs, outputs, node.attributes))
        values.update(zip(node.outputs, made, strict=True))
    return values[last].cast()


def _names(values: Sequence[Value | None]) -> tuple[str, ...]:
    return tuple(value.name if value else "" for value in values)


def _run(
    node: Node, image: Value, others: list[Value | None], shape: TensorShape, extent: Extent
) -> Value:
    """Add one operator. Only those that see beyond a pixel need to know the extent."""

    def operate(given: Value) -> Value:
        own = (*given.shape[:2], *shape[2:]) if node.op in (*_NEEDS_RANGE, "Resize") else shape
        inputs = _names([given, *others])
        return given.graph.add(node.op, inputs, own, given.dtype, **node.attributes)

    if node.op in _NEEDS_RANGE:
        return extent.averaged(image.cast(), operate, _LEAST_SHARE).cast(image.dtype)
    if node.op == "Resize":
        return extent.interpolated(image, operate)
    return operate(extent.cut(image) if any(node.attributes.get("pads", ())) else image)


def _read(
    model: Model, shape: TensorShape
) -> tuple[list[Node], dict[str, np.ndarray], dict[str, TensorShape], tuple[str, str]]:
    """Return a model's nodes, its weights, each value's shape, and the names of its two ends."""
    from onnx import TensorProto, helper, numpy_helper, shape_inference  # onnx is slow to load

    proto = model.graph()
    ends = proto.graph.input[0], proto.graph.output[0]
    for end, sides in zip(ends, (shape, (1, model.card.outputs, *shape[2:])), strict=True):
        end.CopyFrom(helper.make_tensor_value_info(end.name, TensorProto.FLOAT, sides))
    graph = shape_inference.infer_shapes(proto).graph
    shapes = {
        value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim)
        for value in (*graph.value_info, *graph.output)
    }

    def attributes(node: Any) -> dict[str, Any]:
        return {each.name: helper.get_attribute_value(each) for each in node.attribute}

    nodes = [Node(n.op_type, tuple(n.input), tuple(n.output), attributes(n)) for n in graph.node]
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return nodes, weights, shapes, (ends[0].name, ends[1].name)
