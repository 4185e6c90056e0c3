"""A training run on disk, in safetensors: nothing is pickled."""

import json
import logging
import re
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fringeline.common.atomic import replacing
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)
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


def path_beside(model: Path) -> Path:
    return model.with_suffix(".checkpoint")


def format_1_run(path: Path | None) -> str | None:
    """Return which run a checkpoint is of, if it holds a WPD-Net or a FEN2N of model format 1."""
    return _format_1(_history(path).identity) if path and path.exists() else None


def _format_1(identity: str) -> str | None:
    """Return such a run's network, seed, optimiser and data. Its simulator is today's."""
    found = re.match(r"(WPDNet|FEN2N)Config\(.*?\. (\d+ [\w -]+ \(sha256 \w+\))?", identity)
    return found[0] if found else None


def save(
    path: Path,
    history: History,
    module: nn.Module,
    best: dict[str, Tensor],
    optimisers: list[Optimizer],
) -> None:
    """Write a checkpoint over this run's last one, but not over anything else."""
    if path.exists() and not _belongs_to(path, history.identity):
        log.warning("%s is not this run's and is left alone, so this run cannot resume.", path)
        return
    tensors = {f"now/{name}": value for name, value in module.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for n, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{n}/{index}/{name}": value for name, value in state.items()}
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    metadata = {"format": str(FORMAT), "history": json.dumps(asdict(history))}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, metadata))


def discard(path: Path, identity: str) -> None:
    """Delete the checkpoint at `path`, if it is this run's."""
    if _belongs_to(path, identity):
        path.unlink(missing_ok=True)


def _history(path: Path) -> History:
    """Read the history from the header. safetensors cannot open names that are not UTF-8."""
    data = path.read_bytes()
    try:
        safetensors.torch.load(data)  # checks the whole layout
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return History(**json.loads(header["__metadata__"]["history"]))
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise FringelineError(f"{path} is not a training checkpoint ({error}).") from error


def _belongs_to(path: Path, identity: str) -> bool:
    try:
        return _history(path).identity == identity
    except (FringelineError, OSError):
        return False


def restore(
    path: Path, identity: str, module: nn.Module, optimisers: list[Optimizer]
) -> tuple[History, dict[str, Tensor]]:
    """Load the weights and the optimisers' state; return the history and the best weights."""
    history = _history(path)
    if (_format_1(history.identity) or history.identity) != (_format_1(identity) or identity):
        raise FringelineError(
            f"{path} belongs to another run ({history.identity}). Delete it, or choose another -o."
        )
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in safetensors.torch.load(path.read_bytes()).items():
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
