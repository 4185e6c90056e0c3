"""Real sensors' streams from send to result, and the first result after an install."""

import os
import subprocess
import time
from tempfile import TemporaryDirectory

import numpy as np
from common import DATA, OUT, Targets
from streaming import COMMAND, bench
from workloads import eight_bits, real_spectra

from fringeline.pipeline.mode import simulated_frames

LINES_A_SECOND = 100_000
targets, source = Targets(), OUT / "sensor.npy"
OUT.mkdir(exist_ok=True)

np.save(source, eight_bits(2048, 2448)())
runs = [bench("holo", 400, "--source", source) for _ in range(3)]
for report in runs:
    targets.note("5 MP holograms at 40 frames/s: p50 (ms)", report["latency_ms"]["p50"])
    targets.note("  frames dropped", report["dropped"])
targets.at_most("  p99, best of three (ms)", min(r["latency_ms"]["p99"] for r in runs), 21)

if spectra := real_spectra(1000)():
    np.save(source, spectra)
    options = "--source", source, "--calibration", DATA / "oct/spectra/calib.json"
    rate = max(bench("spectra", 200, *options)["sustained_fps"] for _ in range(3))
    targets.at_least("Real spectra: A-scans a second, best of three", 1000 * rate, LINES_A_SECOND)

for mode in ("holo", "phase", "oct", "spectra"):
    np.save(source, simulated_frames(mode, count=1))
    with TemporaryDirectory() as empty:
        began, command = time.monotonic(), [*COMMAND, "process", mode, source, "-o", "a.npz"]
        cold = os.environ | {"NUMBA_CACHE_DIR": empty}
        subprocess.run(command, env=cold, cwd=empty, check=True, capture_output=True)
        seconds = time.monotonic() - began
    targets.at_most(f"{mode}: the first result, with nothing compiled (s)", seconds, 10)
targets.finish()
