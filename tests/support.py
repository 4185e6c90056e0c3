"""Helpers that several test files use."""

import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest

from fringeline.acquire.files import open_stack

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "fringeline"]


def real_path(name):
    if not (DATA / name).exists():
        pytest.skip(f"the real data set is not at {DATA}")
    return DATA / name


def real_frame(name):
    return next(iter(open_stack(real_path(name))))


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def in_background(work, *arguments):
    """Gives a future. Unlike a pool's thread, this one is never joined, so it can hang nothing."""

    def run():
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    future = Future()
    threading.Thread(target=run, daemon=True).start()
    return future


def cli(*arguments, timeout_s=240, **keywords):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, **keywords)


def bump(shape, height=3.0, width=0.1, at=(0.45, 0.55)):
    """A Gaussian given in shares of the frame, so it can be sampled on any grid."""
    y, x = (np.arange(n) / n for n in shape)
    squared = (y[:, None] - at[0]) ** 2 + (x - at[1]) ** 2
    return (height * np.exp(-squared / (2 * width**2))).astype(np.float32)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def wrong_pixels(unwrapped, truth):
    turns = np.rint((unwrapped - truth) / (2 * np.pi))
    return int(np.count_nonzero(turns != np.median(turns)))
