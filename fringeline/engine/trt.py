"""TensorRT as a `Device`."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from fringeline.common import interrupts
from fringeline.engine.base import Unavailable
from fringeline.engine.cuda import CudaContext, Replay
from fringeline.engine.graphs.builder import Graph
from fringeline.engine.nvidia import Gpu
from fringeline.engine.plans import PlanCache
from fringeline.engine.programs import Slot
from fringeline.engine.trt_build import build_plan, import_tensorrt, logger_for


class TensorRt:
    backend = "tensorrt"

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._trt = gpu, import_tensorrt(gpu.driver)
        self.name = f"{gpu.name} with {self._trt.__name__} {self._trt.__version__}"
        self._cuda, self._cache = CudaContext(), PlanCache()
        with self._cuda.current(), interrupts.deferred():
            self._runtime = self._trt.Runtime(logger_for(self._trt))

    def _check(self, outcome: Any, doing: str) -> Any:
        """Return `outcome`, or raise `Unavailable` with the last error that TensorRT logged.

        TensorRT reports failure by False or None, and tells only its logger why.
        """
        if outcome is None or outcome is False:
            raise Unavailable(f"TensorRT failed to {doing}: {logger_for(self._trt).last_error}.")
        return outcome

    def _deserialise(self, plan: bytes) -> Any:
        with interrupts.deferred():  # any call that logs could swallow Ctrl-C
            return self._runtime.deserialize_cuda_engine(plan)

    def load(self, graph: Graph, stopping: Callable[[], bool]) -> Callable[[], Slot]:
        data = graph.to_onnx().SerializeToString()
        key = self._cache.key(
            graph=hashlib.sha256(data).hexdigest(),
            runtime=[self._trt.__name__, self._trt.__version__],
            gpu=[self._gpu.name, self._gpu.capability],
        )
        with self._cuda.current():
            cached = self._cache.load(key)
            engine = self._deserialise(cached) if cached else None
            if engine is None:
                plan = build_plan(self._trt, graph.name, data, self._gpu.capability, stopping)
                engine = self._check(self._deserialise(plan), "load its own plan")
                self._cache.store(key, plan)
        return partial(self._slot, graph, engine)

    def _slot(self, graph: Graph, engine: Any) -> Replay:
        replay = Replay(self._cuda, graph)
        try:
            with self._cuda.current(), interrupts.deferred():
                self._record(engine, replay)
        except BaseException:
            replay.close()
            raise
        return replay

    def _record(self, engine: Any, replay: Replay) -> None:
        strategy = self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        context = self._check(engine.create_execution_context(strategy), "make a context")
        # The graph points into both. A list lets go of its last item first, as TensorRT needs.
        replay.cleanup.callback([engine, context].clear)
        scratch = max(engine.device_memory_size_v2, 256)
        context.set_device_memory(replay.allocate(scratch), scratch)
        for name, address in replay.addresses.items():
            self._check(context.set_tensor_address(name, address), f"bind its {name}")
        replay.record(lambda: self._check(context.execute_async_v3(replay.stream.handle), "run"))

    def close(self) -> None:
        with self._cuda.current():
            self._runtime = None
        self._cuda.close()
