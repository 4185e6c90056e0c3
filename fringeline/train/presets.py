"""From the names on the command line to a training task."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fringeline import networks
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.engine.model import Model, load_model
from fringeline.engine.pytorch import module_of
from fringeline.networks import fen2n, wpdnet, wpdnet_blind, wpdnet_paper
from fringeline.simulate.told_noise import as_phase
from fringeline.train import checkpoint, oct_task, paper_task, phase_recipes
from fringeline.train.dosimeter_task import DosimeterTask, ImageTask
from fringeline.train.loop import default_device
from fringeline.train.phase_task import BlindTask, PhaseTask
from fringeline.train.task import Task
from fringeline.train.told_task import ToldTask
from fringeline.train.user_data import load_pairs, load_scans


def make_task(
    network: str,
    recipe: str | None = None,
    data: Sequence[Path] = (),
    reading: ReadOptions | None = None,
    start: str | None = None,
    resumed: Path | None = None,
) -> Task:
    """Return the task for a preset, with the weights of the model `start` if one is named.

    A WPD-Net keeps the form that it has in that model, or in the checkpoint `resumed`.
    """
    recipe = recipe or ("paper" if network in wpdnet_paper.PRESETS else "broad")
    if recipe == "cells" and not network.startswith("wpdnet"):
        raise FringelineError(f"{network} has no recipe cells, only broad and paper.")
    model = load_model(start) if start else None
    # The large presets get what a CPU can afford, unless there is a GPU.
    small = not network.endswith("-fast") and default_device().type == "cpu"
    task: Task
    if network == "pix2pix":
        task = (ImageTask if recipe == "paper" else DosimeterTask)(
            load_pairs(data) if data else None
        )
    elif network in wpdnet_paper.PRESETS:
        plan = (paper_task.SMALL_RECIPES if small else paper_task.RECIPES)[recipe]
        task = _phase_task(paper_task.PaperTask, wpdnet_paper.PRESETS[network], plan, data)
    elif network in wpdnet.PRESETS:
        plan = (phase_recipes.LARGE_RECIPES if network == "wpdnet" else phase_recipes.RECIPES)[
            recipe
        ]
        blind, run = wpdnet_blind.PRESETS[network], checkpoint.format_1_run(resumed)
        run = run if run and run.startswith("WPDNet") else None
        if run:  # it has all the weights, whichever model it started from
            blind, model = replace(blind, batch_norm="batch_norm=True" in run), None
        if run or (model and "form" not in model.card.config):
            plan = replace(plan, batches=((6, 48),), test_frames=2) if small else plan
            task = _phase_task(BlindTask, blind, plan, data)
        else:
            task = _phase_task(ToldTask, wpdnet.PRESETS[network], plan, data)
    else:
        if recipe == "paper" and not data:
            raise FringelineError("The paper's recipe learns from real scans alone; give --data.")
        chosen = (oct_task.SMALL_RECIPES if small else oct_task.RECIPES)[recipe]
        config = fen2n.PRESETS[network]
        if recipe == "paper" and not checkpoint.format_1_run(resumed):
            config = fen2n.PaperFEN2NConfig(**asdict(config))
        kind = oct_task.PaperOctTask if recipe == "paper" else oct_task.OctTask
        task = kind(fen2n.FEN2N(config), chosen, *load_scans(data, reading))
    if model:
        start_from(task, model)
    return task


def _phase_task(
    kind: type[PhaseTask], config: Any, plan: phase_recipes.PhaseRecipe, data: Sequence[Path]
) -> Task:
    if not data:
        return kind(config, plan)
    pairs = load_pairs(data)
    plan = replace(
        plan, samples=lambda *at: as_phase(*pairs.training_patch(*at)), data=pairs.description
    )
    return kind(config, plan, held_out=lambda *at: as_phase(*pairs.validation_patch(*at)))


def start_from(task: Task, model: Model) -> None:
    """Give the task a trained model's weights, and its record that model's story."""
    if model.card.family != task.family:
        raise FringelineError(
            f"{model.name} is a {model.card.family} model, not a {task.family} one."
        )
    if getattr(task.network.config, "batch_norm", False):
        networks.fold_batch_norm(task.network.eval())  # as a model file has it
    try:
        task.network.load_state_dict(module_of(model).state_dict())
    except RuntimeError as error:
        raise FringelineError(f"{model.name} is another preset than the one to train.") from error
    task.data += origin(model)


def origin(model: Model) -> str:
    """For the record of a run that starts from this model."""
    before = model.card.record
    return (
        f" Started from `{before.get('command')}` ({before.get('steps')} steps,"
        f" {before.get('training_minutes')} minutes). {before.get('data')}"
    )
