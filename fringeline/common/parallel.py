"""Split work that releases the GIL over two threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import getpid


@cache
def _helper(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork does not inherit the thread."""
    return ThreadPoolExecutor(1, "fringeline-helper")


def in_two(work: Callable[[int, int], None], count: int) -> None:
    """Call `work(first, last)` on both halves of range(count), at the same time."""
    other = _helper(getpid()).submit(work, count // 2, count)
    try:
        work(0, count // 2)
    finally:
        other.result()
