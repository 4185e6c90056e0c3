"""The PyTorch back end: the network's own module, as the reference."""

import torch
from onnx import numpy_helper

from fringeline import networks
from fringeline.arrays import Float
from fringeline.engine.model import Model


def module_of(model: Model) -> torch.nn.Module:
    """The torch module behind a model file, in evaluation mode."""
    module = networks.build(model.card.family, model.card.config)
    stored = {tensor.name: tensor for tensor in model.graph().graph.initializer}
    module.load_state_dict(
        {name: torch.tensor(numpy_helper.to_array(stored[name])) for name in module.state_dict()}
    )
    return module.eval()


class TorchEngine:
    backend = "torch"
    precision = "fp32"

    def __init__(self, model: Model) -> None:
        self._module = module_of(model)

    def run(self, batch: Float) -> Float:
        with torch.inference_mode():
            output: Float = self._module(torch.from_numpy(batch)).numpy()
        return output

    def close(self) -> None:
        pass
