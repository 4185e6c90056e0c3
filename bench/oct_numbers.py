"""The errors of a region's surface, thickness and attenuation, and what volumes and numbers cost.

`python bench/oct_numbers.py [PART ...]` runs some of the parts.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import Targets, table

from fringeline import Pipeline
from fringeline.pipeline.mode import simulated_frames

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oct_layers import Sample

targets, rng = Targets(), np.random.default_rng(17)
ROWS, COLUMNS, FRAMES = 256, 256, 12
FILM = Sample(top=80, scatter_db=-99, glints_db=(30, 24))
LAYER = Sample(top=80)
LAYERS = {
    "scattering layer, 25 dB": LAYER,
    "the same, 8 dB": replace(LAYER, scatter_db=8),
    "10 px thick": replace(LAYER, thickness=10),
    "fading by 15 dB": replace(LAYER, scatter_db=30, mu=0.035),
    "on a substrate 8 dB darker": replace(LAYER, beneath_db=17),
    "on a substrate 8 dB brighter": replace(LAYER, scatter_db=17, beneath_db=25),
    "with glints on both sides": replace(LAYER, scatter_db=15, glints_db=(32, 28)),
    "with glints 5 dB over the layer": replace(LAYER, glints_db=(30, 30)),
    "with glints as bright as the layer": replace(LAYER, glints_db=(25, 25)),
    "with glints 5 dB under the layer": replace(LAYER, glints_db=(20, 20)),
    "tilted by 0.4 px an A-scan": replace(LAYER, tilt=0.4),
    "bowed by 50 px": replace(LAYER, bow=50),
    "a wedge, 25 to 75 px": replace(LAYER, wedge=0.2),
    "coarse speckle": replace(LAYER, grain=2),
    "clear film": FILM,
    "clear film, 6 px thick": replace(FILM, thickness=6),
    "clear film, 55 and 45 dB": replace(FILM, glints_db=(55, 45)),
    "clear film, a wedge of 25 to 75 px": replace(FILM, wedge=0.2),
    "clear film, tilted, bowed and a wedge": replace(FILM, tilt=0.2, bow=30, wedge=0.1),
}


def measure(mode, frames, width=COLUMNS, **settings):
    """Return each number of a region in the middle of some frames, and how many were doubtful."""
    regions = {"a": {"box": [(COLUMNS - width) // 2, 0, width, ROWS]}}
    pipeline = Pipeline(mode, regions=regions, denoise="none", threads=1, **settings)
    results = [pipeline(frame) for frame in frames]
    numbers = {key[2:]: np.array([r.numbers[key] for r in results]) for key in results[0].numbers}
    return numbers, sum("region_doubtful" in result.flags for result in results)


def layers():
    rows, every = [], {COLUMNS: [], 64: []}
    for name, kind in LAYERS.items():
        samples = [
            replace(kind, top=kind.top + rng.random(), thickness=kind.thickness + rng.random())
            for _ in range(FRAMES)
        ]
        frames, row = [sample.spectra(rng, ROWS, COLUMNS) for sample in samples], [name]
        for width, errors in every.items():
            middle = slice((COLUMNS - width) // 2, (COLUMNS + width) // 2)
            top, bottom = np.mean(
                [np.array(s.boundaries(COLUMNS))[:, middle] for s in samples], 2
            ).T
            found, doubtful = measure("spectra", frames, width)
            off = np.array([found["surface_px"] - top, found["thickness_px"] - bottom + top])
            errors.append(off)
            row += [f"{np.nanmean(e):+.2f} / {np.nanmax(np.abs(e)):.2f}" for e in off]
            row.append(f"{np.isnan(off[1]).sum()}, {doubtful}")
        rows.append(row)
    heads = "surface, mean / worst px", "thickness", "NaN, doubtful"
    table(("Sample", *(f"{width} wide: {head}" for width in every for head in heads)), rows)
    for width, errors in every.items():
        surface, thickness = np.abs(np.concatenate(errors, 1))
        targets.note(f"Surface, {width} A-scans: RMS error, px", np.nanmean(surface**2) ** 0.5)
        name = f"Thickness, {width} A-scans"
        if width == COLUMNS:
            targets.at_most(f"{name}: RMS error, px", np.nanmean(thickness**2) ** 0.5, 0.5)
        else:  # speckle alone leaves 0.3 px in so narrow a region
            targets.note(f"{name}: RMS error, px", np.nanmean(thickness**2) ** 0.5)
        targets.note(f"{name}: share within half a pixel", np.mean(thickness <= 0.5))


def attenuation():
    shown = {
        "dB, 3 values each": lambda power: 30 * np.log10(power),
        "the same, black at 3 dB, with grey_per_db": lambda power: np.maximum(
            30 * np.log10(power), 9
        ).round(),
        "amplitude": np.sqrt,
        "intensity": lambda power: power,
    }
    rows = []
    for level, mu in (35, 0.005), (35, 0.02), (35, 0.06), (15, 0.01):
        sample = Sample(thickness=999, scatter_db=level, mu=mu, tilt=0.15)
        frames = [sample.spectra(rng, ROWS, COLUMNS) for _ in range(FRAMES)]
        powers = [sample.power(rng, ROWS, COLUMNS) for _ in range(FRAMES)]
        found = [measure("spectra", frames)[0]]
        for name, show in shown.items():
            told = {"grey_per_db": 3} if "grey_per_db" in name else {}
            found.append(measure("oct", map(show, powers), **told)[0])
        errors = [100 * (each["attenuation_per_px"] / mu - 1) for each in found]
        sigma = 100 * found[0]["attenuation_uncertainty_per_px"].mean() / mu
        cells = (f"{np.mean(each):+.1f} +- {np.std(each):.1f}" for each in errors)
        rows.append((f"{level} dB, {mu} a row", f"{sigma:.1f}", *cells))
        targets.at_most(f"Attenuation, {rows[-1][0]}: worst, %", np.abs(errors[0]).max(), 5)
    table(("Attenuation's error, %", "stated sigma", "spectra", *shown), rows)


def cost():
    frames = simulated_frames("oct", (512, 512), 4) * 10
    volume = {"bscans_per_volume": 512}
    for name, settings in {
        "En face, flat": volume,
        "En face, from the surface": volume | {"slab": (5, 40), "slab_from": "surface"},
        "A region of 256x256": {"regions": {"a": {"box": [128, 64, 256, 256]}}},
    }.items():
        pipeline = Pipeline("oct", denoise="none", threads=1, **settings)
        times = [pipeline(frame).timings_ms for frame in frames]
        spent = [sum(t.get(stage, 0) for stage in ("project", "volume", "measure")) for t in times]
        targets.note(f"{name}: ms for 512x512", np.median(spent))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("layers", "attenuation", "cost"):
        globals()[part]()
    targets.finish()
