"""Choose a back end."""

from fringeline.engine.base import Engine, Unavailable
from fringeline.engine.cpu import CpuEngine
from fringeline.engine.model import Model


def open_engine(model: Model, backend: str = "auto", precision: str | None = None) -> Engine:
    if backend == "torch":
        try:
            from fringeline.engine.pytorch import TorchEngine
        except ImportError as error:
            raise Unavailable("PyTorch is not installed (pip install torch).") from error
        return TorchEngine(model)
    return CpuEngine(model, precision)
