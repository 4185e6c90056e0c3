"""Choose a back end, and say which and why."""

import logging
from collections.abc import Callable
from importlib import import_module
from typing import Any

from fringeline.engine import nvidia
from fringeline.engine.base import Engine, Unavailable, probe_error
from fringeline.engine.cpu import CpuEngine
from fringeline.engine.model import Model
from fringeline.engine.trt import TensorRtEngine

log = logging.getLogger(__name__)


def _pytorch() -> Any:
    try:
        return import_module("fringeline.engine.pytorch")
    except (ImportError, OSError) as error:
        raise Unavailable(f"PyTorch cannot be loaded ({error}): pip install torch.") from error


def _tensorrt(model: Model, precision: str | None) -> Engine:
    return _verified(TensorRtEngine(model, nvidia.find_gpu(), precision), model)


def _torch_cuda(model: Model, precision: str | None) -> Engine:
    nvidia.find_gpu()  # first, since importing torch takes seconds
    return _verified(_pytorch().TorchCudaEngine(model, precision), model)


def _torch_cpu(model: Model, precision: str | None) -> Engine:
    return _pytorch().TorchEngine(model)


def _verified(engine: Engine, model: Model) -> Engine:
    try:
        error = probe_error(engine, model)
        if error > model.card.tolerance:
            raise Unavailable(
                f"In {engine.precision}, {engine.backend} misses the fp32 reference for"
                f" {model.name} by {error:.3g}; the limit is {model.card.tolerance}."
            )
    except BaseException:
        engine.close()
        raise
    return engine


OPENERS: dict[str, Callable[[Model, str | None], Engine]] = {
    "tensorrt": _tensorrt,
    "torch on CUDA": _torch_cuda,
    "cpu": CpuEngine,
    "torch on the CPU": _torch_cpu,
}


def open_engine(model: Model, backend: str = "auto", precision: str | None = None) -> Engine:
    """A back end asked for by name is that one or an error; `torch` uses CUDA where it has it."""
    if backend == "torch":
        backend = "torch on CUDA" if _pytorch().has_cuda() else "torch on the CPU"
    reasons: dict[str, None] = {}
    for name in ("tensorrt", "torch on CUDA", "cpu") if backend == "auto" else (backend,):
        try:
            engine = OPENERS[name](model, precision)
        except Unavailable as error:
            reasons[str(error)] = None
            continue
        choice = f"{model.name} runs on {engine.backend} ({engine.device}, {engine.precision})."
        log.info(" ".join([choice, *reasons]))
        return engine
    subject = "No back end can" if backend == "auto" else f"The back end {backend} cannot"
    raise Unavailable(" ".join([f"{subject} run here.", *reasons, "See `fringeline doctor`."]))
