"""The training loop: seeded, resumable, and bounded in steps or minutes."""

import copy
import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset

from fringeline.common.errors import FringelineError
from fringeline.engine.base import Unavailable
from fringeline.engine.select import require_torch_cuda
from fringeline.train import checkpoint
from fringeline.train.checkpoint import History
from fringeline.train.muon import Muon
from fringeline.train.task import Batch, Task

log = logging.getLogger(__name__)
_VALIDATIONS = 25
_ECHO_GAP = 21  # other batches that are made between two uses of one


@dataclass(frozen=True)
class Budget:
    """The schedule is stretched over whichever limit comes first."""

    steps: int | None = None
    minutes: float | None = None

    def progress(self, history: History, default_steps: int) -> float:
        if self.minutes is None:
            return history.step / (self.steps or default_steps)
        by_steps = history.step / self.steps if self.steps else 0.0
        return max(by_steps, history.seconds / (60 * self.minutes))


class _Batches(Dataset[Batch]):
    """Each batch has its own seed, so neither workers nor a resume change the data.

    For a CPU it comes prepared, so that this is done once for all the steps that it serves.
    """

    def __init__(self, task: Task, seed: int, on_gpu: bool) -> None:
        # A GPU's workers must not see CUDA. They are many, so they make every batch afresh.
        self._task = copy.deepcopy(task) if on_gpu else task
        self._seed, self._on_gpu = seed, on_gpu
        self._echoes = 1 if on_gpu else task.schedule.echoes
        self._held: dict[int, Batch] = {}

    def __getitem__(self, step: int) -> Batch:
        turn, echo = divmod(step, self._echoes)
        number = turn + echo * _ECHO_GAP
        if number not in self._held:
            batch = self._task.batch(np.random.default_rng([self._seed, number]), number)
            self._held[number] = batch if self._on_gpu else self._task.prepare(batch)
        return self._held[number] if echo else self._held.pop(number)


@cache
def default_device() -> torch.device:
    """Return the GPU if PyTorch can start on it, and else the CPU."""
    try:
        require_torch_cuda()
    except Unavailable as error:
        log.info("Training runs on the CPU. %s", error)
        return torch.device("cpu")
    return torch.device("cuda")


def fit(
    task: Task,
    budget: Budget,
    seed: int = 0,
    checkpoint_path: Path | None = None,
    report: Callable[[float, History], None] = lambda progress, history: None,
) -> History:
    """Train `task.network`, and leave it on the CPU with the weights that validated best."""
    device = default_device()
    on_gpu = device.type == "cuda"
    loader = _Batches(task, seed, on_gpu)
    task.trained.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = _optimisers(task)
    identity = f"{task.network.config}, seed {seed}, {task.schedule.optimiser}. {task.data}"
    history, best = History(identity), dict[str, Tensor]()
    if checkpoint_path and checkpoint_path.exists():
        history, best = checkpoint.restore(checkpoint_path, identity, task.trained, optimisers)
    validation = [task.prepare(_to(batch, device)) for batch in task.validation()]
    workers = min((os.cpu_count() or 1) - 1, 16) if on_gpu else 0
    steps = range(history.step, 2**31)
    batches = iter(DataLoader(loader, None, sampler=steps, num_workers=workers, pin_memory=on_gpu))
    losses: list[Tensor] = []
    progress = budget.progress(history, task.schedule.steps)
    while progress < 1:
        started = time.perf_counter()
        batch = task.prepare(_to(next(batches), device)) if on_gpu else next(batches)
        losses.append(_step(task, batch, optimisers, history.step, progress))
        history.step += 1
        history.seconds += time.perf_counter() - started
        before, progress = progress, budget.progress(history, task.schedule.steps)
        if int(progress * _VALIDATIONS) > int(before * _VALIDATIONS):
            error = _validate(task, validation)
            if not np.isfinite(error):
                raise FringelineError(f"Training diverged at step {history.step}.")
            if error < history.best:
                best = copy.deepcopy(task.network.state_dict())
            history.points.append((history.step, float(torch.stack(losses).mean()), error))
            losses.clear()
            if checkpoint_path:
                checkpoint.save(checkpoint_path, history, task.trained, best, optimisers)
        report(min(progress, 1), history)
    task.network.load_state_dict(best)
    task.network.to("cpu", memory_format=torch.contiguous_format)
    task.network.eval()
    return history


def _to(batch: Batch, device: torch.device) -> Batch:
    return tuple(tensor.to(device, non_blocking=True) for tensor in batch)


def _optimisers(task: Task) -> list[Optimizer]:
    rate = task.schedule.learning_rate
    if task.schedule.optimiser == "adam":
        betas = task.schedule.momentum, 0.999
        optimisers: list[Optimizer] = [torch.optim.Adam(task.trained.parameters(), rate, betas)]
    else:
        kernels: list[Tensor] = []
        others: list[Tensor] = []
        for name, value in task.trained.named_parameters():
            hidden = value.ndim == 4 and min(value.shape[:2]) >= 8 and "head" not in name
            (kernels if hidden else others).append(value)
        adam = torch.optim.Adam(others, rate * 0.3, betas=(0.9, 0.98), foreach=True)
        optimisers = [Muon(kernels, rate), adam]
    return optimisers


def _step(
    task: Task, batch: Batch, optimisers: list[Optimizer], step: int, progress: float
) -> Tensor:
    task.trained.train()
    torch.manual_seed(step)  # so that dropout is the same after a resume
    loss = task.loss(batch, progress)
    task.trained.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(task.trained.parameters(), 1.0, foreach=True)
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] * task.schedule.factor(step, progress)
        optimiser.step()
    return loss.detach()


@torch.no_grad()
def _validate(task: Task, batches: list[Batch]) -> float:
    task.trained.eval()
    return float(torch.stack([task.score(batch) for batch in batches]).mean())
