"""Stand-ins for PyCUDA, CUDA graphs and TensorRT's run time, over one pretend GPU.

Work runs only when the stream is synchronised, freed memory is gone, and every call needs the
context, so wrong order shows as a wrong result. Tests compare their members with the real ones.
"""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from fringeline.engine.cpu import CpuEngine


class Machine:
    def __init__(self, model):
        self.network = CpuEngine(model, "fp32").run
        self.memory, self.pinned, self.graphs = {}, set(), {}
        self.queue, self.capture, self.depth = [], None, 0
        self.allocations = self.copies = 0
        self.failing = set()

    def ok(self, name):
        assert self.depth, f"{name} was called without the context"
        return name not in self.failing

    def enqueue(self, work):
        (self.queue if self.capture is None else self.capture).append(work)


def pycuda(gpu):
    class Error(Exception):
        pass

    class Context:
        def push(self):
            gpu.depth += 1

        def pop(self):
            gpu.depth -= 1

    class Device:
        def __init__(self, index):
            assert index == 0

        def retain_primary_context(self):
            return Context()

    class Stream:
        handle = 77

        def synchronize(self):
            assert gpu.ok("synchronize")
            assert gpu.capture is None
            while gpu.queue:
                gpu.queue.pop(0)()

    class DeviceAllocation:
        def __init__(self, size):
            if not gpu.ok("mem_alloc"):
                raise Error("cuMemAlloc failed: out of memory")
            gpu.allocations += 1
            self._address = 256 * gpu.allocations
            gpu.memory[self._address] = np.empty(size // 4, np.float32)

        def __int__(self):
            return self._address

        def free(self):
            assert gpu.ok("free")
            del gpu.memory[self._address]

    class PagelockedHostAllocation(bytearray):
        def free(self):
            gpu.pinned.remove(id(self))

    def pagelocked_empty(shape, dtype):
        block = PagelockedHostAllocation(int(np.prod(shape)) * 4)
        gpu.pinned.add(id(block))
        return np.ndarray(shape, dtype, block)

    def copy(host, address, upload):
        def work():
            assert id(host.base) in gpu.pinned
            gpu.copies += 1
            pair = gpu.memory[address], host.reshape(-1)
            np.copyto(*(pair if upload else pair[::-1]))

        gpu.enqueue(work)

    return SimpleNamespace(
        **{
            c.__name__: c
            for c in (Error, Context, Device, Stream, DeviceAllocation, PagelockedHostAllocation)
        },
        init=lambda: None,
        mem_alloc=DeviceAllocation,
        pagelocked_empty=pagelocked_empty,
        memcpy_htod_async=lambda address, host, stream: copy(host, address, upload=True),
        memcpy_dtoh_async=lambda host, address, stream: copy(host, address, upload=False),
    )


def cuda_bindings(gpu):
    real = pytest.importorskip("cuda.bindings.driver")

    def keep(work):
        gpu.graphs[handle := object()] = work
        return (handle,)

    def begin(stream, mode):
        gpu.capture = []

    def end(stream):
        work, gpu.capture = gpu.capture, None
        return keep(work)

    def destroy(handle):
        del gpu.graphs[handle]

    def with_status(name, function):
        def call(*arguments):
            if not gpu.ok(name):
                return (real.CUresult.CUDA_ERROR_LAUNCH_FAILED,)
            return (real.CUresult.CUDA_SUCCESS, *(function(*arguments) or ()))

        call.__wrapped__ = function
        return call

    functions = {
        "cuStreamBeginCapture": begin,
        "cuStreamEndCapture": end,
        "cuGraphInstantiate": lambda graph, flags: keep(gpu.graphs[graph]),
        "cuGraphLaunch": lambda graph, stream: gpu.queue.extend(gpu.graphs[graph]),
        "cuGraphDestroy": destroy,
        "cuGraphExecDestroy": destroy,
    }
    return SimpleNamespace(
        CUresult=real.CUresult,
        CUstreamCaptureMode=real.CUstreamCaptureMode,
        **{name: with_status(name, function) for name, function in functions.items()},
    )


def tensorrt(gpu):
    """Its plans are the input's shape in JSON."""
    real = pytest.importorskip("tensorrt_rtx")

    class IExecutionContext:
        def __init__(self, shape):
            self._shape, self._at = shape, {}

        def set_device_memory(self, memory, size):
            assert gpu.memory[memory].nbytes >= size
            self._at["scratch"] = memory

        def set_tensor_address(self, name, memory):
            self._at[name] = memory
            return gpu.ok("set_tensor_address")

        def execute_async_v3(self, stream_handle):
            def work():
                assert self._at["scratch"] in gpu.memory
                output = gpu.network(gpu.memory[self._at["input"]].reshape(self._shape))
                gpu.memory[self._at["output"]][:] = output.ravel()

            gpu.enqueue(work)
            return gpu.ok("execute_async_v3") and stream_handle == 77

    class ICudaEngine:
        device_memory_size_v2 = 4096

        def __init__(self, shape):
            self._shape = shape

        def create_execution_context(self, strategy):
            return IExecutionContext(self._shape) if gpu.ok("create_execution_context") else None

    class Runtime:
        def __init__(self, logger):
            assert gpu.ok("Runtime")

        def deserialize_cuda_engine(self, serialized_engine):
            usable = gpu.ok("deserialize_cuda_engine") and serialized_engine.startswith(b"[")
            return ICudaEngine(json.loads(serialized_engine)) if usable else None

    module = type(json)("tensorrt")
    vars(module).update(
        {c.__name__: c for c in (IExecutionContext, ICudaEngine, Runtime, real.ILogger)},
        ExecutionContextAllocationStrategy=real.ExecutionContextAllocationStrategy,
        __version__="11.0",
    )
    return module
