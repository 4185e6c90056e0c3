"""The WPD-Net paper's ablation on `wpdnet-fast`: its data and its loss, on one short budget.

An argument sets the steps.
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from common import table
from phase_baselines import paper_measures

from fringeline.networks.wpdnet import PRESETS
from fringeline.simulate import noise, surfaces
from fringeline.simulate.phase_scores import unseen_pairs
from fringeline.train.loop import Budget, fit
from fringeline.train.phase_task import BROAD, PAPER, PhaseTask

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 500
config, recipe = (
    PRESETS["wpdnet-fast"],
    replace(PAPER, schedule=BROAD.schedule, batches=((4, 128),)),
)
pairs = [pair for kind in noise.PAPER.values() for pair in unseen_pairs(surfaces.planar, kind, 10)]


def score(name, config, recipe, paper):
    torch.manual_seed(0)
    task = PhaseTask(config, recipe)
    fit(task, Budget(steps=STEPS))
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
print(f"\n{STEPS} steps each, one seed.")
