"""Unix time that is fine enough for latencies, also where the system's clock ticks coarsely."""

import time
from functools import cache

_FINE_NS = 100_000  # a tick this short is nothing beside a budget of 21 ms


class Clock:
    """The system's clock, with the performance counter filling in between its ticks.

    Before Python 3.13, `time.time_ns` on Windows moves in steps of 15.6 ms.
    """

    def __init__(self) -> None:
        ticks = [_next_tick() for _ in range(3)]
        self._tick_ns = min(ticks[1] - ticks[0], ticks[2] - ticks[1])
        self._offset_ns = ticks[2] - time.perf_counter_ns()

    def now_ns(self) -> int:
        wall = time.time_ns()
        if self._tick_ns < _FINE_NS:
            return wall
        counter = time.perf_counter_ns()
        # The true time lies within a tick after `wall`. Outside that, the clock drifted or was set.
        if not 0 <= counter + self._offset_ns - wall <= 2 * self._tick_ns:
            self._offset_ns = wall - counter
        return counter + self._offset_ns


def _next_tick() -> int:
    before = time.time_ns()
    while (now := time.time_ns()) == before:
        pass
    return now


_clock = cache(Clock)


def now_ns() -> int:
    """Return Unix time in nanoseconds."""
    return _clock().now_ns()
