"""Split work that releases the GIL over the cores that the calling thread may use."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

MOST_THREADS = 256
_calling = threading.local()


@cache
def usable_cores() -> int:
    """Return how many cores this process may use, within its affinity and its container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return min(cores, MOST_THREADS)


def share() -> int:
    """Return how many threads the work in hand may use."""
    return getattr(_calling, "share", None) or usable_cores()


@contextmanager
def sharing(threads: int) -> Iterator[None]:
    """Let the calling thread's work use this many threads during the block."""
    before, _calling.share = getattr(_calling, "share", None), threads
    try:
        yield
    finally:
        _calling.share = before


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Return this process's pool; a fork does not inherit the threads. They start on demand."""
    return ThreadPoolExecutor(MOST_THREADS, "fringeline-helper")


def split_if_large(work: Callable[[int, int], None], length: int, pixels: int) -> None:
    """Do as `split`, unless light work on so few pixels is done before a helper could start."""
    split(work, length, 1 if pixels > 200_000 else max(length, 1))


def split(work: Callable[[int, int], None], length: int, block: int = 1) -> None:
    """Call `work(first, last)` at the same time on ranges that make up range(length).

    The ranges are cut at multiples of `block`, and their number is `share()`. So `work` must treat
    each block alike whichever range it is in, or results would depend on the number of threads.
    """
    blocks = -(-length // block)
    count = max(min(share(), blocks), 1)
    cuts = [min(-(-blocks * piece // count) * block, length) for piece in range(count + 1)]
    others = [_helpers(os.getpid()).submit(work, *span) for span in pairwise(cuts[1:])]
    try:
        work(*cuts[:2])
        for other in others:
            other.result()
    except Exception:
        wait(others)  # they write into the caller's arrays
        raise
