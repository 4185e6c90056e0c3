"""The FEN2N paper's comparison, against simulated truth.

The paper's recipe and its variants learn from the same noisy scans alone, for the same number of
steps (an argument). The shipped model, which also saw simulated truth, stands beside them.
"""

import sys
from dataclasses import asdict, replace

import numpy as np
import torch
from common import table
from scipy import ndimage
from skimage.metrics import structural_similarity

from fringeline import Pipeline
from fringeline.networks.fen2n import FEN2N, PRESETS, PaperFEN2NConfig
from fringeline.simulate import tissue
from fringeline.simulate.bscans import bscan
from fringeline.simulate.oct_scores import DEVICES, edge_retention, psnr, unseen_scans
from fringeline.train.loop import Budget, fit
from fringeline.train.oct_task import PAPER, PaperOctTask

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
device, rng = DEVICES["retina, fine grain"], np.random.default_rng(0)
scans = [bscan(rng, tissue.retina(rng, (450, 900)), device)[0] for _ in range(12)]
tests = list(unseen_scans(device, 4))
full = PaperFEN2NConfig(**asdict(PRESETS["fen2n-fast"]))


def trained(config, plain=False):
    torch.manual_seed(0)
    task = PaperOctTask(FEN2N(config), replace(PAPER, plain=plain), scans, "Simulated scans")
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
    yield score("FEN2N as published", trained(full))
    yield score("The shipped fen2n-fast", lambda scan: Pipeline("oct")(scan)["denoised"])


table(("Method", "PSNR (dB)", "SSIM", "Edge kept", "Brightness error"), rows())
print(f"\n{STEPS} steps each. The paper has FEN2N 2.3 dB over Neighbor2Neighbor.")
