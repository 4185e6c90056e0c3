"""Build a TensorRT plan from a graph. With TensorRT-RTX this needs no GPU."""

import logging
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module, metadata
from typing import Any

from fringeline.common import interrupts
from fringeline.engine.base import Unavailable

log = logging.getLogger(__name__)
_CUDA_RELEASES = 11, 12, 13  # those for which TensorRT has wheels
_RTX_20 = "7.5"  # its compute capability


def _wheel_cuda(name: str) -> int:
    """Return the oldest CUDA release that an installed wheel is for, or 0 if there is no wheel."""
    wheels = ((cuda, f"{name}_cu{cuda}_bindings") for cuda in _CUDA_RELEASES)
    return next((cuda for cuda, wheel in wheels if list(metadata.distributions(name=wheel))), 0)


def import_tensorrt(driver: int) -> Any:
    """Import TensorRT 10.1 or later, or else TensorRT-RTX.

    Parameters
    ----------
    driver
        The newest CUDA that the driver runs, as in `Gpu.driver`.

    Raises
    ------
    Unavailable
        If neither is installed in a build that suits the driver.
    """
    reasons, advice, runs = [], 'pip install ".[gpu]"', driver // 1000
    for name in ("tensorrt", "tensorrt_rtx"):
        if (needs := _wheel_cuda(name)) > runs:
            reasons.append(f"{name} is built for CUDA {needs}, and the driver runs CUDA {runs}")
            advice = f"update the driver, or for CUDA 12 install {name.replace('_', '-')}-cu12"
            continue
        try:
            trt = import_module(name)
        except (ImportError, OSError) as error:
            reasons.append(str(error))
            continue
        if hasattr(trt.ICudaEngine, "device_memory_size_v2"):
            return trt
        reasons.append(f"{name} {trt.__version__} is older than 10.1")
    raise Unavailable(f"TensorRT cannot be loaded ({'; '.join(reasons)}): {advice}.")


@cache
def logger_for(trt: Any) -> Any:
    """Return the process's one logger: TensorRT keeps using the first that it is given."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        last_error = "no reason given"

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.last_error = message.strip().rstrip(".")
            log.debug("TensorRT: %s", message)

    return Logger()


def _progress_monitor(trt: Any, interrupted: Callable[[], bool]) -> Any:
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
            return not interrupted()

        def phase_finish(self, phase_name: str) -> None:
            self._steps.pop(phase_name, None)

    return Monitor()


def build_plan(
    trt: Any,
    name: str,
    graph: bytes,
    capability: str | None = None,
    stopping: Callable[[], bool] = bool,
) -> bytes:
    """Build a graph's plan. Ctrl-C ends the build at its next step.

    Parameters
    ----------
    trt
        The module from `import_tensorrt`.
    name
        What the graph is, for messages.
    graph
        An ONNX model with fixed shapes.
    capability
        The card's compute capability, such as `7.5`.
    stopping
        Ends the build at its next step by returning True.

    Returns
    -------
    bytes
        The serialised plan.

    Raises
    ------
    Unavailable
        If TensorRT refuses the graph, or was stopped.
    """
    log.info("Building %s in TensorRT; this is done once.", name)
    with interrupts.deferred() as interrupted:
        monitor = _progress_monitor(trt, lambda: interrupted() or stopping())
        return _build(trt, name, graph, capability, monitor)


def _build(trt: Any, name: str, graph: bytes, capability: str | None, monitor: Any) -> bytes:
    logger = logger_for(trt)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        errors = "; ".join(parser.get_error(n).desc() for n in range(parser.num_errors))
        raise Unavailable(f"TensorRT cannot read {name}: {errors}.")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # so that fp32 means fp32
    if hasattr(trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"):  # RTX cannot be captured without it
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    # RTX builds for every card from the 30 series on, unless it is asked for the 20 series.
    if capability == _RTX_20 and hasattr(config, "set_compute_capability"):
        config.num_compute_capabilities = 1
        if not config.set_compute_capability(trt.ComputeCapability.SM75, 0):
            raise Unavailable(f"TensorRT cannot build for this card: {logger.last_error}.")
    config.progress_monitor = monitor
    plan = builder.build_serialized_network(network, config)
    del config  # the monitor must outlive its user
    if plan is None:
        raise Unavailable(f"TensorRT cannot build {name}: {logger.last_error}.")
    return bytes(plan)
