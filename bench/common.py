"""What the benchmark scripts share."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from fringeline.common.hardware import describe_cpu

DATA = Path(__file__).parents[2] / "shared" / "data"
OUT = Path(__file__).parent / "out"


def real_frame(name: str) -> np.ndarray:
    from fringeline.acquire.files import open_stack

    if not (DATA / name).exists():
        sys.exit(f"This benchmark needs {DATA / name}; docs/benchmarks.md lists the sources.")
    return next(iter(open_stack(DATA / name)))


def median_ms(work: Callable[[], object], repeats: int = 30) -> float:
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e3


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    for row in rows:
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


class Targets:
    """Each figure beside its target. `finish` exits with 1 if any was missed."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, float, str, str]] = []

    def at_most(self, name: str, value: float, limit: float) -> None:
        self._rows.append(
            (name, float(value), f"<= {limit}", "met" if value <= limit else "MISSED")
        )

    def at_least(self, name: str, value: float, limit: float) -> None:
        self._rows.append(
            (name, float(value), f">= {limit}", "met" if value >= limit else "MISSED")
        )

    def note(self, name: str, value: float) -> None:
        self._rows.append((name, float(value), "", ""))

    def finish(self) -> None:
        table(("Figure", "Measured", "Target", ""), self._rows)
        print(f"\n{describe_cpu()}")
        sys.exit(any(row[3] == "MISSED" for row in self._rows))
