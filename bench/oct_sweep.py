"""Random OCT devices and samples: is `denoised` better than any blur, and `cleaned` harmless?"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from common import OUT, Targets, table
from matplotlib.figure import Figure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oct_bench import KINDS, set_up
from oct_scoring import best_blur, judge, score

HEADER = "Scans", "Median over the best blur (dB)", "Worst", "Behind it", "Median gain (dB)"


def figures(scores):
    over = np.array([one.over_blur_db for one in scores])
    gain = np.median([one.gain_db for one in scores])
    return len(scores), float(np.median(over)), float(over.min()), int(sum(over < 0)), float(gain)


def draw(seeds, settings):
    """Write a picture of these scans in dB: as they came, denoised, blurred, and their truth."""
    figure = Figure((16, 3 * len(seeds)), layout="constrained")
    for row, seed in zip(figure.subplots(len(seeds), 4, squeeze=False), seeds, strict=True):
        scan = set_up(seed)
        denoised = judge(seed, scan, **settings)[1]["denoised"]
        pictures = [
            scan.display.in_db(p) for p in (scan.noisy, denoised, best_blur(scan)[0], scan.truth)
        ]
        titles = f"{seed}: {scan.description}", "denoised", "the best blur", "truth"
        for axes, picture, title in zip(row, pictures, titles, strict=True):
            axes.imshow(picture, "gray", vmin=pictures[-1].min() - 2, vmax=pictures[-1].max() + 2)
            axes.set_title(title, fontsize=7)
    OUT.mkdir(exist_ok=True)
    figure.savefig(path := OUT / "oct_sweep.png", dpi=90)
    print(f"\nThey are drawn in {path}")


def sweep(seeds, jobs, settings):
    with ProcessPoolExecutor(jobs) as pool:
        scores = list(pool.map(partial(score, **settings), seeds))
    worst = sorted(scores, key=lambda one: one.over_blur_db)[:10]
    table(
        ("Seed", "Over the best blur (dB)", "Over the scan", "Taken for", "Scan"),
        (
            (
                s.seed,
                s.over_blur_db,
                s.gain_db,
                f"{s.form['scale']} {s.form['grain_px']}",
                s.description,
            )
            for s in worst
        ),
    )
    draw([one.seed for one in worst], settings)
    changed = sorted((one for one in scores if one.cleaning_db), key=lambda one: -one.cleaning_db)
    table(
        ("Seed", "Change by cleaning (dB)", "Scan"),
        ((one.seed, one.cleaning_db, one.description) for one in changed[:10]),
    )
    words = (*KINDS, ", dB,", "gamma", "amplitude", "intensity", "black", " 1 looks")
    groups = {word.strip(" ,"): [s for s in scores if word in s.description] for word in words}
    table(("Kind", *HEADER), ((name, *figures(some)) for name, some in groups.items() if some))
    targets, (_, median, _, behind, _) = Targets(), figures(scores)
    targets.at_most("Scans in which the best blur is ahead", behind, 0)
    targets.at_most(
        "Largest change of the sample by cleaning (dB)", max(s.cleaning_db for s in scores), 1
    )
    targets.note("Median lead over the best blur (dB)", median)
    targets.note("Scans that denoising made worse", sum(one.gain_db < 0 for one in scores))
    targets.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=350)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--denoise", default="fen2n-fast")
    parser.add_argument("--draw", type=int, nargs="+", metavar="SEED", help="only draw these")
    args = parser.parse_args()
    if args.draw:
        draw(args.draw, {"denoise": args.denoise})
    else:
        sweep(range(args.first, args.first + args.count), args.jobs, {"denoise": args.denoise})
