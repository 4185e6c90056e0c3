"""Fit a trained FEN2N to one device."""

import copy
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fringeline.acquire.options import ReadOptions
from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.engine.model import load_model
from fringeline.engine.pytorch import ModuleRunner, module_of
from fringeline.networks.fen2n import FEN2N
from fringeline.pipeline.core import Pipeline
from fringeline.train.oct_task import ADAPT, OctTask
from fringeline.train.presets import origin
from fringeline.train.user_data import load_scans

_HELD_OUT = 4  # one scan in so many, or that share of each where there are fewer
_MOST_SCORED = 8  # scans
_PERIOD = 8  # times the speckle's reach, between two A-scans that are hidden at once
_SURE = 2  # standard errors, by which the new weights must be better


class Adaptation(OctTask):
    """Learns from some of a user's scans, and is judged on the others."""

    def __init__(self, network: FEN2N, scans: list[Float], source: str) -> None:
        if len(scans) >= _HELD_OUT:
            seen = [scan for index, scan in enumerate(scans) if index % _HELD_OUT]
            unseen = scans[::_HELD_OUT][:: len(scans) // (_HELD_OUT * _MOST_SCORED) + 1]
            super().__init__(network, ADAPT, seen, source)
            self._unseen = self.encode(unseen)
        else:
            super().__init__(network, ADAPT, scans, source)
            parts = [np.array_split(scan, [scan.shape[1] // _HELD_OUT], 1) for scan in self._scans]
            self._unseen, self._scans = map(list, zip(*parts, strict=True))
        self._start = copy.deepcopy(network)
        self._before = self._errors(self._start)

    def conclude(self) -> dict[str, Any]:
        """Go back to the starting weights unless the new ones are surely better, and say so."""
        before, after = self._before, self._errors(self.network)
        gains = before - after
        better = gains.mean() > _SURE * gains.std() / np.sqrt(gains.size)
        if not better:
            self.network.load_state_dict(self._start.state_dict())
        errors = {"before": round(float(before.mean()), 5), "after": round(float(after.mean()), 5)}
        return {"held_out_error": errors, "adapted": bool(better)}

    def _errors(self, network: FEN2N) -> Float:
        """Return the mean squared error in each A-scan that the network had to guess.

        It is shown neighbours in their place, and in that of all whose speckle they share. The
        speckle's own variance is then the same part of any network's error.
        """
        run, reach, errors = ModuleRunner(network.eval()), self.spacing[1], []
        for scan, first in product(self._unseen, range(0, _PERIOD * reach, 2 * reach)):
            rows, columns = scan.shape
            shown = np.pad(
                scan, [(0, -side % network.multiple) for side in scan.shape], "symmetric"
            )
            hidden = np.arange(first + 2 * reach, columns - 2 * reach, _PERIOD * reach)
            for offset in range(1 - reach, reach):
                way = 1 if offset >= 0 else -1
                shown[:rows, hidden + offset] = scan[:, hidden + way * (2 * reach - 1) - offset]
            errors.append(np.square(run(shown[None])[0][:rows, hidden] - scan[:, hidden]).mean(0))
        if not (found := np.concatenate(errors)).size:
            raise FringelineError("The B-scans are too narrow to judge a model on.")
        return found


def adaptation_task(
    paths: Sequence[Path], start: str, reading: ReadOptions | None
) -> tuple[Adaptation, Float]:
    """The task, and one of the scans to show it on."""
    if not paths:
        raise FringelineError("Name at least one file or folder of B-scans.")
    model = load_model(start)
    network = module_of(model)
    if not isinstance(network, FEN2N):
        raise FringelineError(f"{start} is a {model.card.family} model; adapt starts from FEN2N.")
    scans, source = load_scans(paths, reading)
    task = Adaptation(network, scans, source)
    task.data += origin(model)
    return task, scans[0]


def draw_comparison(before: Float, model: Path, path: Path) -> None:
    """Draw a scan beside what a pipeline with this model makes of it."""
    with Pipeline("oct", denoise=model) as pipeline:
        (result,) = pipeline.map([before])
    after = result["denoised"]
    low, high = np.percentile(before, (0.5, 99.9))
    figure = Figure((14, 7), layout="constrained")
    for axes, scan, title in zip(
        figure.subplots(1, 2), (before, after), ("Before", "After"), strict=True
    ):
        axes.imshow(scan, cmap="gray", vmin=low, vmax=high, aspect="auto", interpolation="nearest")
        axes.set(title=title, xlabel="A-scan", ylabel="depth (px)")
    figure.savefig(path)
