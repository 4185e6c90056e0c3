"""The analytical unwrappers' speed and accuracy, beside scikit-image's."""

from functools import partial

import numpy as np
import peers
from common import Targets, median_ms, table
from skimage.restoration import unwrap_phase

from fringeline import Pipeline
from fringeline.common.angles import wrap
from fringeline.simulate import noise, surfaces
from fringeline.unwrap import UNWRAPPERS, unwrap_costantini, unwrap_herraez

rng, targets = np.random.default_rng(0), Targets()
METHODS = {"scikit-image": partial(unwrap_phase, rng=0)} | UNWRAPPERS


def wrong_pixels(unwrapped, truth):
    turns = np.rint((unwrapped - truth) / (2 * np.pi))
    return np.count_nonzero(turns != np.median(turns))


def accuracy():
    for side, sigma in ((64, 0.7), (64, 1.0), (256, 1.0), (512, 0.7)):
        truths = [surfaces.curved(rng, (max(side, 256),) * 2)[:side, :side] for _ in range(10)]
        maps = [noise.gaussian(rng, truth, sigma) for truth in truths]
        wrong = {
            name: sum(map(wrong_pixels, map(unwrap, maps), truths))
            for name, unwrap in METHODS.items()
        }
        times = [median_ms(partial(unwrap, maps[0]), 3) for unwrap in METHODS.values()]
        yield (
            side,
            sigma,
            *(f"{count} in {ms:.3g} ms" for count, ms in zip(wrong.values(), times, strict=True)),
        )
    for name in ("auto", "herraez", "costantini"):
        targets.at_most(
            f"{name}: wrong pixels over scikit-image's", wrong[name] / wrong["scikit-image"], 1.1
        )


table(
    ("Side", "Noise (rad)", *(f"{name}: wrong pixels of 10 maps" for name in METHODS)), accuracy()
)
truth = surfaces.curved(rng, (512, 512))
for name, label, phase, goal in (
    ("herraez", "0.7 rad of noise", noise.gaussian(rng, truth, 0.7), 5),
    ("auto", "no residues", wrap(truth), 20),
):
    ours = median_ms(partial(Pipeline("phase", denoise="none", unwrap=name), phase))
    targets.note(f"{name} through the pipeline, 512x512, {label} (ms)", ours)
    targets.at_least(
        "  times faster than scikit-image", median_ms(partial(unwrap_phase, phase), 7) / ours, goal
    )
for sigma, goal in ((0.7, 5), (1.0, 2)):
    phase = noise.gaussian(rng, truth, sigma)
    ours = median_ms(partial(unwrap_costantini, phase), 9)
    targets.note(f"Costantini at 512x512, {sigma} rad (ms)", ours)
    targets.at_least("  times faster than whirlwind", median_ms(peers.flow(phase), 5) / ours, goal)
for sigma in (0.7, 1.3):
    per_pixel = []
    for side in (512, 4096):
        phase = noise.gaussian(rng, surfaces.curved(rng, (side, side)), sigma)
        per_pixel.append(median_ms(partial(unwrap_herraez, phase), 3) / phase.size)
    targets.note(f"Herraez at 4096x4096, {sigma} rad (ms)", per_pixel[1] * 4096**2)
    targets.at_most("  time per pixel over that at 512x512", per_pixel[1] / per_pixel[0], 2)
targets.finish()
