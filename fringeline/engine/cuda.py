"""The GPU's context, streams, buffers and graphs, through PyCUDA and cuda-bindings."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from fringeline.engine.base import Unavailable
from fringeline.engine.graphs.builder import Graph, Value

_NON_BLOCKING = 1  # CUstream_flags: a build's work on the default stream holds no frame up


def _import(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(f'{name} cannot be loaded ({error}): pip install ".[gpu]".') from error


class CudaContext:
    """The first GPU's primary context, which torch and TensorRT share."""

    def __init__(self) -> None:
        self.driver = _import("pycuda.driver")
        self.graphs = _import("cuda.bindings.driver")  # PyCUDA has no graphs
        with self._explaining():
            self.driver.init()
            self._context = self.driver.Device(0).retain_primary_context()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self.driver.Error as error:
            raise Unavailable(f"CUDA failed: {error}.") from error

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context the calling thread's, for as long as the block lasts."""
        with self._explaining():
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()

    def call(self, function: str, *arguments: Any) -> Any:
        """Call cuda-bindings, which returns its status and never raises."""
        status, *values = getattr(self.graphs, function)(*arguments)
        if status != self.graphs.CUresult.CUDA_SUCCESS:
            raise Unavailable(f"CUDA failed: {function} gave {status.name}.")
        return values[0] if values else None

    def close(self) -> None:
        self._context = None  # PyCUDA releases a primary context with its last reference


class Replay:
    """A `Slot`: a stream, buffers, and one CUDA graph that uploads, works and downloads.

    Construct it, point the work at `addresses`, and `record` it within `CudaContext.current`.
    """

    def __init__(self, device: CudaContext, graph: Graph) -> None:
        self._device, self._ends, self.cleanup = device, graph, ExitStack()
        try:
            with device.current():
                self.stream = device.driver.Stream(_NON_BLOCKING)
                ends = graph.inputs | graph.outputs
                self.host = {name: self._pinned(end) for name, end in ends.items()}
                self.addresses = {name: self.allocate(a.nbytes) for name, a in self.host.items()}
        except BaseException:
            self.close()
            raise

    def _pinned(self, end: Value) -> np.ndarray:
        host = self._device.driver.pagelocked_empty(end.shape, end.dtype)
        self.cleanup.callback(host.base.free)
        host.fill(0)
        return host

    def allocate(self, size: int) -> int:
        """Return the address of `size` device bytes, aligned to 256, that live until `close`."""
        memory = self._device.driver.mem_alloc(size)
        self.cleanup.callback(memory.free)
        return int(memory)

    def _upload(self, names: Iterable[str]) -> None:
        for name in names:
            self._device.driver.memcpy_htod_async(
                self.addresses[name], self.host[name], self.stream
            )

    def record(self, enqueue: Callable[[], None]) -> None:
        device, stream, ends = self._device, self.stream, self._ends

        def everything() -> None:
            self._upload(name for name in ends.inputs if name not in ends.held)
            enqueue()
            for name in ends.outputs:
                device.driver.memcpy_dtoh_async(self.host[name], self.addresses[name], stream)

        everything()  # a first run loads kernels and allocates, which a capture may not do
        stream.synchronize()
        mode = device.graphs.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        device.call("cuStreamBeginCapture", stream.handle, mode)
        try:
            everything()
        finally:
            graph = device.call("cuStreamEndCapture", stream.handle)
            self.cleanup.callback(device.call, "cuGraphDestroy", graph)
        self._graph = device.call("cuGraphInstantiate", graph, 0)
        self.cleanup.callback(device.call, "cuGraphExecDestroy", self._graph)

    def hold(self) -> None:
        with self._device.current():
            self._upload(self._ends.held)

    def launch(self) -> None:
        with self._device.current():
            self._device.call("cuGraphLaunch", self._graph, self.stream.handle)
            self.stream.synchronize()

    def close(self) -> None:
        with self._device.current():
            self.cleanup.close()
            self.stream = None
