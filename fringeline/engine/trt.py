"""The TensorRT back end."""

from typing import Any

from fringeline.common import interrupts
from fringeline.common.arrays import Float
from fringeline.engine.base import PerShape, TensorShape, Unavailable
from fringeline.engine.cuda import CudaContext, Replay
from fringeline.engine.model import Model
from fringeline.engine.nvidia import Gpu
from fringeline.engine.plans import PlanCache
from fringeline.engine.trt_build import build_plan, import_tensorrt, logger_for


class TensorRtEngine:
    backend = "tensorrt"

    def __init__(self, model: Model, gpu: Gpu, precision: str | None = None) -> None:
        self._model, self._gpu, self.precision = model, gpu, precision or "fp16"
        self._trt = import_tensorrt(gpu.driver)
        self.device = f"{gpu.name} with {self._trt.__name__} {self._trt.__version__}"
        self._cuda, self._cache = CudaContext(), PlanCache()
        self._replays = PerShape(self._prepare, Replay.close)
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

    def _load(self, shape: TensorShape) -> Any:
        key = self._cache.key(
            weights=self._model.sha256,
            runtime=[self._trt.__name__, self._trt.__version__],
            gpu=[self._gpu.name, self._gpu.capability],
            shape=shape,
            precision=self.precision,
        )
        cached = self._cache.load(key)
        engine = self._deserialise(cached) if cached else None
        if engine is None:
            plan = build_plan(self._trt, self._model, shape, self.precision, self._gpu.capability)
            engine = self._check(self._deserialise(plan), "load its own plan")
            self._cache.store(key, plan)
        return engine

    def _prepare(self, shape: TensorShape) -> Replay:
        engine = self._load(shape)
        replay = Replay(self._cuda, shape, (1, self._model.card.outputs, *shape[2:]))
        try:
            with interrupts.deferred():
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
        for name, address in (("input", replay.input), ("output", replay.output)):
            self._check(context.set_tensor_address(name, address), f"bind its {name}")
        stream = self._cuda.stream.handle
        replay.record(lambda: self._check(context.execute_async_v3(stream), "run"))

    def run(self, batch: Float) -> Float:
        with self._cuda.current():
            return self._replays[batch.shape].run(batch)

    def close(self) -> None:
        if self._runtime is not None:
            with self._cuda.current():
                self._replays.shrink()
                self._runtime = None
            self._cuda.close()
