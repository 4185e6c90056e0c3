"""The GPU's context, stream, buffers and graph, through PyCUDA and cuda-bindings."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from fringeline.common.arrays import Float
from fringeline.engine.base import TensorShape, Unavailable


def _import(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(f'{name} cannot be loaded ({error}): pip install ".[gpu]".') from error


class CudaContext:
    """The first GPU's primary context, which torch and TensorRT share, and one stream on it."""

    def __init__(self) -> None:
        self.driver = _import("pycuda.driver")
        self.graphs = _import("cuda.bindings.driver")  # PyCUDA has no graphs
        with self._explaining():
            self.driver.init()
            self._context = self.driver.Device(0).retain_primary_context()
        with self.current():
            self.stream = self.driver.Stream()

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
        if self.stream is not None:
            with self.current():
                self.stream = None
            self._context = None  # PyCUDA releases a primary context with its last reference


class Replay:
    """One CUDA graph that uploads, works and downloads for one shape, in `CudaContext.current`.

    Construct it, point the work at `input` and `output`, `record` the work, then `run` and `close`.
    """

    def __init__(self, device: CudaContext, in_shape: TensorShape, out_shape: TensorShape) -> None:
        self._device, self.cleanup = device, ExitStack()
        try:
            self._host_in, self._host_out = self._pinned(in_shape), self._pinned(out_shape)
            self.input = self.allocate(self._host_in.nbytes)
            self.output = self.allocate(self._host_out.nbytes)
        except BaseException:
            self.close()
            raise

    def _pinned(self, shape: TensorShape) -> Float:
        host = self._device.driver.pagelocked_empty(shape, np.float32)
        self.cleanup.callback(host.base.free)
        host.fill(0)
        return host

    def allocate(self, size: int) -> int:
        """Return the address of `size` device bytes, aligned to 256, that live until `close`."""
        memory = self._device.driver.mem_alloc(size)
        self.cleanup.callback(memory.free)
        return int(memory)

    def record(self, enqueue: Callable[[], None]) -> None:
        device, stream = self._device, self._device.stream

        def everything() -> None:
            device.driver.memcpy_htod_async(self.input, self._host_in, stream)
            enqueue()
            device.driver.memcpy_dtoh_async(self._host_out, self.output, stream)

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

    def run(self, batch: Float) -> Float:
        np.copyto(self._host_in, batch)
        self._device.call("cuGraphLaunch", self._graph, self._device.stream.handle)
        self._device.stream.synchronize()
        return self._host_out.copy()  # a view would dangle once the pinned memory is freed

    def close(self) -> None:
        self.cleanup.close()
