"""From the names on the command line to a training task."""

from fringeline.networks import wpdnet
from fringeline.train import phase_task
from fringeline.train.loop import default_device
from fringeline.train.task import Task


def make_task(network: str, recipe: str) -> Task:
    small = network == "wpdnet" and default_device().type == "cpu"
    broad = phase_task.BROAD_SMALL if small else phase_task.BROAD
    chosen = phase_task.PAPER if recipe == "paper" else broad
    return phase_task.PhaseTask(wpdnet.PRESETS[network], chosen)
