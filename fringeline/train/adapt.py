"""Fit a trained FEN2N to one device."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fringeline.acquire.options import ReadOptions
from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.engine.model import load_model
from fringeline.engine.pytorch import module_of
from fringeline.networks.fen2n import FEN2N
from fringeline.pipeline.core import Pipeline
from fringeline.train.oct_task import ADAPT, OctTask
from fringeline.train.presets import origin
from fringeline.train.user_data import load_scans


def adaptation_task(
    paths: Sequence[Path], start: str, reading: ReadOptions | None
) -> tuple[OctTask, Float]:
    """The task, and one of the scans to show it on."""
    if not paths:
        raise FringelineError("Name at least one file or folder of B-scans.")
    model = load_model(start)
    network = module_of(model)
    if not isinstance(network, FEN2N):
        raise FringelineError(f"{start} is a {model.card.family} model; adapt starts from FEN2N.")
    scans, source = load_scans(paths, reading)
    task = OctTask(network, ADAPT, scans, source)
    task.data += origin(model)
    return task, scans[len(scans) // 2]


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
