"""Run streams through the product's own commands, in separate processes."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from fringeline.acquire.stream.endpoints import free_endpoint

COMMAND = [sys.executable, "-m", "fringeline"]


def bench(mode: str, frames: int, *options: object) -> dict:
    """The report of `fringeline bench`, whether or not it held the budget."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        words = "bench", mode, "--frames", frames, "--quick", "--report", report, *options
        subprocess.run([*COMMAND, *map(str, words)], capture_output=True)
        return json.loads(report.read_text())


def stream(source: str, mode: str, frames: int, *options: str) -> tuple[dict, list[float]]:
    """The run's report, and its resident memory in MB once a second."""
    endpoint = free_endpoint()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        sender = subprocess.Popen([*COMMAND, "send", source, "--to", endpoint, "--loop"])
        ends = "--from", endpoint, "--publish", "tcp://127.0.0.1:*"
        limits = "--frames", str(frames), "--report", str(report)
        try:
            with psutil.Popen([*COMMAND, "run", mode, *ends, *limits, *options]) as run:
                memory = []
                while run.poll() is None:
                    memory.append(run.memory_info().rss / 1e6)
                    time.sleep(1)
        finally:
            sender.terminate()
            sender.wait()
        return json.loads(report.read_text()), memory[:-1]
