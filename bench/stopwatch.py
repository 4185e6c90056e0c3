"""Time one workload for `wide.py`, with whichever version of Fringeline is on the path.

It uses only what every release has. The arguments are the interface, the mode, a .npy file of
frames and a TOML file of settings. It prints the ms a frame, and those of the FFT timed in turn.
"""

import json
import subprocess
import sys
import time
import tomllib
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from scipy import fft

COMMAND = [sys.executable, "-m", "fringeline"]
SECONDS = 1.5
interface, mode, source, config = sys.argv[1:]
frames, folder = np.load(source), Path(source).parent
settings = tomllib.loads(Path(config).read_text())
in_set = 4 if mode == "steps" else settings.get("repeats", 1)
unit = partial(fft.rfft if mode == "spectra" else fft.rfft2, frames[0].real.astype("f4"), workers=2)


def ms(work) -> float:
    began = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - began)


def library() -> dict:
    from fringeline import Pipeline

    pipeline, results, ours, units = Pipeline(mode, **settings), [], [], []

    def one_set() -> None:
        for _ in range(in_set):
            result = pipeline(frames[len(results) % len(frames)])
            results.append(result and result.timings_ms)

    for _ in range(3):
        one_set()
    while sum(ours) < 1e3 * SECONDS or len(ours) < 5:
        units.append(ms(unit))
        ours.append(ms(one_set))
    timings = list(filter(None, results))[3:]
    stages = {name: median(each.get(name, 0) for each in timings) for name in timings[-1]}
    return {"ms": median(ours) / in_set, "unit_ms": median(units), "stages": stages}


def run(*arguments: object) -> None:
    command = [*COMMAND, *map(str, arguments), "--config", config, "--overwrite"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "over the budget" not in done.stderr and "not processed" not in done.stderr:
        done.check_returncode()


def process() -> dict:
    """The difference between a long stack and a short one leaves start-up out."""
    more = int(np.clip(2e8 // frames[0].size // 4 * 4, 8, 400))
    times = []
    for count in (4, 4, 4 + more):
        np.save(folder / "stack.npy", frames[np.arange(count) % len(frames)])
        times.append(
            ms(partial(run, "process", mode, folder / "stack.npy", "-o", folder / "o.npz"))
        )
    return {"ms": (times[2] - times[1]) / more, "unit_ms": median(ms(unit) for _ in range(15))}


def live() -> dict:
    """The median from send to result, at a rate that leaves no queue."""
    fps = min(40, 500 / library()["ms"] / in_set)  # `bench` counts sets
    count, report = round(max(3 * fps, 8)), folder / "report.json"
    options = "--source", source, "--frames", count, "--fps", fps, "--report", report
    searches = b"--quick" in subprocess.check_output([*COMMAND, "bench", "--help"])
    run("bench", mode, *options, *["--quick"] * searches)
    latency = json.loads(report.read_text())["latency_ms"]
    return {"ms": latency["p50"], "unit_ms": median(ms(unit) for _ in range(15))}


print(json.dumps({"library": library, "process": process, "live": live}[interface]()))
