"""The PyTorch back ends: the network's own module, as the reference or tuned for CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onnx import numpy_helper

from fringeline import networks
from fringeline.common.arrays import Float
from fringeline.engine.base import PerShape, TensorShape, Unavailable
from fringeline.engine.model import Model
from fringeline.engine.tiles import run_tiled


def module_of(model: Model) -> torch.nn.Module:
    """Return the torch module behind a model file, in evaluation mode."""
    module = networks.build(model.card.family, model.card.config)
    stored = {tensor.name: tensor for tensor in model.graph().graph.initializer}
    module.load_state_dict(
        {name: torch.tensor(numpy_helper.to_array(stored[name])) for name in module.state_dict()}
    )
    return module.eval()


class ModuleRunner:
    """A callable that runs a module in training as the pipeline would run its export."""

    def __init__(self, module: Any) -> None:
        self._module, self.multiple = module, module.multiple
        self.form: str | None = getattr(module.config, "form", None)

    @torch.no_grad()
    def __call__(self, planes: Float) -> Float:
        def run(batch: Float) -> Float:
            return self._module(torch.from_numpy(batch)).numpy()

        return run_tiled(run, planes, self.multiple)


class TorchEngine:
    backend = "torch"
    device = "the CPU"
    precision = "fp32"

    def __init__(self, model: Model) -> None:
        self._module = module_of(model)

    def run(self, batch: Float) -> Float:
        with torch.inference_mode():
            output: Float = self._module(torch.from_numpy(batch)).numpy()
        return output

    def close(self) -> None:
        pass


def require_cuda() -> None:
    """Raise `Unavailable` unless this build of PyTorch can use the GPU."""
    if not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use CUDA.")


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Unavailable(f"PyTorch failed on the GPU: {str(error).splitlines()[0]}") from error


class _Captured:
    """Pinned buffers for one shape, and the CUDA graph from one to the other."""

    def __init__(
        self, module: torch.nn.Module, shape: TensorShape, outputs: int, dtype: torch.dtype
    ) -> None:
        self._host_in = torch.zeros(shape).pin_memory()
        self._host_out = torch.zeros(1, outputs, *shape[2:]).pin_memory()
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

        def everything() -> None:
            uploaded = self._host_in.cuda(non_blocking=True)
            output = module(uploaded.to(dtype, memory_format=torch.channels_last))
            self._host_out.copy_(output.float().contiguous(), non_blocking=True)

        torch.cuda.synchronize()  # the weights went up on another stream
        with torch.no_grad(), torch.backends.cudnn.flags(True, benchmark=True, allow_tf32=False):
            with torch.cuda.stream(self._stream):
                for _ in range(3):  # cuDNN tries out its kernels here, which a capture forbids
                    everything()
            self._stream.synchronize()
            with torch.cuda.graph(self._graph, stream=self._stream):
                everything()

    def run(self, batch: Float) -> Float:
        self._host_in.numpy()[...] = batch
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        return self._host_out.numpy()


class TorchCudaEngine:
    backend = "torch"

    def __init__(self, model: Model, precision: str | None = None) -> None:
        require_cuda()
        self.precision = precision or "fp16"
        dtype = torch.float16 if self.precision == "fp16" else torch.float32
        with _explaining():
            self.device = f"{torch.cuda.get_device_name()} with PyTorch {torch.__version__}"
            self._module = module_of(model).cuda()
            self._module.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._captured = PerShape(
            lambda shape: _Captured(self._module, shape, model.card.outputs, dtype)
        )

    def run(self, batch: Float) -> Float:
        with _explaining():
            return self._captured[batch.shape].run(batch)

    def close(self) -> None:
        self._captured.shrink()
        self._module = torch.nn.Identity()
        torch.cuda.empty_cache()
