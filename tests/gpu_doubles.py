"""Stand-ins for PyCUDA, CUDA graphs and TensorRT's run time, over one pretend GPU.

Work runs only when its stream is synchronised, freed memory is gone, and every call needs the
context, so wrong order shows as a wrong result. Tests compare their members with the real ones.
A plan is its ONNX graph, which OpenVINO runs.
"""

import threading
from collections import Counter
from functools import cache
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from fringeline.engine import cpu

PLAN = b"plan:"
_evaluating = threading.Lock()


@cache
def compiled(graph):
    model = cpu._core().read_model(graph)
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return cpu._core().compile_model(model, "CPU", options)


class Machine:
    def __init__(self):
        self.memory, self.pinned, self.graphs = {}, set(), {}
        self.queues, self.captures, self.depths = [], {}, Counter()  # by stream, and by thread
        self.allocations, self.uploads, self.downloads = 0, [], []  # the arrays' types and shapes
        self.failing, self.lock = set(), threading.Lock()
        self.spoil = lambda name, output: output

    def ok(self, name):
        assert self.depths[threading.get_ident()], f"{name} was called without the context"
        return name not in self.failing

    def enqueue(self, handle, work):
        self.captures.get(handle, self.queues[handle]).append(work)


def pycuda(gpu):
    class Error(Exception):
        pass

    class Context:
        def push(self):
            gpu.depths[threading.get_ident()] += 1

        def pop(self):
            gpu.depths[threading.get_ident()] -= 1

    class Device:
        def __init__(self, index):
            assert index == 0

        def retain_primary_context(self):
            return Context()

    class Stream:
        def __init__(self, flags):
            assert gpu.ok("Stream")
            with gpu.lock:
                self._handle = len(gpu.queues)
                gpu.queues.append([])

        @property
        def handle(self):
            return self._handle

        def synchronize(self):
            assert gpu.ok("synchronize")
            assert self.handle not in gpu.captures
            while gpu.queues[self.handle]:
                gpu.queues[self.handle].pop(0)()

    class DeviceAllocation:
        def __init__(self, size):
            if not gpu.ok("mem_alloc"):
                raise Error("cuMemAlloc failed: out of memory")
            gpu.allocations += 1
            self._address = 256 * gpu.allocations
            gpu.memory[self._address] = np.full(size, 255, np.uint8)  # NaN

        def __int__(self):
            return self._address

        def free(self):
            assert gpu.ok("free")
            del gpu.memory[self._address]

    class PagelockedHostAllocation(bytearray):
        def free(self):
            gpu.pinned.remove(id(self))

    def pagelocked_empty(shape, dtype):
        block = PagelockedHostAllocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        gpu.pinned.add(id(block))
        return np.ndarray(shape, dtype, block)

    def copy(host, address, stream, upload):
        def work():
            assert id(host.base) in gpu.pinned
            (gpu.uploads if upload else gpu.downloads).append((host.dtype, host.shape))
            pair = gpu.memory[address], host.reshape(-1).view(np.uint8)
            np.copyto(*(pair if upload else pair[::-1]))

        gpu.enqueue(stream.handle, work)

    return SimpleNamespace(
        **{
            c.__name__: c
            for c in (Error, Context, Device, Stream, DeviceAllocation, PagelockedHostAllocation)
        },
        init=lambda: None,
        mem_alloc=DeviceAllocation,
        pagelocked_empty=pagelocked_empty,
        memcpy_htod_async=lambda address, host, stream: copy(host, address, stream, upload=True),
        memcpy_dtoh_async=lambda host, address, stream: copy(host, address, stream, upload=False),
    )


def cuda_bindings(gpu):
    real = pytest.importorskip("cuda.bindings.driver")

    def keep(work):
        gpu.graphs[handle := object()] = work
        return (handle,)

    def begin(stream, mode):
        gpu.captures[stream] = []

    def end(stream):
        return keep(gpu.captures.pop(stream))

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
        "cuGraphLaunch": lambda graph, stream: gpu.queues[stream].extend(gpu.graphs[graph]),
        "cuGraphDestroy": destroy,
        "cuGraphExecDestroy": destroy,
    }
    return SimpleNamespace(
        CUresult=real.CUresult,
        CUstreamCaptureMode=real.CUstreamCaptureMode,
        **{name: with_status(name, function) for name, function in functions.items()},
    )


def tensorrt(gpu):
    real = pytest.importorskip("tensorrt_rtx")

    class IExecutionContext:
        def __init__(self, model):
            self._model, self._at = model, {}

        def set_device_memory(self, memory, size):
            assert gpu.memory[memory].nbytes >= size
            self._at["scratch"] = memory

        def set_tensor_address(self, name, memory):
            self._at[name] = memory
            return gpu.ok("set_tensor_address")

        def execute_async_v3(self, stream_handle):
            def work():
                assert self._at["scratch"] in gpu.memory
                inputs = {name: self._array(port, name) for port, name in self._named("inputs")}
                with _evaluating:
                    made = self._model(inputs)
                for port, name in self._named("outputs"):
                    self._array(port, name)[...] = gpu.spoil(name, made[port])

            gpu.enqueue(stream_handle, work)
            return gpu.ok("execute_async_v3")

        def _named(self, side):
            return [(port, *port.names & self._at.keys()) for port in getattr(self._model, side)]

        def _array(self, port, name):
            memory = gpu.memory[self._at[name]]
            return memory.view(port.element_type.to_dtype()).reshape(tuple(port.shape))

    class ICudaEngine:
        device_memory_size_v2 = 4096

        def __init__(self, model):
            self._model = model

        def create_execution_context(self, strategy):
            return IExecutionContext(self._model) if gpu.ok("create_execution_context") else None

    class Runtime:
        def __init__(self, logger):
            assert gpu.ok("Runtime")

        def deserialize_cuda_engine(self, serialized_engine):
            usable = gpu.ok("deserialize_cuda_engine") and serialized_engine.startswith(PLAN)
            return ICudaEngine(compiled(serialized_engine.removeprefix(PLAN))) if usable else None

    module = ModuleType("tensorrt")
    vars(module).update(
        {c.__name__: c for c in (IExecutionContext, ICudaEngine, Runtime, real.ILogger)},
        ExecutionContextAllocationStrategy=real.ExecutionContextAllocationStrategy,
        __version__="11.0",
    )
    return module
