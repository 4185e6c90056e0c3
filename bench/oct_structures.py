"""The share of their contrast that bars, pores and beads in tissue keep in `denoised`."""

import sys
from pathlib import Path

import numpy as np
from common import table

from fringeline import Pipeline

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oct_bench import EMPTY_DB, glint, image

TISSUE_DB, GRAINS, FRAMES = 20, ((1, 1), (2, 2), (3, 3), (2, 4)), 3
Y, X = np.indices((400, 512))
DOWN, ACROSS = Y % 37 - 18, X % 41 - 20
AWAY = np.hypot(DOWN, ACROSS)


def structures(grain):
    """Yield each one's name, its step in dB, its coherent field, and where it is measured."""
    for width, step, rows in ((4, 6, 80), (6, 6, 80), (4, 3, 80), (6, 6, 40)):
        bars = (ACROSS >= -2) & (width - 2 > ACROSS) & (rows > Y % 80)
        name = f"Bars {width} px wide, {step} dB brighter" + f", {rows} rows long" * (rows < 80)
        yield name, step * bars, 0, bars
    for size in (7, 9):
        yield f"Empty pores of {size} px", -60 * (size / 2 >= AWAY), 0, size / 2 - 1 >= AWAY
    down, across = np.maximum(np.divide(grain, 2**0.5), 1)  # the point-spread function's widths
    for step in (15, 20):
        field = glint(TISSUE_DB + step, DOWN / down, ACROSS / across) * (Y > 74)
        yield f"Peak of coherent beads, {step} dB brighter", 0, field, AWAY == 0


rng, shares, deep = np.random.default_rng(0), {}, Y > 80
for grain in GRAINS:
    for name, step_db, field, on in structures(grain):
        power_db, contrasts = np.where(Y > 60, TISSUE_DB + step_db, EMPTY_DB), np.zeros(2)
        for _ in range(FRAMES):
            result = Pipeline("oct")(image(rng, power_db, grain, coherent=field)[0])
            contrasts += [
                result[key][on & deep].mean() - result[key][(abs(ACROSS) > 12) & deep].mean()
                for key in ("denoised", "bscan")
            ]
        shares.setdefault(name, []).append(f"{contrasts[0] / contrasts[1]:.2f}")
header = "Structure", *(f"Grain {down} x {across}" for down, across in GRAINS)
table(header, ((name, *row) for name, row in shares.items()))
