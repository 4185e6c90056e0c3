"""The WPD-Net paper's ablation on its data, with the same number of steps for each variant.

`wpdnet-paper` learns by its own recipe. `wpdnet-fast` takes the loss on the circle, with Muon.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch
from common import table
from phase_baselines import paper_measures

from fringeline.simulate import noise, surfaces
from fringeline.simulate.phase_scores import unseen_pairs
from fringeline.train.loop import Budget, fit
from fringeline.train.phase_recipes import BROAD
from fringeline.train.presets import make_task

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("steps", type=int, nargs="?", default=500)
parser.add_argument("--network", choices=("wpdnet-fast", "wpdnet-paper"), default="wpdnet-fast")
parser.add_argument("--frames", type=int, default=5, help="test frames for each kind of noise")
args = parser.parse_args()

whole = make_task(args.network, "paper")
config, recipe = whole.network.config, whole.recipe
if args.network == "wpdnet-fast":
    recipe = replace(recipe, schedule=BROAD.schedule, batches=((4, 128),))
pairs = [
    pair
    for kind in noise.PAPER.values()
    for pair in unseen_pairs(surfaces.planar, kind, args.frames)
]


def score(name, config, recipe, paper):
    torch.manual_seed(0)
    task = type(whole)(config, recipe)
    few = task.validation()[:1]  # all of them would take as long as a short run's steps
    task.validation = lambda: few
    fit(task, Budget(steps=args.steps))
    scores = []
    for noisy, truth in pairs:
        scores.append(paper_measures(task.denoise(noisy), truth))
    return name, *np.mean(scores, axis=0).tolist(), paper


variants = (
    ("MSE loss only", config, replace(recipe, final_alpha=0), "0.0298 / 16.3 / 0.816"),
    ("No fusion", replace(config, fusion=False), recipe, "0.0173 / 20.1 / 0.884"),
    ("No attention", replace(config, attention=False), recipe, "0.0149 / 21.8 / 0.913"),
    ("WPD-Net", config, recipe, "0.0076 / 26.2 / 0.982"),
)
header = "Variant", "RMSE (rad)", "MSE", "PSNR", "SSIM", "The paper's MSE / PSNR / SSIM"
table(header, (score(*variant) for variant in variants))
print(f"\n{args.network}, {args.steps} steps each, one seed.")
