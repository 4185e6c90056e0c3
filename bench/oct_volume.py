"""A volume of 512 B-scans of 512x512 at 40 frames/s, from send to result, recorded and not."""

import tempfile
from pathlib import Path

import numpy as np
from common import Targets
from streaming import stream

from fringeline.pipeline.mode import simulated_frames

targets = Targets()
with tempfile.TemporaryDirectory() as folder:
    np.save(scans := Path(folder) / "scans.npy", simulated_frames("oct"))
    recorded = "--record", f"{folder}/a.zarr", "--record-arrays", "denoised"
    for name, options in (("En face", ()), ("En face and recorded", recorded)):
        report, memory = stream(str(scans), "oct", 600, "--bscans-per-volume", "512", *options)
        for quantile in ("p50", "p99"):
            targets.at_most(f"{name}: {quantile} (ms)", report["latency_ms"][quantile], 21)
        targets.note("  frames dropped", report["dropped"])
        targets.at_most("  memory (MB)", max(memory), 1500)
targets.finish()
