"""The WPD-Net paper's Tables 2, 3 and 5 beside ours, and what the paper leaves open.

An argument sets the frames in each mean of the default model (100). The slow methods get a tenth.
"""

import sys
from functools import partial

import numpy as np
import torch
from common import Targets, median_ms, real_frame, table
from phase_baselines import best_sincos, paper_measures, plane_removing, windowed_fourier
from scipy import ndimage
from torch.utils.flop_counter import FlopCounterMode

from fringeline import Pipeline
from fringeline.common.angles import wrap
from fringeline.engine.checkup import typical_input
from fringeline.engine.model import load_model
from fringeline.engine.pytorch import module_of
from fringeline.simulate import noise, surfaces
from fringeline.simulate.fields import grid
from fringeline.simulate.phase_scores import circular_rmse, specks_kept, unseen_pairs

FRAMES = int(sys.argv[1]) if len(sys.argv) > 1 else 100
FEW = max(FRAMES // 10, 1)
targets = Targets()
NETWORKS = {
    name: Pipeline("phase", denoise=name) for name in ("wpdnet-fast", "wpdnet", "wpdnet-paper")
}
fast, plain = NETWORKS["wpdnet-fast"], Pipeline("phase", denoise="none")
METHODS = {
    **{
        name: lambda noisy, truth, run=run: run(noisy)["denoised"] for name, run in NETWORKS.items()
    },
    "best sine/cosine": best_sincos,
    "windowed Fourier": windowed_fourier,
    "plane-removing": plane_removing,
}
MEASURES = "RMSE (rad)", "MSE", "PSNR", "SSIM"


def mean_scores(method, surface, add_noise):
    pairs = unseen_pairs(surface, add_noise, FRAMES if method in ("wpdnet-fast", "wpdnet") else FEW)
    return np.mean([paper_measures(METHODS[method](a, b), b) for a, b in pairs], axis=0).tolist()


def at_db(snr_db):
    return partial(noise.gaussian, sigma=noise.sigma_at(snr_db))


def table_2():
    for name, add_noise, paper in (
        ("speckle 0.05", partial(noise.speckle, variance=0.05), "0.0056 / 27.68 / 0.989"),
        ("speckle 0.08", partial(noise.speckle, variance=0.08), "0.0069 / 26.93 / 0.979"),
        ("Gaussian 10 dB", at_db(10), "0.0062 / 27.57 / 0.981"),
        ("Gaussian 5 dB", at_db(5), "0.0073 / 25.72 / 0.975"),
    ):
        for method in NETWORKS:
            yield name, method, *mean_scores(method, surfaces.planar, add_noise), paper


def table_3():
    paper = (0.0068, 26.586, 0.987), (0.0085, 25.981, 0.973), (0.0135, 23.871, 0.959)
    for (name, add_noise), theirs, limit in zip(
        noise.PAPER.items(), paper, (0.055, 0.1, 0.12), strict=True
    ):
        yield name, "the paper (one image)", "", *theirs, ""
        for method in METHODS:
            planar, curved = (
                mean_scores(method, s, add_noise) for s in (surfaces.planar, surfaces.curved)
            )
            yield name, method, *planar, curved[0]
            if method == "wpdnet-fast":
                targets.at_most(f"Planar MSE, {name}", planar[1], theirs[0])
                targets.at_most(f"Curved RMSE, {name}", least := curved[0], limit)
            if method == "wpdnet":
                targets.at_most(f"Curved RMSE, {name}: wpdnet over fast", curved[0] / least, 0.85)


def table_5():
    yield "the paper, on an RTX 2080 Ti", 859_000, 0.225, 21.19
    frame = next(unseen_pairs(surfaces.curved, at_db(0), 1))[0]
    for name, pipeline in NETWORKS.items():
        model = load_model(name)
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            module_of(model)(torch.from_numpy(typical_input(model)))
        ms = median_ms(partial(pipeline, frame), 3 if name == "wpdnet-paper" else 50)
        yield name, model.card.record["parameters"], counter.get_total_flops() / 1e9, ms


def low_signal():
    for snr_db in (5, 0, -1.5, -3):
        errors = []
        for noisy, truth in unseen_pairs(surfaces.curved, at_db(snr_db), FEW):
            unwrapped = (np.std(p(noisy)["unwrapped"] - truth) for p in (plain, fast))
            denoised = (METHODS[m](noisy, truth) for m in ("wpdnet-fast", "best sine/cosine"))
            errors.append([*(circular_rmse(phase, truth) for phase in denoised), *unwrapped])
        yield snr_db, *np.mean(errors, axis=0).tolist()


def specks():
    def alone(frame):
        fast.reset()  # these frames share their noise, which a stream would take for the sample
        return fast(frame)["denoised"]

    for height, sigma in ((1, 0.02), (1, 0.1), (1, 0.25), (0.3, 0.03), (0.3, 0.1)):
        kept = (specks_kept(alone, w, height, sigma) for w in (0.6, 1.2, 2))
        yield height, sigma, *kept


def over_best_filter(pairs):
    """Return the errors of wpdnet-fast and of wpdnet over the best sine/cosine filter's."""
    names = "wpdnet-fast", "wpdnet", "best sine/cosine"
    *ours, best = np.mean(
        [[circular_rmse(METHODS[m](a, b), b) for m in names] for a, b in pairs], 0
    )
    return np.divide(ours, best)


def spokes(rng, shape):
    """Draw a star target, whose spokes narrow to nothing."""
    y, x = (axis - rng.uniform(-20, 20) for axis in grid(shape))
    star = (np.sin(rng.integers(24, 48) * np.arctan2(y, x)) > 0) & (np.hypot(y, x) < 110)
    return ndimage.gaussian_filter(np.float32(1.5) * star, 0.7)


def check_detail():
    white, grainy = (
        partial(noise.gaussian, sigma=0.63),
        partial(noise.decorrelation, mu=0.9, grain_px=2),
    )
    for name, surface in (surfaces.DETAIL | {"spokes": spokes}).items():
        clean = [phase for phase, _ in unseen_pairs(surface, noise.none, FRAMES)]
        kept = [fast(phase)["denoised"] for phase in clean]
        targets.at_most(
            f"{name}: change without noise", np.mean(list(map(circular_rmse, kept, clean))), 0.03
        )
        moved = [
            circular_rmse(fast(wrap(a + 2))["denoised"], b + 2)
            for a, b in zip(clean, kept, strict=True)
        ]
        targets.at_most(f"{name}: error in following a constant", max(moved), 0.02)
        for label, add_noise in (("white", white), ("decorrelation", grainy)):
            share, large = over_best_filter(unseen_pairs(surface, add_noise, max(FRAMES // 4, 1)))
            targets.at_most(f"{name}, {label} noise: error over the best filter's", share, 0.75)
            targets.at_most(f"{name}, {label} noise: wpdnet over fast", large / share, 0.85)


def check_real():
    names = "RBC.jpg", "star-target.png", "holonotele_fly-resize.png"
    cells, star, fly = (Pipeline("holo")(real_frame(f"holo/{name}")) for name in names)
    for name, result in (("cells", cells), ("star", star)):
        noisy = noise.gaussian(np.random.default_rng(0), result["wrapped"], 0.63)
        targets.at_most(
            f"Real {name} + 0.63 rad: error over the best filter's",
            over_best_filter([(noisy, result["wrapped"])])[0],
            1.05,
        )
    after = np.median(cells["unwrapped"]) - cells["unwrapped"]
    before = after - wrap(cells["wrapped"] - cells["denoised"])
    (labels, count), (_, count_after) = (
        ndimage.label(ndimage.binary_opening(p > 2, iterations=2)) for p in (before, after)
    )
    sums = [
        ndimage.sum(p, ndimage.grey_dilation(labels, 5), range(1, count + 1))
        for p in (before, after)
    ]
    targets.at_least(f"Real cells that stay apart, of {count}", count_after, count)
    targets.at_most(
        "Real cells: largest change of integrated phase (%)",
        100 * np.abs(sums[1] / sums[0] - 1).max(),
        3,
    )
    finest = np.s_[-60:-8, -120:-8]
    contrast = [
        np.abs(wrap(np.diff(star[k][finest], axis=1))).mean() for k in ("wrapped", "denoised")
    ]
    targets.at_least(
        "Real star: contrast kept in the finest spokes", contrast[1] / contrast[0], 0.9
    )
    kept = np.cos(fly["denoised"] - fly["wrapped"]).mean()
    targets.at_least("Real fly: correlation of its fringes before and after", kept, 0.9)


table(("Table 2: planar set", "Method", *MEASURES, "The paper's MSE / PSNR / SSIM"), table_2())
table(("Table 3: planar set", "Method", *MEASURES, "Curved set, RMSE"), table_3())
table(("Table 5", "Parameters", "GFLOP at 256x256", "ms, with unwrapping"), table_5())
table(
    ("Curved set, dB", "wpdnet-fast", "best sine/cosine", "Unwrapped, raw", "Unwrapped, denoised"),
    low_signal(),
)
table(("Specks kept: height", "Noise", "0.6 px wide", "1.2 px", "2 px"), specks())
check_detail()
check_real()
targets.finish()
