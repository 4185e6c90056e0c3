"""Build a TensorRT plan from a model. With TensorRT-RTX this needs no GPU."""

import logging
import time
from functools import cache
from importlib import import_module
from typing import Any

from fringeline.engine.base import TensorShape, Unavailable
from fringeline.engine.model import Model

log = logging.getLogger(__name__)


def import_tensorrt() -> Any:
    """TensorRT 10.1 or later, or else TensorRT-RTX."""
    reasons = []
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            trt = import_module(name)
        except (ImportError, OSError) as error:
            reasons.append(str(error))
            continue
        if hasattr(trt.ICudaEngine, "device_memory_size_v2"):
            return trt
        reasons.append(f"{name} {trt.__version__} is older than 10.1")
    raise Unavailable(f'TensorRT cannot be loaded ({"; ".join(reasons)}): pip install ".[gpu]".')


@cache
def logger_for(trt: Any) -> Any:
    """One for the process: TensorRT keeps using the first logger that it is given."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        last_error = "no reason given"

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.last_error = message.strip().rstrip(".")
            log.debug("TensorRT: %s", message)

    return Logger()


def _progress_monitor(trt: Any) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self._steps: dict[str, int] = {}
            self._began = self._told = time.monotonic()

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self._steps[phase_name] = num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            if (now := time.monotonic()) - self._told > 2:
                self._told, steps = now, self._steps.get(phase_name, "?")
                log.info("  %.0f s: %s, %d of %s", now - self._began, phase_name, step + 1, steps)
            return True

        def phase_finish(self, phase_name: str) -> None:
            self._steps.pop(phase_name, None)

    return Monitor()


def build_plan(trt: Any, model: Model, shape: TensorShape, precision: str) -> bytes:
    from fringeline.engine.graphs import specialise  # onnx is slow to load

    log.info("Building %s for %dx%d in TensorRT; this is done once.", model.name, *shape[2:])
    logger = logger_for(trt)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(specialise(model, shape, precision).SerializeToString()):
        errors = "; ".join(parser.get_error(n).desc() for n in range(parser.num_errors))
        raise Unavailable(f"TensorRT cannot read {model.name}: {errors}.")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # so that fp32 means fp32
    if hasattr(trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"):  # RTX cannot be captured without it
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    monitor = config.progress_monitor = _progress_monitor(trt)
    plan = builder.build_serialized_network(network, config)
    del config, monitor  # in this order: the monitor must outlive its user
    if plan is None:
        raise Unavailable(f"TensorRT cannot build {model.name}: {logger.last_error}.")
    return bytes(plan)
