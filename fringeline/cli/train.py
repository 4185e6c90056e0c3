"""Train a network."""

import json
import shlex
import sys
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from fringeline.cli import options

Minutes = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]


def train(
    network: Literal["wpdnet-fast", "wpdnet"],
    /,
    *,
    output: options.Output,
    recipe: Literal["broad", "paper"] = "broad",
    steps: options.Count = None,
    minutes: Minutes = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a network. After an interruption, the same command resumes.

    Parameters
    ----------
    network
        The preset to train.
    output
        The model file to write (.onnx). A plot of its curves goes beside it.
    recipe
        broad made the shipped weights; paper is the published data and schedule.
    steps
        Stop after this many steps, not the recipe's own number.
    minutes
        Stop after this much training time.
    seed
        Seeds the weights and the data.
    """
    with options.needs_extra("train"):
        from fringeline.train.loop import Budget
        from fringeline.train.presets import make_task
        from fringeline.train.session import train_model

    with options.progress_bar() as bar:
        row = bar.add_task("Training", total=1)
        record = train_model(
            lambda: make_task(network, recipe),
            output,
            Budget(steps, minutes),
            seed,
            shlex.join(["fringeline", *sys.argv[1:]]),
            overwrite,
            lambda progress, history: bar.update(
                row, completed=progress, description=f"Step {history.step}, best {history.best:.4f}"
            ),
        )
    print(json.dumps(record, indent=2))
