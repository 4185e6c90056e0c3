"""The Pix2Pix paper's study: its Table 3, the performance index, and the dead-disc heat map.

The slow unwrappers get 3 frames, and the curves a tenth of the rest. Figures go to bench/out.
"""

import argparse
from functools import cache, partial

import numpy as np
from common import OUT, Targets, median_ms, table
from matplotlib.figure import Figure
from scipy import stats
from skimage.metrics import structural_similarity

from fringeline import Pipeline
from fringeline.preprocess.holography.sincos import sincos_filter
from fringeline.simulate import dosimeter, surfaces
from fringeline.simulate.fields import grid
from fringeline.unwrap import unwrap_costantini, unwrap_herraez

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("frames", type=int, nargs="?", default=100, help="in each mean")
parser.add_argument("--paper", metavar="MODEL", help="from `train pix2pix --recipe paper`")
args = parser.parse_args()
FRAMES, OURS, PAPERS = args.frames, "Our Pix2Pix, given sigma", "The paper's form, not given sigma"
FEW, SLOW = max(FRAMES // 10, 3), 3
targets = Targets()
OUT.mkdir(exist_ok=True)


@cache
def pix2pix(sigma, model=None):
    """The paper's form uses sigma only to judge its answer."""
    return Pipeline("phase", unwrap="pix2pix", speckle_sigma=sigma, denoise=model)


def levelled(unwrapped):
    """The frame's border has no dose."""
    return unwrapped - np.float32(2 * np.pi * np.rint(np.median(unwrapped[0]) / (2 * np.pi)))


METHODS = {
    OURS: lambda wrapped, sigma: pix2pix(sigma)(wrapped)["unwrapped"],
    "All zero": lambda wrapped, sigma: 0 * wrapped,
    "Smooth, unwrap, divide": lambda w, sigma: (
        levelled(unwrap_herraez(sincos_filter(w, 12))) / (sigma * 1.2533)
    ),
    "Herraez": lambda wrapped, sigma: levelled(unwrap_herraez(wrapped)),
    "Costantini": lambda wrapped, sigma: levelled(unwrap_costantini(wrapped)),
}
if args.paper:
    METHODS[PAPERS] = lambda wrapped, sigma: pix2pix(sigma, args.paper)(wrapped)["unwrapped"]


def quality(phase, truth):
    return np.sqrt(np.mean((phase - truth) ** 2)), structural_similarity(
        phase, truth, data_range=2 * np.pi
    )


def table_3():
    paper = {4.5: (0.090, 0.950, 3.75, 0.001), 20: (0.153, 0.873, 23.55, 0.0)}
    for sigma, theirs in paper.items():
        yield sigma, "The paper's Pix2Pix (one image)", *theirs
        for name, method in METHODS.items():
            scores = []
            for index in range(
                FRAMES if name in (OURS, PAPERS) else SLOW if name == "Costantini" else FEW
            ):
                wrapped, noisy, clean = dosimeter.unseen_frame(index, sigma)
                phase = method(wrapped, sigma)
                scores.append([*quality(phase, clean), *quality(phase, noisy)])
            yield sigma, name, *(means := np.mean(scores, axis=0).tolist())
            if name == OURS:
                targets.at_most(f"RMSE at sigma {sigma}", means[0], theirs[0])
                targets.at_least(f"SSIM at sigma {sigma}", means[1], theirs[1])


def check_amplitude():
    errors, papers, covered, flagged = [], [], [], 0
    for index, peak in enumerate(np.linspace(0.2 * np.pi, np.pi, FRAMES)):
        wrapped, _, clean = dosimeter.unseen_frame(index, 4.5, peak=peak)
        result = pix2pix(4.5)(wrapped)
        errors.append(abs(np.abs(result["unwrapped"]).max() / peak - 1))
        covered.append(np.mean(np.abs(result["unwrapped"] - clean) < 2 * result["uncertainty"]))
        flagged += bool(result.flags)
        if args.paper:
            papers.append(abs(np.abs(METHODS[PAPERS](wrapped, 4.5)).max() / peak - 1))
    if args.paper:
        targets.note("Mean error of the peak in the paper's form (%)", 100 * np.mean(papers))
    targets.at_least("Pixels within twice their uncertainty (%)", 100 * np.mean(covered), 90)
    targets.at_most("Mean error of the peak, 0.2 pi to pi (%)", 100 * np.mean(errors), 10)
    targets.note(f"Of these {FRAMES} frames, flagged", flagged)
    targets.at_most("A 512x512 frame (ms)", median_ms(partial(pix2pix(4.5), wrapped)), 21)


def draw_index():
    figure, sigmas = Figure((12, 4.5), layout="constrained"), (2.5, 4.5, 7.5, 10, 15, 20)
    methods, mus = figure.subplots(1, 2)
    curves = [(methods, name, 0.5) for name in METHODS] + [
        (mus, OURS, mu) for mu in (0.1, 0.3, 0.7, 0.9)
    ]
    for axes, name, mu in curves:
        count, index = (SLOW if name == "Costantini" else FEW), []
        for sigma in sigmas:
            frames = (dosimeter.unseen_frame(n, sigma, mu) for n in range(count))
            index.append(
                [-np.subtract(*quality(METHODS[name](w, sigma), clean)) for w, _, clean in frames]
            )
        interval = stats.t.ppf(0.975, count - 1) * stats.sem(index, axis=1)
        axes.errorbar(sigmas, np.mean(index, axis=1), interval, label=f"{name}, mu {mu}", capsize=3)
    methods.set_yscale("symlog", linthresh=1)
    for axes in (methods, mus):
        axes.set(xlabel="sigma", ylabel="SSIM - RMSE against the clean phase, with 95% interval")
        axes.legend()
    figure.savefig(OUT / "performance_index.png")


def draw_dead_disc():
    wrapped, _, clean = dosimeter.unseen_frame(0, 4.5)
    centres = range(50, 512, 50)
    figure = Figure((15, 4), layout="constrained")
    first, *others = figure.subplots(1, 4)
    figure.colorbar(first.imshow(clean), label="clean phase (rad)")
    for axes, name in zip(others, (OURS, "Smooth, unwrap, divide", "Herraez"), strict=True):
        frames = (dosimeter.with_dead_disc(wrapped, (y, x)) for y in centres for x in centres)
        rmse, ssim = np.array([quality(METHODS[name](frame, 4.5), clean) for frame in frames]).T
        figure.colorbar(axes.imshow((ssim - rmse).reshape(10, 10), extent=(25, 525, 525, 25)))
        axes.set_title(f"{name}\nSSIM - RMSE by the disc's centre", fontsize=9)
        if name == OURS:
            targets.note("Dead disc, worst RMSE (the paper has 0.089)", rmse.max())
            targets.note("Dead disc, worst SSIM (the paper has 0.927)", ssim.min())
    figure.savefig(OUT / "dead_disc.png")


def other_shapes():
    rng, (y, x) = np.random.default_rng(0), grid(dosimeter.SHAPE)
    for name, clean in {
        "No dose": 0 * (y + x),
        "A round beam off centre": 2 * np.exp(-((y - 90) ** 2 + (x + 110) ** 2) / (2 * 45**2)),
        "A square field": 2 * ((abs(y) < 100) & (abs(x) < 100)),
        "A ramp": (y + x) / 200,
        "Small caps": surfaces.caps(rng, dosimeter.SHAPE),
    }.items():
        clean = clean.astype(np.float32)
        result = pix2pix(4.5)(dosimeter.measure(rng, clean, 4.5)[0])
        yield (
            name,
            float(quality(result["unwrapped"], clean)[0]),
            float(clean.std()),
            result.info["misfit"],
            sorted(result.flags),
        )


table(("Sigma", "Method", "RMSE, clean", "SSIM, clean", "RMSE, noisy", "SSIM, noisy"), table_3())
table(
    ("Outside the training family", "RMSE", "The shape's own spread", "Misfit", "Flags"),
    other_shapes(),
)
check_amplitude()
draw_dead_disc()
draw_index()
targets.finish()
