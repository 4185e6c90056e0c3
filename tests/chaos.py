"""Rounds of a lossless, recorded stream whose two ends are killed and paused at random."""

import random
import signal
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support import COMMAND, wait_until

from fringeline import Recording
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.store.recording.reader import is_recording

FRAMES = 400


def losses(seeds):
    """Yields each round's lost frames. Three run at a time, beside a process that never rests."""

    def play(seed):
        with TemporaryDirectory() as folder:
            return _lost_in_a_round(seed, Path(folder))

    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            with ThreadPoolExecutor(3) as pool:  # every wait in a round has its limit
                yield from pool.map(play, seeds)
        finally:
            busy.kill()


def _lost_in_a_round(seed, folder, blows=4):
    """How many frames are in no recording, or are wrong there."""
    chance, endpoint, names = random.Random(seed), free_endpoint(), count()
    frames = np.random.default_rng(seed).uniform(-3, 3, (FRAMES, 48, 64)).astype(np.float32)
    np.save(folder / "frames.npy", frames)
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("ab"))

        def launch(*command):
            process = stack.enter_context(
                subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            )
            stack.callback(process.kill)
            return process

        def start(end):
            if end == "send":
                return launch(*COMMAND, "send", "frames.npy", "--to", endpoint, "--lossless")
            options = "--lossless", "--denoise", "none", "--record", f"{next(names)}.zarr"
            return launch(*COMMAND, "run", "phase", "--from", endpoint, *options)

        def lines():
            return sum(path.read_bytes().count(b"\n") for path in folder.glob("*/frames.jsonl"))

        def sent_all():
            status = {end: process.poll() for end, process in ends.items()}
            assert not any(status.values()), (folder / "log").read_text()
            return status["send"] == 0

        ends = {end: start(end) for end in ("send", "run")}
        for _ in range(blows):
            goal = lines() + chance.randrange(1, FRAMES // (blows + 1))
            wait_until(lambda goal=goal: lines() >= goal or sent_all(), 240)
            end = chance.choice(("send", "run", "run"))
            blow = chance.choice((signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP))
            ends[end].send_signal(blow)
            if blow == signal.SIGSTOP:
                time.sleep(chance.uniform(0.1, 2))
                ends[end].send_signal(signal.SIGCONT)
            else:
                ends[end].wait(60)
                ends[end] = start(end)
            if end == "send" and ends["run"].poll() == 0:  # the blow came after the last frame
                ends["run"] = start("run")
        wait_until(sent_all, 240)
        # The sender has been told that all is stored, so not even this may cost a frame.
        ends["run"].kill()
    return _lost(folder, frames)


def _lost(folder, frames):
    """A killed sender's stream must be whole as far as it goes, and the last one to its end."""
    streams = defaultdict(set)
    for path in filter(is_recording, sorted(folder.glob("*.zarr"), key=lambda p: int(p.stem))):
        for frame in Recording(path):
            if np.array_equal(frame.pixels, frames[frame.stamp.sequence]):
                streams[frame.stamp.stream].add(frame.stamp.sequence)
    *earlier, last = streams.values()
    return sum(max(stream) + 1 - len(stream) for stream in earlier) + FRAMES - len(last)
