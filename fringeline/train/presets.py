"""From the names on the command line to a training task."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fringeline.acquire.options import ReadOptions
from fringeline.errors import FringelineError
from fringeline.networks import fen2n, wpdnet
from fringeline.train import oct_task, phase_task
from fringeline.train.dosimeter_task import DosimeterTask
from fringeline.train.loop import default_device
from fringeline.train.task import Task
from fringeline.train.user_data import load_pairs, load_scans


def make_task(
    network: str, recipe: str, data: Sequence[Path] = (), reading: ReadOptions | None = None
) -> Task:
    if network == "pix2pix":
        if recipe == "paper":
            raise FringelineError("pix2pix has only the recipe broad.")
        return DosimeterTask(load_pairs(data) if data else None)
    # The large presets get what a CPU can afford, unless there is a GPU.
    small = not network.endswith("-fast") and default_device().type == "cpu"
    chosen = "paper" if recipe == "paper" else "small" if small else "broad"
    if network in wpdnet.PRESETS:
        config, plan = wpdnet.PRESETS[network], phase_task.RECIPES[chosen]
        if not data:
            return phase_task.PhaseTask(config, plan)
        pairs = load_pairs(data)
        plan = replace(plan, pairs=pairs.training_patch, data=pairs.description)
        return phase_task.PhaseTask(config, plan, held_out=pairs.validation_patch)
    if recipe == "paper" and not data:
        raise FringelineError("The paper's recipe learns from real scans alone; give --data.")
    module = fen2n.FEN2N(fen2n.PRESETS[network])
    return oct_task.OctTask(module, oct_task.RECIPES[chosen], *load_scans(data, reading))
