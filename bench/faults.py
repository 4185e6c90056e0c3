"""Overload, restarts, Ctrl-C and random kills, with real processes on loopback."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from common import Targets
from streaming import COMMAND

from fringeline import Receiver, Recording, Sender
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.pipeline.mode import simulated_frames
from fringeline.run.bench.session import open_session

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from chaos import FRAMES, losses

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=100, help="of random kills")
parser.add_argument("--seed", type=int, default=100, help="of the first round")
given = parser.parse_args()
targets, frames = Targets(), simulated_frames("phase", (512, 512), 2)

with open_session("phase", {}, frames, viewer=False, record=False) as (session, _):
    busy_ms = np.median([o.latency_ms - o.timings_ms["receive"] for o in session.burst(60, 20)])
    rate = 5e3 / busy_ms
    session.burst(round(2 * rate), rate)
    before = session.peak_bytes
    outcomes = session.burst(round(8 * rate), rate)
    ages = [o.latency_ms for o in outcomes]
    loaded_ms = np.median([o.latency_ms - o.timings_ms["receive"] for o in outcomes])
    targets.at_most(
        "At 5x the rate: p99 of a result's age, in processing times",
        np.percentile(ages, 99) / loaded_ms,
        3,
    )
    targets.at_most("At 5x the rate: memory growth (%)", 100 * (session.peak_bytes / before - 1), 5)


def seconds_to_result(sender, viewer):
    """From now until a frame that is sent from now on comes out."""
    began, first = time.monotonic(), time.time_ns()
    while not ((result := viewer.receive(0.025)) and result.stamp.time_ns >= first):
        sender.send(frames[0])
    return time.monotonic() - began


with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    source, results = free_endpoint(), free_endpoint()

    def launch(*arguments):
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        process = stack.enter_context(psutil.Popen([*COMMAND, *arguments], cwd=folder, **quiet))
        stack.callback(lambda: process.poll() is None and process.kill())
        return process

    run = "run", "phase", "--from", source, "--publish", results
    pipeline = launch(*run)
    with Sender(source) as sender, Receiver(results) as viewer:
        seconds_to_result(sender, viewer)
    with Sender(source) as sender, Receiver(results) as viewer:
        targets.at_most(
            "Flow after a new sender and viewer (s)", seconds_to_result(sender, viewer), 2
        )
        pipeline.kill()
        pipeline.wait()
        while sender.wait_for_receiver(0):
            time.sleep(0.01)
        pipeline = launch(*run, "--record", "a.zarr")
        sender.wait_for_receiver()
        targets.at_most(
            "Flow after a new pipeline is ready (s)", seconds_to_result(sender, viewer), 2
        )
    np.save(folder / "many.npy", np.repeat(frames[:1], 400, axis=0))
    for name, wait_s, arguments in (
        ("run, recording", 0, None),
        ("send", 2, ("send", "simulator", "--to", source)),
        ("view", 3, ("view", results, "--screenshot", "never.png")),
        ("demo", 5, ("demo", "--headless", "--frames", "9999")),
        ("process", 4, ("process", "phase", "many.npy", "-o", "o.npz", "--denoise", "wpdnet")),
        ("process --workers", 8, ("process", "phase", "many.npy", "-o", "o.npz", "--workers", "2")),
        ("bench", 5, ("bench", "phase")),
        ("train", 12, ("train", "wpdnet-fast", "-o", "m.onnx")),
    ):
        process = launch(*arguments) if arguments else pipeline
        time.sleep(wait_s)
        family, began = [process, *process.children(recursive=True)], time.monotonic()
        process.send_signal(signal.SIGINT)
        process.wait()
        while (
            any(p.is_running() and p.status() != "zombie" for p in family[1:])
            and time.monotonic() - began < 5
        ):
            time.sleep(0.02)
        targets.at_most(f"Ctrl-C until no process is left: {name} (s)", time.monotonic() - began, 1)
    targets.at_least("Frames in the interrupted recording", len(Recording(folder / "a.zarr")), 1)

lost = 0
for done, count in enumerate(losses(range(given.seed, given.seed + given.rounds)), 1):
    lost += count
    print(f"After {done} rounds: {lost} frames lost.", flush=True)
targets.at_most(f"Lost in {given.rounds} rounds of {FRAMES} lossless frames", lost, 0)
targets.finish()
