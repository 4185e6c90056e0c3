"""Calibration from real and simulated mirrors, and from a sample; and the real volume's streaks."""

import logging
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, Targets, real_frame, table
from scipy import signal

from fringeline import Pipeline
from fringeline.preprocess.oct.calibration import Calibration, even_positions
from fringeline.preprocess.oct.point_spread import peak_of, profile, transform_limit
from fringeline.run.calibrate import calibrate
from fringeline.simulate.spectrometer import Spectrometer

SYSTEMS = {
    "840 nm": Spectrometer(),
    "1300 nm, 2048 px, reversed": Spectrometer(2048, (1400, 1200), (-0.05, 0.02), 0, (-60, 15)),
    "swept, with ripple": Spectrometer(1024, (1010, 1110), (0.1, 0), 0.002, (5, 1), 0.9, 0.2),
    "narrow source": Spectrometer(source=0.3),
    "no dispersion": Spectrometer(dispersion_rad=(0, 0)),
    "noisy": Spectrometer(noise=40),
}
MIRRORS = {  # as shares of the depth range
    "each side": (0.15, -0.3),
    "three depths": (0.1, 0.35, 0.6),
    "five, mixed": (-0.5, -0.12, 0.2, 0.45, 0.7),
}


def worst_excess(system: Spectrometer, calibration: Calibration, rng: np.random.Generator) -> float:
    """Return by how many percent fresh mirrors at 18 depths exceed the true limit, at most."""
    even, worst = even_positions(1 / system.wavelengths_nm), -np.inf
    for depth in np.outer((1, -1), np.linspace(0.05, 0.85, 9)).ravel() * system.samples / 2:
        spectra = system.mirror(rng, depth, 4, 1000)
        peaks = [peak_of(profile(spectra, calibration, sign), abs(depth) / 2) for sign in (1, -1)]
        limit = transform_limit(np.abs(system.fringes(np.array([depth]))[0]), even)
        worst = max(worst, max(peaks, key=lambda peak: peak.decibels).width / limit)
    return 100 * (worst - 1)


def streaks(path: Path) -> float:
    """Return what whole B-scans add to the real volume's projection, over what chance adds.

    Both are second differences between B-scans, in the two halves of the plain part of the sample.
    """
    pipeline = Pipeline("spectra", calibration=path, denoise="none")
    volume = np.load(DATA / "oct/spectra/volume.npz")["spectra"]
    steps = np.diff([pipeline(frame)["cleaned"].mean(0)[4:48] for frame in volume], 2, axis=0)
    left, right = (half.mean(1) for half in np.split(steps, 2, axis=1))
    return float((left + right).std() / (left - right).std())


logging.disable(logging.WARNING)
targets, rng, rows = Targets(), np.random.default_rng(0), []
for name, system in SYSTEMS.items():
    row = []
    for shares in MIRRORS.values():
        files = {str(at): system.mirror(rng, at * system.samples / 2, 8) for at in shares}
        row.append(worst_excess(system, calibrate(files).calibration, rng))
    start = Calibration(wavelengths_nm=system.wavelengths_nm.tolist())
    if any(system.dispersion_rad):
        start = calibrate({"sample": system.tissue(rng, 80)}, start).calibration
    rows.append((name, *row, worst_excess(system, start, rng)))
table(("Widest peak over the limit (%)", *MIRRORS, "sample and wavelengths"), rows)
targets.at_most("Simulated mirrors, over the limit (%)", max(max(row[1:-1]) for row in rows), 5)
targets.note("Simulated sample, over the limit (%)", max(row[-1] for row in rows))

mirrors = {name: real_frame(f"oct/spectra/{name}.npy") for name in ("mirror1", "mirror2")}
with tempfile.TemporaryDirectory() as folder:
    ours, theirs = Path(folder, "calib.json"), DATA / "oct/spectra/calib.json"
    ours.write_bytes(calibrate(mirrors).calibration.as_json())
    for name, frame in mirrors.items():
        widths = []
        for path in (ours, theirs):
            scan = Pipeline("spectra", calibration=path, denoise="none")(frame)["bscan"]
            amplitude = 10 ** (scan[20:, 0] / 20)
            widths.append(signal.peak_widths(amplitude, [amplitude.argmax()])[0][0])
        targets.at_most(f"Real {name} (bins)", widths[0], 2.4)
        targets.note("  with its authors' calibration", widths[1])
    targets.note("Real volume, steps between B-scans over chance", streaks(ours))
    targets.note("  with its authors' calibration", streaks(theirs))
targets.finish()
