"""What the training loop needs to know about a network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import torch
from numpy.random import Generator
from torch import Tensor, nn

from fringeline.common.errors import FringelineError
from fringeline.engine.cpu import has_bf16

Batch = tuple[Tensor, ...]
_Output = TypeVar("_Output")


def finite(output: _Output | None) -> _Output:
    """Return what a family's `apply` gave, unless the network has diverged."""
    if output is None:
        raise FringelineError("The trained network's output is not finite.")
    return output


def quickly(network: nn.Module, planes: Tensor) -> torch.autocast:
    """Return a context in which a CPU that has bf16 uses it, in training steps only."""
    quick = network.training and planes.is_cpu and has_bf16()
    return torch.autocast("cpu", torch.bfloat16, enabled=quick)


@dataclass(frozen=True)
class Schedule:
    """`muon` warms up and then falls to zero; `adam` is the papers' and halves in `stages`."""

    optimiser: Literal["muon", "adam"]
    learning_rate: float
    steps: int
    stages: int = 1
    momentum: float = 0.9  # Adam's first beta
    echoes: int = 1  # steps that each batch serves, where making one costs more than a step

    def factor(self, step: int, progress: float) -> float:
        if self.optimiser == "adam":
            return 0.5 ** int(progress * self.stages)
        return min((step + 1) / 30, 1.0, (1 - progress) / 0.8)


class Task(ABC):
    """The loop calls `batch` (perhaps in a worker process), `prepare`, then `loss` or `score`."""

    family: str
    schedule: Schedule
    tolerance: float  # RMS by which a back end may differ from float32, in the output's unit
    data: str  # a sentence for the model's record: what it learns from
    network: Any  # the module that is exported. It has a dataclass `config`, and `multiple`.
    trained: nn.Module  # everything with weights to learn: the network, and any critic

    def prepare(self, batch: Batch) -> Batch:
        """Do the dense work on a batch that no weight enters, on the device that trains."""
        return batch

    @abstractmethod
    def batch(self, rng: Generator, step: int) -> Batch: ...

    @abstractmethod
    def loss(self, batch: Batch, progress: float) -> Tensor: ...

    @abstractmethod
    def validation(self) -> list[Batch]:
        """Fixed batches that `batch` never gives."""

    @abstractmethod
    def score(self, batch: Batch) -> Tensor:
        """The validation error of one batch; lower is better."""

    @abstractmethod
    def probe(self) -> Tensor:
        """One small, demanding input, by which back ends are checked."""

    @abstractmethod
    def scores(self) -> dict[str, float]:
        """The finished network on test data that neither training nor validation used."""
