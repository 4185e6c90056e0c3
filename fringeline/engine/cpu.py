"""The CPU back end, on OpenVINO."""

import copy
import sys
from functools import cache
from typing import Any

from fringeline.common.arrays import Float
from fringeline.engine.base import PerShape, TensorShape, Unavailable, probe_error
from fringeline.engine.channels_last import from_channels_last, to_channels_last
from fringeline.engine.model import Model


@cache
def _core() -> Any:
    # `import openvino` pulls in its model converter, which reports usage over the network.
    converter = "openvino.tools.ovc"
    blocked = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError as error:
        raise Unavailable("OpenVINO is not installed (pip install openvino).") from error
    finally:
        if blocked:
            del sys.modules[converter]
    return openvino.Core()


def has_bf16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _speed_up_shuffles(graph: Any) -> None:
    """Replace each pixel shuffle to one channel by a transposition of each cell's rows.

    That is twice as fast.
    """
    from openvino import opset13 as ops

    for node in graph.get_ops():
        if node.get_type_name() == "DepthToSpace" and node.get_output_shape(0)[1] == 1:
            rows, columns = list(node.get_input_shape(0))[2:]
            cell = node.get_attributes()["block_size"]
            last = ops.transpose(node.input_value(0), [0, 2, 3, 1])
            cells = ops.reshape(last, [rows, columns, cell, cell], False)
            image = ops.reshape(
                ops.transpose(cells, [0, 2, 1, 3]), list(node.get_output_shape(0)), False
            )
            for user in node.output(0).get_target_inputs():
                user.replace_source_output(image.output(0))


def _with_channels_last(graph: Any) -> Any:
    """Make the graph take and give bf16 with the channels last."""
    import openvino

    steps = openvino.preprocess.PrePostProcessor(graph)
    for end in (steps.input(), steps.output()):
        end.model().set_layout(openvino.Layout("NCHW"))
        end.tensor().set_layout(openvino.Layout("NHWC")).set_element_type(openvino.Type.bf16)
    return steps.build()


class CpuEngine:
    """An engine that runs a model on the CPU with OpenVINO.

    The default precision is bf16 where the processor has it and the model's probe holds, else fp32.
    """

    backend = "cpu"
    device = "OpenVINO"

    def __init__(self, model: Model, precision: str | None = None) -> None:
        self._graph, self._outputs = _core().read_model(model.data), model.card.outputs
        self._requests, self._threads = PerShape(self._compile), dict[str, int]()
        self._multiple, native = model.card.multiple, has_bf16()
        self.precision = precision or ("bf16" if native else "fp32")
        if native and not precision and probe_error(self, model) > model.card.tolerance:
            self.precision = "fp32"
            self._requests.shrink()

    def twin(self, threads: int | None) -> "CpuEngine":
        """Return an engine that can run beside this one, on this many threads or on all cores."""
        twin = copy.copy(self)
        twin._requests = PerShape(twin._compile)
        twin._threads = {"INFERENCE_NUM_THREADS": threads} if threads else {}
        return twin

    def _takes_halves(self, shape: TensorShape) -> bool:
        return self.precision == "bf16" and shape[1] % 2 == self._outputs % 2 == 0

    def _compile(self, shape: TensorShape) -> Any:
        graph = self._graph.clone()
        graph.reshape(list(shape))
        _speed_up_shuffles(graph)
        if self._takes_halves(shape):
            graph = _with_channels_last(graph)
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[self.precision],
            "ENABLE_CPU_PINNING": False,  # pinned threads wait behind the sender and the viewer
        }
        # Threads would share the coarsest level's only row, and their number would then show.
        threads = {"INFERENCE_NUM_THREADS": 1} if shape[2] <= self._multiple else self._threads
        return _core().compile_model(graph, "CPU", options | threads).create_infer_request()

    def run(self, batch: Float) -> Float:
        request = self._requests[batch.shape]
        if not self._takes_halves(batch.shape):
            return request.infer([batch], share_inputs=True)[0]
        to_channels_last(batch[0], request.get_input_tensor().data[0])
        return from_channels_last(request.infer(share_outputs=True)[0][0])[None]

    def close(self) -> None:
        self._requests.shrink()
