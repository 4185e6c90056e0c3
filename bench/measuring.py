"""Dry mass, a rough plate's displacement, autofocus, phase steps, and what measuring costs.

`python bench/measuring.py [PART ...]` runs some of the parts.
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import Targets, median_ms, real_frame
from scipy import ndimage
from streaming import stream

from fringeline import Log, Pipeline
from fringeline.pipeline.mode import demos, simulated_frames
from fringeline.simulate import plate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from lensless import WAVELENGTH_UM, Plate, record, specimen, through_lens

targets, rng = Targets(), np.random.default_rng(2024)
PLATE = demos()["deformation"][1].settings


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def cell():
    """A cell behind a lens wanders, the beams tilt, and the whole phase drifts and shakes."""
    y, x = np.indices((640, 640)) - 64
    frame = np.ones((512, 512), bool)
    frame[130:380, 130:380] = frame[:30] = frame[-30:] = frame[:, :30] = frame[:, -30:] = False
    regions = {"cell": {"box": [156, 156, 200, 200]}, "glass": {"mask": frame}}
    optics = {"wavelength_nm": 633, "pixel_um": 0.2, "sign": "auto"}
    pipeline = Pipeline("holo", **optics, regions=regions, zero="glass", zero_tilt=True)

    def shape(n):
        across, down = (x - 250 - 14 * np.sin(n / 90)) / 62, (y - 260 + n / 70) / 48
        return 4.5 * np.clip(1 - across**2 - down**2, 0, None) ** 1.3

    def frames():
        for n in range(1000):
            upset = 0.05 * n + rng.normal(0, 0.8) + n * (x - y / 2) / 60_000
            field = through_lens(0.6 * np.exp(1j * (upset - shape(n))), 0, 1)
            yield record(rng, field * (1 + 0.1 * np.sin(n / 40)), photons=300)

    numbers = [result.numbers for result in pipeline.map(frames())]
    mass, sigma = (
        np.array([each[f"cell.dry_mass{name}_pg"] for each in numbers])
        for name in ("", "_uncertainty")
    )
    true = 0.633 / (2 * np.pi * 0.18) * shape(0).sum() * 0.2**2
    targets.at_most(
        "Dry mass over 1,000 frames, worst error (%)", abs(mass / true - 1).max() * 100, 2
    )
    ratio = rms(sigma) / mass.std()
    targets.note("  its stated uncertainty over its scatter", ratio)
    targets.at_most("  by a factor of", max(ratio, 1 / ratio), 1.5)


def live_plate():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "plate.npy", plate.deformation(None, 96))
        options = ["--log", str(folder / "log.csv")]
        for key, value in PLATE.items():
            values = value if isinstance(value, tuple) else [str(value).replace("'", '"')]
            options += [f"--{key.replace('_', '-')}", *map(str, values)]
        report, _ = stream(str(folder / "plate.npy"), "holo", 600, *options)
        with (folder / "log.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
    across = np.linspace(-1, 1, 9) * 4 / (0.8 * 77)  # the region's 9 px, on a sag 123 px wide
    squares = np.add.outer(across**2, across**2)
    share = np.square(1 - squares[squares <= 1.3 * across[-1] ** 2]).mean()
    sag = share * plate.load(96)[[int(row["sequence"]) % 96 for row in rows]]
    error = np.array([float(row["centre.mean_nm"]) for row in rows]) - (sag - sag[0])
    targets.at_most("Plate over 600 live frames, RMS error (nm)", rms(error), 5)
    targets.at_most("  frames that slipped", np.count_nonzero(abs(error) > 100), 0)
    targets.at_most("  1024x1024, send to result, p50 (ms)", report["latency_ms"]["p50"], 21)
    targets.at_most("  p99, with the first frame (ms)", report["latency_ms"]["p99"], 21)
    targets.note("  frames dropped", report["dropped"])


def bulge():
    rough = Plate(rng, side=1024)
    pipeline = Pipeline("holo", **rough.optics, refocus_um="auto", reference="first")
    y, x = rough.places(pipeline(record(rng, rough.field())))

    def shape(y, x):
        return 15 * np.exp(-(y * y + x * x) / 0.06)

    result = pipeline(record(rng, rough.field(shape)))
    on = (result["confidence"] > 0.5) & (np.maximum(abs(y), abs(x)) < 0.48)
    error = result["unwrapped"] - shape(y, x)
    peak = error[np.hypot(y, x) < 0.04].mean() - np.median(error[on & (np.hypot(y, x) > 0.45)])
    targets.at_most("A 15 rad bulge at 0.6 m, error (%)", abs(peak) / 0.15, 3)
    targets.note("  its map's RMS error (rad)", error[on].std())


def cells():
    y, x = np.indices((1280, 1280))
    places = rng.uniform((250, 250, 25, 1.5), (1030, 1030, 60, 5), (rng.integers(1, 6), 4))
    domes = (
        h * np.clip(1 - ((y - b) ** 2 + (x - a) ** 2) / r**2, 0, 1) ** 1.5 for a, b, r, h in places
    )
    return 0.6 * np.exp(1j * sum(domes))


def focus():
    quick = {"refocus_um": "auto", "denoise": "none", "unwrap": "none"}
    for name, nm, um, known in (("die", 632.8, 6.8, 1.13), ("horse", 633, 5, 0.6)):
        result = Pipeline("holo", wavelength_nm=nm, pixel_um=um, **quick)(
            real_frame(f"fresnel/{name}.bmp")
        )
        found = abs(result.info["refocus_um"]) / 1e6
        targets.at_most(
            f"The real {name} at {found:.3f} m, off by (%)", abs(found / known - 1) * 100, 10
        )
    depth, optics = 1 / (WAVELENGTH_UM * 0.09**2), {"wavelength_nm": 1000 * WAVELENGTH_UM}
    for kind in ("absorbing", "clear", "rough", "smooth cells"):
        errors, seconds = [], []
        for depths in rng.uniform(-20, 20, 40):
            field = through_lens(
                cells() if kind == "smooth cells" else specimen(rng, kind, 1024), depths * depth, 1
            )
            frame = record(rng, field, photons=10 ** rng.uniform(2, 3.5))
            result = Pipeline("holo", pixel_um=1, **optics, **quick)(frame)
            errors.append(abs(result.info["refocus_um"] / depth + depths))
            seconds.append(sum(result.timings_ms.values()) / 1e3)
        targets.at_least(
            f"Autofocus, {kind}: within a depth (%)", np.mean(np.less(errors, 1)) * 100, 95
        )
        targets.at_most("  the longest at one megapixel (s)", max(seconds), 2)


def steps():
    frames = [real_frame(f"steps/mirror/Image{number}.jpg") for number in range(5, 17)]
    one, other = Pipeline("steps", steps=6, zernike=37).map(frames)
    apart = (one["unwrapped"] - other["unwrapped"])[np.isfinite(one["figure"] + other["figure"])]
    targets.at_most("The real mirror's two cycles differ by (rad RMS)", apart.std(), 0.1)
    found = np.diff([one.info["steps_deg"], other.info["steps_deg"]])
    targets.at_least("  its least step (degrees)", found.min(), 56 - 3)
    targets.at_most("  its greatest", found.max(), 66 + 3)
    errors = []
    for count in [3, 4, 5, 6, 8] * 8:
        phase = ndimage.gaussian_filter(rng.standard_normal((256, 256)), 40)
        phase *= rng.uniform(10, 40) / np.ptp(phase)
        off = np.radians(rng.choice([-30, 30], count)) * (np.arange(count) % 2)
        shifts = 2 * np.pi * np.arange(count) / count + off
        lights = [rng.poisson(2000 * (1 + 0.8 * np.cos(phase + shift))) for shift in shifts]
        (result,) = Pipeline("steps", steps=count).map(lights)
        errors.append(np.std(result["unwrapped"] - phase))
    targets.at_most("Steps 30 degrees off, the worst of 40 (rad RMS)", max(errors), 0.02)
    frames, pipeline = simulated_frames("steps", None, 4), Pipeline("steps")
    targets.note("A set of four at 512x512 (ms)", median_ms(lambda: list(map(pipeline, frames))))


def cost():
    frame = simulated_frames("holo", None, 1)[0]
    boxes = {
        f"r{n}": {"box": [40 + 240 * (n % 4), 200 + 400 * (n // 4), 200, 200]} for n in range(8)
    }
    pipeline = Pipeline("holo", wavelength_nm=633, pixel_um=0.2, regions=boxes, zero="r0")
    added = []
    with tempfile.TemporaryDirectory() as folder, Log(Path(folder) / "a.csv") as log:
        for _ in range(200):
            result = pipeline(frame)
            began = time.perf_counter()
            log.write(result)
            added.append(result.timings_ms["measure"] + (time.perf_counter() - began) * 1e3)
    targets.at_most("Eight regions of 200 px, a zero and a log add (ms)", np.median(added), 0.5)


PARTS = {part.__name__: part for part in (cell, live_plate, bulge, focus, steps, cost)}
for chosen in sys.argv[1:] or PARTS:
    PARTS[chosen]()
targets.finish()
