"""Turn a model's ONNX graph into the one that a GPU builds: one shape, and perhaps fp16."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fringeline.engine.base import TensorShape
from fringeline.engine.model import Model

# A sum over the whole frame overflows fp16. The angle never enters a graph at all.
_NEEDS_RANGE = ("ReduceMean", "GlobalAveragePool")


def specialise(model: Model, shape: TensorShape, precision: str) -> onnx.ModelProto:
    """Return the model's graph with a fixed input shape and the given precision.

    Input and output stay float32. TensorRT 11 takes the precision from the graph alone.
    """
    proto = model.graph()
    proto.ClearField("metadata_props")
    graph = proto.graph
    given = 1, model.card.outputs, *shape[2:]
    for end, sides in ((graph.input[0], shape), (graph.output[0], given)):
        end.CopyFrom(helper.make_tensor_value_info(end.name, TensorProto.FLOAT, sides))
    if precision == "fp16":
        _halve(graph)
    return proto


def _cast(source: str, target: str, kind: int) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], f"to_{target}", to=kind)


def _halve(graph: onnx.GraphProto) -> None:
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and tensor.name not in scales:
            half = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, tensor.name))
    first, last = graph.input[0].name, graph.output[0].name
    inner = {first: f"{first}_fp16", last: f"{last}_fp16"}
    nodes = [_cast(first, inner[first], TensorProto.FLOAT16)]
    for original in graph.node:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        node.input[:] = [inner.get(name, name) for name in node.input]
        node.output[:] = [inner.get(name, name) for name in node.output]
        if node.op_type not in _NEEDS_RANGE:
            nodes.append(node)
            continue
        source, target = node.input[0], node.output[0]
        node.input[0], node.output[0] = f"{target}_in_fp32", f"{target}_fp32"
        widen = _cast(source, node.input[0], TensorProto.FLOAT)
        nodes += [widen, node, _cast(node.output[0], target, TensorProto.FLOAT16)]
    graph.ClearField("node")
    graph.node.extend([*nodes, _cast(inner[last], last, TensorProto.FLOAT)])
