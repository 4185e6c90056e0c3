"""`fringeline bench` for each mode: three runs headless, then beside the viewer and recording.

The runs beside the viewer need a display. On a processor with bf16, fp32 is run as well.
"""

import subprocess
import sys

from common import Targets, median_ms, table
from streaming import COMMAND, bench

from fringeline.engine.cpu import has_bf16
from fringeline.viewer.launch import has_display

FRAMES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
targets = Targets()


def rows():
    for mode in ("phase", "holo", "oct"):
        runs = [("headless", bench(mode, FRAMES)) for _ in range(3)]
        best = min(report["latency_ms"]["p99"] for _, report in runs)
        targets.at_most(f"{mode}: p99, best of three (ms)", best, 21)
        targets.at_most(
            f"{mode}: first result after launch (s)", min(r["cold_start_s"] for _, r in runs), 3
        )
        if mode == "holo":
            recorded = [("recording", bench(mode, FRAMES, "--record")) for _ in range(3)]
            added = min(report["latency_ms"]["p99"] for _, report in recorded) - best
            targets.at_most("holo: recording adds to p99, best of three each (ms)", added, 2)
            runs += recorded
        if has_display():
            viewed = [("beside the viewer", bench(mode, FRAMES, "--viewer")) for _ in range(3)]
            best = min(report["latency_ms"]["p99"] for _, report in viewed)
            targets.at_most(f"{mode}: p99 beside the viewer, best of three (ms)", best, 21)
            runs += viewed
        if has_bf16():
            runs.append(("fp32", bench(mode, FRAMES, "--precision", "fp32")))
        for label, report in runs:
            stages = ", ".join(f"{name} {ms['p50']}" for name, ms in report["stages_ms"].items())
            latency = report["latency_ms"]
            figures = (report[key] for key in ("dropped", "sustained_fps", "memory_mb"))
            yield mode, label, latency["p50"], latency["p99"], *figures, stages


table(("Mode", "Run", "p50", "p99", "Dropped", "Frames/s", "MB", "Stages, p50"), rows())
help_ms = median_ms(lambda: subprocess.run([*COMMAND, "--help"], capture_output=True), 5)
targets.at_most("--help (s)", help_ms / 1e3, 0.5)
targets.finish()
