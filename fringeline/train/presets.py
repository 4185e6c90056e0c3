"""From the names on the command line to a training task."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.engine.model import Model, load_model
from fringeline.engine.pytorch import module_of
from fringeline.networks import fen2n, wpdnet, wpdnet_paper
from fringeline.train import oct_task, paper_task, phase_task
from fringeline.train.dosimeter_task import DosimeterTask
from fringeline.train.loop import default_device
from fringeline.train.task import Task
from fringeline.train.user_data import load_pairs, load_scans


def make_task(
    network: str,
    recipe: str | None = None,
    data: Sequence[Path] = (),
    reading: ReadOptions | None = None,
) -> Task:
    recipe = recipe or ("paper" if network in wpdnet_paper.PRESETS else "broad")
    recipes = {"pix2pix": ["broad"], "fen2n": ["broad", "paper"]}.get(network.removesuffix("-fast"))
    if recipes and recipe not in recipes:
        raise FringelineError(f"{network} has no recipe {recipe}, only {' and '.join(recipes)}.")
    if network == "pix2pix":
        return DosimeterTask(load_pairs(data) if data else None)
    # The large presets get what a CPU can afford, unless there is a GPU.
    small = not network.endswith("-fast") and default_device().type == "cpu"
    if network in wpdnet.PRESETS:
        plan = (phase_task.SMALL_RECIPES if small else phase_task.RECIPES)[recipe]
        return _phase_task(phase_task.PhaseTask, wpdnet.PRESETS[network], plan, data)
    if network in wpdnet_paper.PRESETS:
        plan = (paper_task.SMALL_RECIPES if small else paper_task.RECIPES)[recipe]
        return _phase_task(paper_task.PaperTask, wpdnet_paper.PRESETS[network], plan, data)
    if recipe == "paper" and not data:
        raise FringelineError("The paper's recipe learns from real scans alone; give --data.")
    module = fen2n.FEN2N(fen2n.PRESETS[network])
    chosen = (oct_task.SMALL_RECIPES if small else oct_task.RECIPES)[recipe]
    return oct_task.OctTask(module, chosen, *load_scans(data, reading))


def _phase_task(
    kind: type[phase_task.PhaseTask],
    config: wpdnet.WPDNetConfig,
    plan: phase_task.PhaseRecipe,
    data: Sequence[Path],
) -> Task:
    if not data:
        return kind(config, plan)
    pairs = load_pairs(data)
    plan = replace(plan, pairs=pairs.training_patch, data=pairs.description)
    return kind(config, plan, held_out=pairs.validation_patch)


def start_from(task: Task, start: str) -> Task:
    """Give the task a trained model's weights, and its record that model's story."""
    model = load_model(start)
    if model.card.family != task.family:
        raise FringelineError(f"{start} is a {model.card.family} model, not a {task.family} one.")
    trained = module_of(model)
    if isinstance(task, phase_task.PhaseTask) and task.network.config.batch_norm:
        # A model file has its batch normalisation folded in.
        task.build(replace(task.network.config, batch_norm=False))
    try:
        task.network.load_state_dict(trained.state_dict())
    except RuntimeError as error:
        raise FringelineError(f"{start} is another preset than the one to train.") from error
    task.data += origin(model)
    return task


def origin(model: Model) -> str:
    """For the record of a run that starts from this model."""
    before = model.card.record
    return (
        f" Started from `{before.get('command')}` ({before.get('steps')} steps,"
        f" {before.get('training_minutes')} minutes). {before.get('data')}"
    )
