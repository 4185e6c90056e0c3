"""Random holography set-ups: is what is trusted right, and is what is right trusted?"""

import argparse
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from common import OUT, Targets, table
from matplotlib.figure import Figure
from scipy import fft

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from holo_scoring import judge, score
from optical_bench import KINDS, kind_of, set_up

HEADER = (
    "Trusted but wrong (%)",
    "Misleading frames",
    "Right and trusted (%)",
    "Right (%)",
    "Refused",
    "Worst error over the raw",
    "Within 2 sigma (%)",
    "Uncertainty over error",
)


def total(scores, name):
    return sum(getattr(frame, name) for one in scores for frame in one.frames)


def percent(scores, part, whole):
    return 100 * total(scores, part) / max(1, total(scores, whole))


def figures(scores):
    """Return the figures that HEADER names."""
    return (
        percent(scores, "wrong", "trusted"),
        total(scores, "misleads"),
        percent(scores, "right_trusted", "right"),
        percent(scores, "right", "lit"),
        total(scores, "refused"),
        max(frame.error_share for one in scores for frame in one.frames),
        percent(scores, "covered", "trusted"),
        (total(scores, "uncertainty") / max(total(scores, "trusted_error"), 1e-30)) ** 0.5,
    )


def print_worst(title, scores, part, whole):
    """The ten that add most to a figure. Those with a misleading frame lead the wrong ones."""

    def harm(one):
        return part == "wrong" and total([one], "misleads") > 0, total([one], part)

    print(f"\n{title}")
    table(
        ("Seed", "Kind", "Pixels", "%", "Misleading frames", "Flags", "Set-up"),
        (
            (
                one.seed,
                one.kind,
                total([one], part),
                percent([one], part, whole),
                total([one], "misleads"),
                " ".join(sorted({flag for frame in one.frames for flag in frame.flags})),
                one.description,
            )
            for one in sorted(scores, key=harm, reverse=True)[:10]
            if total([one], part)
        ),
    )


def draw(seed, settings):
    """Write a picture of the set-up's worst frame."""
    bench = set_up(seed)
    judged = list(judge(bench, **settings))
    # By the targets, a pixel that is wrongly trusted costs as much as 50 that are doubted.
    harm = [(j.counts.misleads, 50 * j.counts.wrong + j.counts.doubted) for j in judged]
    worst = max(reversed(range(len(judged))), key=harm.__getitem__)
    counts, pixels = judged[worst].counts, np.asarray(bench.frames[worst], "f4")
    taper = np.outer(*map(np.hanning, pixels.shape))
    spectrum = abs(fft.fftshift(fft.fft2((pixels - pixels.mean()) * taper)))
    pictures = {"frame": pixels, "log spectrum": np.log10(spectrum + np.median(spectrum) + 1e-9)}
    pictures |= judged[worst].pictures
    if "wrong" in pictures:
        verdict = pictures.pop("wrong") * 1.0 - pictures.pop("doubted")
        pictures["wrong trust (red), needless doubt (blue)"] = verdict
    styles = {
        "frame": {"cmap": "gray"},
        "log spectrum": {"extent": (-0.5, 0.5, 0.5, -0.5)},
        "amplitude": {"cmap": "gray", "vmin": 0},
        "error": {"cmap": "coolwarm", "vmin": -2, "vmax": 2},
        "error over uncertainty": {"cmap": "coolwarm", "vmin": -4, "vmax": 4},
        "confidence": {"cmap": "RdYlGn", "vmin": 0, "vmax": 1},
        "wrong trust (red), needless doubt (blue)": {"cmap": "bwr", "vmin": -1, "vmax": 1},
    }
    figure = Figure((15, 12), layout="constrained")
    for place, (name, picture) in enumerate(pictures.items(), 1):
        axes = figure.add_subplot(3, 3, place)
        axes.set_title(name, fontsize=10)
        figure.colorbar(axes.imshow(picture, **styles.get(name, {})), shrink=0.7)
    figure.suptitle(
        f"Seed {seed}, {bench.kind}: {bench.description}\n"
        f"Frame {worst} {sorted(counts.flags)}: {counts.wrong} of {counts.trusted} trusted are "
        f"wrong; {counts.right} of {counts.lit} lit are right, {counts.doubted} of those doubted",
        fontsize=10,
    )
    OUT.mkdir(exist_ok=True)
    figure.savefig(path := OUT / f"holo_sweep_{seed}.png", dpi=90)
    print(path)


def sweep(seeds, jobs, settings):
    with ProcessPoolExecutor(jobs) as pool:
        scores = list(pool.map(partial(score, **settings), seeds))
    print_worst("Most wrong trust", scores, "wrong", "trusted")
    print_worst("Most needless doubt", scores, "doubted", "right")
    print("\nMost harm by the denoiser")
    shares = {one.seed: max(frame.error_share for frame in one.frames) for one in scores}
    table(
        ("Seed", "Kind", "Error over the raw", "Set-up"),
        (
            (one.seed, one.kind, shares[one.seed], one.description)
            for one in sorted(scores, key=lambda one: -shares[one.seed])[:10]
        ),
    )
    kinds = {kind: [one for one in scores if one.kind == kind] for kind in KINDS}
    table(
        ("Kind", "Set-ups", *HEADER),
        ((kind, len(some), *figures(some)) for kind, some in kinds.items() if some),
    )
    wrong, misleading, trusted, right, refused, share, covered, width = figures(scores)
    targets = Targets()
    targets.at_most("Trusted pixels over 1 rad out (%)", wrong, 0.1)
    targets.at_most("Unflagged frames with over 2% of them so", misleading, 0)
    targets.at_least("Lit, right pixels that are trusted (%)", trusted, 95)
    targets.at_most("Error of denoised over that of wrapped, in the worst frame", share, 1.05)
    targets.at_least("Trusted pixels within twice their uncertainty (%)", covered, 90)
    targets.at_most("Their uncertainty over their error, in RMS", width, 2)
    targets.note("Lit pixels that are right (%)", right)
    targets.note("Lit frames refused as no_fringes", refused)
    targets.note("Frames", sum(len(one.frames) for one in scores))
    targets.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="of set-ups")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=2, help="processes, each with one thread")
    parser.add_argument("--kind", choices=list(KINDS), help="take only seeds of this kind")
    parser.add_argument("--denoise", metavar="NAME", help="the pipeline's denoiser")
    parser.add_argument("--draw", type=int, nargs="+", metavar="SEED", help=f"into {OUT}")
    given = parser.parse_args()
    chosen = {"denoise": given.denoise} if given.denoise else {}
    if given.draw:
        for drawn in given.draw:
            draw(drawn, chosen)
    else:
        wanted = (s for s in itertools.count(given.first) if given.kind in (None, kind_of(s)))
        sweep(list(itertools.islice(wanted, given.count)), given.jobs, chosen)
