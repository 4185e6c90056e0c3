"""One training run from start to finish: fit, score, export, plot."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

from fringeline.common.atomic import check_writable, saving
from fringeline.common.hardware import describe_cpu
from fringeline.train.checkpoint import History, discard, path_beside
from fringeline.train.export import export
from fringeline.train.loop import Budget, default_device, fit
from fringeline.train.task import Task


def train_model(
    make_task: Callable[[], Task],
    output: Path,
    budget: Budget,
    seed: int,
    command: str,
    overwrite: bool = False,
    report: Callable[[float, History], None] = lambda progress, history: None,
    illustrate: Callable[[Path], None] = lambda model: None,
    conclude: Callable[[], dict[str, Any]] = dict,
) -> dict[str, Any]:
    """Write `output` and a plot of its curves, and return the model's record.

    A checkpoint lies beside the output while the run lasts; the same call resumes from it.
    `illustrate` is given the model's temporary path, and may write pictures with the same stem.
    `conclude` may choose other weights after the training, and returns what to record of that.
    """
    curves, checkpoint = output.with_suffix(".curves.png"), path_beside(output)
    for path in (output, curves):
        check_writable(path, overwrite)
    torch.manual_seed(seed)
    task = make_task()
    history = fit(task, budget, seed, checkpoint, report)
    on_gpu = default_device().type == "cuda"
    threads = f"{describe_cpu()}, {torch.get_num_threads()} used"
    record = {
        "command": command,
        "seed": seed,
        "data": task.data,
        "steps": history.step,
        "training_minutes": round(history.seconds / 60, 1),
        "hardware": torch.cuda.get_device_name() if on_gpu else threads,
        "parameters": sum(value.numel() for value in task.network.parameters()),
        "validation_error": round(history.best, 5),
        **conclude(),
        "scores": task.scores(),
    }
    with saving(output, overwrite) as draft:
        export(task, draft, record)
        _plot(history, draft.with_name(curves.name))
        illustrate(draft)
    discard(checkpoint, history.identity)
    return record


def _plot(history: History, path: Path) -> None:
    steps, *curves = zip(*history.points, strict=True)
    figure = Figure((9, 3.5), layout="constrained")
    names = "training loss", "validation error"
    for axes, values, name in zip(figure.subplots(1, 2), curves, names, strict=True):
        axes.plot(steps, values, ".-")
        axes.set(xlabel="step", ylabel=name)
    figure.savefig(path)
