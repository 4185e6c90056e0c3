"""The FEN2N paper's comparison, against simulated truth.

Every network learns from the same noisy scans alone, for the same number of steps (an argument).
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from common import table
from scipy import ndimage
from skimage.metrics import structural_similarity

from fringeline.networks.fen2n import FEN2N, PRESETS
from fringeline.simulate import tissue
from fringeline.simulate.bscans import bscan
from fringeline.simulate.oct_scores import DEVICES, edge_retention, psnr, unseen_scans
from fringeline.train.loop import Budget, fit
from fringeline.train.oct_task import BROAD, OctTask

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 600
device, rng = DEVICES["retina, fine grain"], np.random.default_rng(0)
scans = [bscan(rng, tissue.retina(rng, (450, 900)), device)[0] for _ in range(12)]
tests = list(unseen_scans(device, 4))
full = PRESETS["fen2n-fast"]


def trained(config, plain=False):
    torch.manual_seed(0)
    recipe = replace(BROAD, batches=(), real_patches=6, real_weight=1.0, plain=plain)
    task = OctTask(FEN2N(config), recipe, scans, "Simulated scans")
    fit(task, Budget(steps=STEPS))
    return task.denoise


def score(name, denoise):
    outputs = [(denoise(noisy), truth) for noisy, truth in tests]
    figures = [
        (
            psnr(a, b),
            structural_similarity(a, b, data_range=255),
            edge_retention(a, b),
            np.mean(a - b),
        )
        for a, b in outputs
    ]
    return name, *map(float, np.mean(figures, axis=0))


def rows():
    yield score("Noisy", lambda scan: scan)
    yield score("Mean filter, 5x5", lambda scan: ndimage.uniform_filter(scan, 5))
    yield score("Neighbor2Neighbor", trained(replace(full, enhanced=()), plain=True))
    yield score("Without WSPM", trained(replace(full, wspm=False)))
    yield score("Without FE-RFB", trained(replace(full, enhanced=())))
    yield score("FEN2N", trained(full))


table(("Method", "PSNR (dB)", "SSIM", "Edge kept", "Brightness error"), rows())
print(f"\n{STEPS} steps each. The paper has FEN2N 2.3 dB over Neighbor2Neighbor.")
