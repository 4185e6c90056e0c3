"""Train a network."""

import json
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from fringeline.cli import options
from fringeline.common.atomic import check_writable
from fringeline.common.errors import needs_extra

if TYPE_CHECKING:
    from fringeline.train.loop import Budget
    from fringeline.train.task import Task

Seed = Annotated[int, Parameter(validator=validators.Number(gte=0))]


def train(
    network: Literal["wpdnet-fast", "wpdnet", "wpdnet-paper", "fen2n-fast", "fen2n", "pix2pix"],
    /,
    *,
    output: options.Output,
    data: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    recipe: Literal["broad", "cells", "paper"] | None = None,
    start: str | None = None,
    steps: options.Count = None,
    minutes: options.Positive = None,
    seed: Seed = 0,
    overwrite: options.Overwrite = False,
    reading: options.FileOptions = None,
) -> None:
    """Train a network. After an interruption, the same command resumes.

    Parameters
    ----------
    network
        The preset to train.
    output
        The model file to write (.onnx). A plot of its curves goes beside it.
    data
        For FEN2N, files or folders of noisy B-scans. Otherwise .npz files of pairs, in radians:
        noisy and clean, and for pix2pix sigma.
    recipe
        broad is the usual one; cells finishes WPD-Net on sharp detail; paper has the published
        data and schedule, and is the default for wpdnet-paper.
    start
        A model of the same preset to go on from.
    steps
        Stop after this many steps, not the recipe's own number.
    minutes
        Stop after this much training time.
    seed
        Seeds the weights and the data.
    """
    with needs_extra("train"):
        from fringeline.train.checkpoint import path_beside
        from fringeline.train.loop import Budget
        from fringeline.train.presets import make_task

    def prepare() -> "Task":
        return make_task(network, recipe, data or [], reading, start, path_beside(output))

    _run(prepare, output, Budget(steps, minutes), seed, overwrite)


def adapt(
    *scans: Path,
    output: options.Output,
    minutes: options.Positive = None,
    steps: options.Count = None,
    start: str = "fen2n-fast",
    seed: Seed = 0,
    overwrite: options.Overwrite = False,
    reading: options.FileOptions = None,
) -> None:
    """Fit FEN2N to your OCT device, from noisy B-scans alone.

    Parameters
    ----------
    scans
        Files or folders of B-scans; a dozen are enough. A quarter is kept back to judge the result.
    output
        The model file to write (.onnx), for --denoise. A before-and-after picture goes beside it.
    minutes
        Training time; 9 unless --steps is given.
    steps
        Stop after this many steps.
    start
        The model to start from.
    seed
        Seeds the data.
    """
    with needs_extra("train"):
        from fringeline.train.adapt import adaptation_task, draw_comparison
        from fringeline.train.loop import Budget

    picture = output.with_suffix(".png")
    check_writable(picture, overwrite)
    task, example = adaptation_task(scans, start, reading)
    print(task.data, file=sys.stderr)

    def illustrate(model: Path) -> None:
        draw_comparison(example, model, model.with_suffix(".png"))

    budget = Budget(steps, minutes or (None if steps else 9))
    if _run(lambda: task, output, budget, seed, overwrite, illustrate, task.conclude)["adapted"]:
        print(f"Look at {picture}, then use the model with --denoise {output}", file=sys.stderr)
    else:
        print(
            f"On scans that it had not seen, the new model was no better than {start}."
            f" So {output} holds the weights of {start}, unchanged.",
            file=sys.stderr,
        )


def _run(
    make_task: Callable[[], "Task"],
    output: Path,
    budget: "Budget",
    seed: int,
    overwrite: bool,
    illustrate: Callable[[Path], None] = lambda model: None,
    conclude: Callable[[], dict[str, Any]] = dict,
) -> dict[str, Any]:
    with needs_extra("train"):
        from fringeline.train.session import train_model

    with options.progress_bar() as bar:
        row = bar.add_task("Training", total=1)

        def report(progress: float, history: Any) -> None:
            label = f"Step {history.step}, best validation error {history.best:.4f}"
            bar.update(row, completed=progress, description=label)

        command = shlex.join(["fringeline", *sys.argv[1:]])
        record = train_model(
            make_task, output, budget, seed, command, overwrite, report, illustrate, conclude
        )
    print(json.dumps(record, indent=2))
    return record
