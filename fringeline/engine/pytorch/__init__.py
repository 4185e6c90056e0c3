"""PyTorch's back ends. Here is the reference, which runs the network's own module."""

from typing import Any

import torch
from onnx import numpy_helper

from fringeline import networks
from fringeline.common.arrays import Float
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
