"""Helpers that several test files use."""

import io
import logging
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import Future
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pytest

from fringeline.acquire.files import open_stack
from fringeline.cli.app import dispatch
from fringeline.store.recording.format import DAMAGE_LOGGER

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


def inline(*arguments, cwd=".", check=False):
    """As `cli`, but in this process, which saves seconds of start-up.

    Signals, limits, the environment, the terminal and what libraries print need `cli`.
    """
    words, out, errors = ["fringeline", *map(str, arguments)], io.StringIO(), io.StringIO()
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("fringeline", DAMAGE_LOGGER)):
            stack.enter_context(patch.object(logger, "handlers", []))
            stack.callback(logger.setLevel, logger.level)
        stack.enter_context(patch.object(sys, "argv", words))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Cyclopts application invoked without tokens")
        with (
            chdir(cwd),
            redirect_stdout(out),
            redirect_stderr(errors),
            pytest.raises(SystemExit) as ended,
        ):
            dispatch()
    if isinstance(status := ended.value.code, str):
        print(status, file=errors)
        status = 1
    assert not (check and status), errors.getvalue()
    return subprocess.CompletedProcess(words, status, out.getvalue(), errors.getvalue())


def wait_for_subscription(endpoint):
    """Waits until a live Receiver of this process is connected, for results and then for beats."""
    port = int(endpoint.rpartition(":")[2])

    def connections():
        ours = psutil.Process().net_connections()
        return sum(each.status == "ESTABLISHED" and each.raddr.port == port for each in ours)

    wait_until(lambda: connections() >= 2, 120)


def logged_frames(recording):
    log = recording / "frames.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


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
