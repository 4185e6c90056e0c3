"""Run a `Graph` with PyTorch's operators, on any device and with gradients."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fringeline.engine.base import Unavailable
from fringeline.engine.graphs.builder import Graph

_TYPES = {1: torch.float32, 10: torch.float16}  # by their numbers in onnx.proto


def _slice(x: Tensor, starts: Any, stops: Any, axes: Any, steps: Any) -> Tensor:
    index = [slice(None)] * x.ndim
    for axis, *span in zip(axes, starts, stops, steps, strict=True):
        index[axis] = slice(*span)
    return x[tuple(index)]


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, **how: Any) -> Tensor:
    layout = how["strides"], how["pads"][:2], how["dilations"], how["group"]
    return functional.conv2d(x, weight, bias, *layout)


def _deconvolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, **how: Any) -> Tensor:
    return functional.conv_transpose2d(x, weight, bias, how["strides"], how["pads"][:2])


def _pool(x: Tensor, kernel_shape: Any, strides: Any, pads: Any = (0, 0), **_: Any) -> Tensor:
    return functional.avg_pool2d(x, kernel_shape, strides, pads[:2])


@cache
def _stretching(length: int, scale: float, device: torch.device) -> Tensor:
    one_hot = torch.eye(length, device=device)[None]
    return functional.interpolate(one_hot, scale_factor=scale, mode="linear")[0]


def _resize(x: Tensor, _: None, scales: list[float], **how: Any) -> Tensor:
    if not x.requires_grad:
        return functional.interpolate(x, scale_factor=scales[2:], mode="bilinear")
    # Matrix products have the faster gradient.
    down, across = (_stretching(x.shape[axis], scales[axis], x.device) for axis in (2, 3))
    return down.T @ (x @ across)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(torch, name.lower())
        for name in (
            *("Abs", "Add", "Atan", "Cos", "Detach", "Div", "Floor", "Greater", "Less", "Log"),
            *("MatMul", "Mul", "Neg", "Relu", "Reshape", "Sigmoid", "Sin", "Sqrt", "Sub", "Tanh"),
            "Where",
        )
    },
    "AveragePool": _pool,
    "Cast": lambda x, to: x.to(_TYPES[to]),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _convolve,
    "ConvTranspose": _deconvolve,
    "DepthToSpace": lambda x, blocksize, mode: functional.pixel_shuffle(x, blocksize),
    "GlobalAveragePool": lambda x: x.mean((2, 3), True),
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Pad": lambda x, pads: functional.pad(x, (pads[3], pads[7], pads[2], pads[6])),
    "ReduceMean": lambda x, axes, **_: x.mean(axes, True),
    "ReduceSum": lambda x, axes, **_: x.sum(axes, True),
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": lambda x, axis: x.softmax(axis),
    "SpaceToDepth": lambda x, blocksize: functional.pixel_unshuffle(x, blocksize),
    "Split": lambda x, axis, num_outputs: x.chunk(num_outputs, axis),
    "Transpose": lambda x, perm: x.permute(perm),
}


class Interpreter:
    """A graph as a function from tensors to tensors, both by name.

    It knows the operators as Fringeline's graphs and exports use them, and no other form of them.

    Parameters
    ----------
    graph
        What to run.
    place
        Moves a constant to the device.

    Raises
    ------
    Unavailable
        If the graph has another operator.
    """

    def __init__(self, graph: Graph, place: Callable[[Tensor], Tensor] = Tensor.cpu) -> None:
        nodes, self._outputs = graph.nodes, tuple(graph.outputs)
        if unknown := {node.op for node in nodes} - _OPERATORS.keys():
            raise Unavailable(f"PyTorch cannot run {', '.join(sorted(unknown))} in {graph.name}.")
        scales = {name for node in nodes if node.op == "Resize" for name in node.inputs[1:]}
        kernels = {node.inputs[1] for node in nodes if node.op == "Conv"}
        self._constants: dict[str, Any] = {"": None}
        for name, array in graph.constants.items():
            if name in scales or array.dtype == np.int64:  # a device's would have to be waited for
                self._constants[name] = array.tolist()
            else:  # a convolution's output takes its kernel's layout
                layout = torch.channels_last if name in kernels else torch.contiguous_format
                self._constants[name] = place(torch.tensor(array)).to(memory_format=layout)
        last_use = {name: node for node in nodes for name in node.inputs}
        self._steps = [
            (node, {name for name in node.inputs if last_use[name] is node}) for node in nodes
        ]

    def __call__(self, **inputs: Tensor) -> dict[str, Tensor]:
        values = self._constants | inputs
        for (op, given, outputs, attributes), spent in self._steps:
            made = _OPERATORS[op](*[values[name] for name in given], **attributes)
            values.update(zip(outputs, made if len(outputs) > 1 else (made,), strict=True))
            for name in spent:  # so that their memory is used again
                del values[name]
        return {name: values[name] for name in self._outputs}
