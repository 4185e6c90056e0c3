"""Choose a back end, and say which and why.

A GPU library that does not suit the driver may crash its process. So where there is a driver,
a back end first runs in a process of its own, and is loaded here only if that went well.
"""

import logging
from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from importlib import import_module
from typing import Any

from fringeline.engine import isolated, nvidia
from fringeline.engine.base import Engine, Unavailable, probe_error, starting
from fringeline.engine.cpu import CpuEngine
from fringeline.engine.dense import DenseEngine
from fringeline.engine.model import Model, load_model

log = logging.getLogger(__name__)
TENSORRT, TORCH_CUDA, CPU, TORCH_CPU = "tensorrt", "torch on CUDA", "cpu", "torch on the CPU"
_TRIAL_MODEL = "wpdnet-fast"  # small, and so quick to build


def _pytorch(part: str = "") -> Any:
    with starting("PyTorch"):
        try:
            return import_module(f"fringeline.engine.pytorch{part}")
        except (ImportError, OSError) as error:
            raise Unavailable(f"PyTorch cannot be loaded ({error}): pip install torch.") from error


def _construct(backend: str, model: Model, precision: str | None, gpu: nvidia.Gpu | None) -> Engine:
    if gpu is None:
        return _pytorch().TorchEngine(model)
    if backend == TENSORRT:
        from fringeline.engine.trt import TensorRt

        return DenseEngine(model, TensorRt(gpu), precision or "fp16")
    return DenseEngine(model, _pytorch(".devices").TorchCuda(), precision or "fp16")


def _run_once(backend: str, precision: str | None, *gpu: Any) -> None:
    model = load_model(_TRIAL_MODEL)
    engine = _construct(backend, model, precision, nvidia.Gpu(*gpu) if gpu else None)
    engine.run(model.probe()[0])
    engine.close()


def try_out(backend: str, precision: str | None = None, gpu: nvidia.Gpu | None = None) -> None:
    """Run a small model on a back end, in a process of its own.

    Parameters
    ----------
    backend
        `TENSORRT`, `TORCH_CUDA` or `TORCH_CPU`.
    precision
        `fp16`, `fp32`, or None for the back end's default.
    gpu
        The card, for the first two.

    Raises
    ------
    Unavailable
        If the back end fails, crashes or hangs.
    """
    subject = "TensorRT" if backend == TENSORRT else "PyTorch"
    isolated.call(subject, _run_once, backend, precision, *(astuple(gpu) if gpu else ()))


def _on_gpu(backend: str, model: Model, precision: str | None) -> Engine:
    gpu = nvidia.find_gpu()  # first, since importing a GPU library takes seconds
    log.info("Found %s; trying %s.", gpu.name, backend)
    try_out(backend, precision, gpu)
    with starting(backend):
        return _verified(_construct(backend, model, precision, gpu), model)


def _torch_cpu(model: Model, precision: str | None) -> Engine:
    if nvidia.has_driver():  # a CUDA build of PyTorch loads GPU libraries whatever it is used for
        try_out(TORCH_CPU)
    return _construct(TORCH_CPU, model, None, None)


def _verified(engine: Engine, model: Model) -> Engine:
    try:
        error = probe_error(engine, model)
        if error > model.card.tolerance:
            raise Unavailable(
                f"In {engine.precision}, {engine.backend} misses the fp32 reference for"
                f" {model.name} by {error:.3g}; the limit is {model.card.tolerance}."
            )
        if isinstance(engine, DenseEngine):
            _prove(engine)
    except BaseException:
        engine.close()
        raise
    return engine


def _prove(engine: DenseEngine) -> None:
    from fringeline.engine.proof import LIMITS, dense_errors

    engine.proof = dense_errors(engine)
    for unit, error in engine.proof.items():
        if error > LIMITS[unit]:
            raise Unavailable(
                f"In {engine.precision}, {engine.backend} misses the CPU path for"
                f" {engine.model.name} by {error:.3g} {unit}; the limit is {LIMITS[unit]}."
            )


def graphs_on_cpu(model: Model, precision: str | None = None) -> Engine:
    """Return a GPU's engine with PyTorch on the CPU as its device, to check or rehearse it."""
    device = _pytorch(".devices").TorchCpu()
    return _verified(DenseEngine(model, device, precision or "fp32"), model)


OPENERS: dict[str, Callable[[Model, str | None], Engine]] = {
    TENSORRT: partial(_on_gpu, TENSORRT),
    TORCH_CUDA: partial(_on_gpu, TORCH_CUDA),
    CPU: CpuEngine,
    TORCH_CPU: _torch_cpu,
}


def _start_torch_cuda() -> None:
    _pytorch(".devices").require_cuda()


def require_torch_cuda() -> None:
    """Raise `Unavailable` unless PyTorch can use a GPU. It is asked in a process of its own."""
    nvidia.find_gpu()
    isolated.call("PyTorch", _start_torch_cuda)


def open_engine(model: Model, backend: str = "auto", precision: str | None = None) -> Engine:
    """Load a model on a back end, and log which one and why.

    Parameters
    ----------
    model
        The network.
    backend
        `auto` takes the first that works. A name is that back end or an error; `torch` uses CUDA
        where it has it.
    precision
        `fp16`, `bf16` or `fp32`. By default it is the fastest that keeps the model's tolerance.

    Returns
    -------
    Engine
        To be closed by the caller.

    Raises
    ------
    Unavailable
        With the reason why each back end that was tried cannot run.
    """
    reasons: dict[str, None] = {}
    if backend == "torch":
        try:
            require_torch_cuda()
            backend = TORCH_CUDA
        except Unavailable as error:
            backend, reasons = TORCH_CPU, {str(error): None}
    for name in (TENSORRT, TORCH_CUDA, CPU) if backend == "auto" else (backend,):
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
