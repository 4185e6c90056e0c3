"""A training run on disk, in safetensors: nothing is pickled."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fringeline.atomic import replacing
from fringeline.errors import FringelineError

FORMAT = 1


@dataclass
class History:
    """How far a run has come. Each point is (step, training loss, validation error)."""

    identity: str
    step: int = 0
    seconds: float = 0.0
    points: list[tuple[int, float, float]] = field(default_factory=list)

    @property
    def best(self) -> float:
        return min((point[2] for point in self.points), default=float("inf"))


def save(
    path: Path,
    history: History,
    module: nn.Module,
    best: dict[str, Tensor],
    optimisers: list[Optimizer],
) -> None:
    tensors = {f"now/{name}": value for name, value in module.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for n, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{n}/{index}/{name}": value for name, value in state.items()}
    with replacing(path) as partial:
        safetensors.torch.save_file(
            {name: value.cpu().contiguous() for name, value in tensors.items()},
            partial,
            {"format": str(FORMAT), "history": json.dumps(asdict(history))},
        )


def restore(
    path: Path, identity: str, module: nn.Module, optimisers: list[Optimizer]
) -> tuple[History, dict[str, Tensor]]:
    """Load the weights and the optimisers' state; return the history and the best weights."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            history = History(**json.loads(file.metadata()["history"]))
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise FringelineError(f"{path} is not a training checkpoint ({error}).") from error
    if history.identity != identity:
        raise FringelineError(
            f"{path} belongs to another run ({history.identity}). Delete it, or choose another -o."
        )
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in safetensors.torch.load_file(path).items():
        group, name = key.split("/", 1)
        groups[group][name] = value
    module.load_state_dict(groups["now"])
    for n, optimiser in enumerate(optimisers):
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in groups[f"optimiser{n}"].items():
            index, name = key.split("/")
            state[int(index)][name] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return history, groups["best"]
