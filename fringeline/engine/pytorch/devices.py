"""PyTorch as a `Device`: on CUDA, or on the CPU to check the graphs where there is no GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fringeline.engine.base import Unavailable
from fringeline.engine.graphs.builder import Graph
from fringeline.engine.programs import Slot
from fringeline.engine.pytorch.interpreter import Interpreter

_TRIALS = 3  # runs in which cuDNN tries out its kernels, which a capture forbids


def require_cuda() -> None:
    """Raise `Unavailable` unless this build of PyTorch can use the GPU."""
    if not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use CUDA.")


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Unavailable(f"PyTorch failed on the GPU: {str(error).splitlines()[0]}") from error


def _buffers(graph: Graph) -> dict[str, Tensor]:
    ends = graph.inputs | graph.outputs
    return {name: torch.from_numpy(np.zeros(end.shape, end.dtype)) for name, end in ends.items()}


class _CpuSlot:
    def __init__(self, graph: Graph, interpreter: Interpreter) -> None:
        self._graph, self._interpreter, self._buffers = graph, interpreter, _buffers(graph)
        self.host = {name: buffer.numpy() for name, buffer in self._buffers.items()}

    def hold(self) -> None:
        pass

    @torch.no_grad()
    def launch(self) -> None:
        inputs = {name: self._buffers[name] for name in self._graph.inputs}
        for name, output in self._interpreter(**inputs).items():
            self._buffers[name].copy_(output)

    def close(self) -> None:
        pass


class TorchCpu:
    backend, name = "torch", "the CPU, through the GPU's graphs"

    def load(self, graph: Graph, stopping: Callable[[], bool]) -> Callable[[], Slot]:
        return partial(_CpuSlot, graph, Interpreter(graph))

    def close(self) -> None:
        pass


class _CudaSlot:
    """Pinned buffers, and the CUDA graph that leads from the inputs' to the outputs'."""

    @_explaining()
    def __init__(self, graph: Graph, interpreter: Interpreter) -> None:
        self._interpreter = interpreter  # the CUDA graph points into its constants
        self._pinned = pinned = {name: each.pin_memory() for name, each in _buffers(graph).items()}
        self.host = {name: buffer.numpy() for name, buffer in pinned.items()}
        self._held = {name: pinned[name].cuda() for name in graph.held}
        self._stream, self._replay = torch.cuda.Stream(), torch.cuda.CUDAGraph()

        def everything() -> None:
            sent = graph.inputs.keys() - graph.held
            inputs = {name: pinned[name].cuda(non_blocking=True) for name in sent}
            for name, output in interpreter(**inputs, **self._held).items():
                pinned[name].copy_(output.contiguous(), non_blocking=True)

        torch.cuda.synchronize()  # the constants went up on another stream
        with torch.no_grad(), torch.backends.cudnn.flags(True, benchmark=True, allow_tf32=False):
            with torch.cuda.stream(self._stream):
                for _ in range(_TRIALS):
                    everything()
            self._stream.synchronize()
            # Other threads go on with their frames meanwhile.
            with torch.cuda.graph(
                self._replay, stream=self._stream, capture_error_mode="thread_local"
            ):
                everything()

    @_explaining()
    def hold(self) -> None:
        with torch.cuda.stream(self._stream):
            for name, tensor in self._held.items():
                tensor.copy_(self._pinned[name], non_blocking=True)

    @_explaining()
    def launch(self) -> None:
        with torch.cuda.stream(self._stream):
            self._replay.replay()
        self._stream.synchronize()

    def close(self) -> None:
        """PyTorch frees everything with its last reference."""


class TorchCuda:
    backend = "torch"

    @_explaining()
    def __init__(self) -> None:
        require_cuda()
        self.name = f"{torch.cuda.get_device_name()} with PyTorch {torch.__version__}"

    @_explaining()
    def load(self, graph: Graph, stopping: Callable[[], bool]) -> Callable[[], Slot]:
        return partial(_CudaSlot, graph, Interpreter(graph, lambda constant: constant.cuda()))

    def close(self) -> None:
        torch.cuda.empty_cache()
