"""Count a run's sets of frames and its seconds, by which a recording chooses what it keeps."""

from typing import TypeVar

from fringeline.common.messages import Stamp

UNTIMED_PERIOD_NS = 25_000_000  # frames without times count as 40 a second, as `send` plays them
_STREAMS = 256  # that are remembered; an older one that comes back starts afresh
_Value = TypeVar("_Value")


def remember(table: dict[str, _Value], stream: str, value: _Value) -> None:
    """Note a stream's value in a table that keeps only the latest streams."""
    table.pop(stream, None)
    table[stream] = value
    if len(table) > _STREAMS:
        del table[next(iter(table))]


class Sets:
    """Counts each stream's complete sets. In most modes every frame is a set."""

    def __init__(self) -> None:
        self._streams: dict[str, tuple[int, bool]] = {}
        self.between = True  # whether the last frame of any stream ended a set

    def place(self, stream: str) -> tuple[int, bool]:
        """Return the number of the set that a stream's next frame is in, and if it is its first."""
        return self._streams.get(stream, (0, True))

    def count(self, stream: str, withheld: bool) -> None:
        self.between = not withheld
        remember(self._streams, stream, (self.place(stream)[0] + self.between, self.between))


class StampClock:
    """A time from the frames' stamps that never runs backwards, whatever their senders' clocks."""

    def __init__(self) -> None:
        self._last: tuple[Stamp, int] | None = None
        self._streams: dict[str, tuple[Stamp, int]] = {}

    def tick(self, stamp: Stamp) -> int:
        """Return the nanoseconds from the first frame to this one."""
        now = 0
        if self._last:
            before, then = self._streams.get(stamp.stream, self._last)
            if 0 < before.time_ns <= stamp.time_ns:
                elapsed = stamp.time_ns - before.time_ns
            else:
                frames = stamp.sequence - before.sequence if stamp.stream == before.stream else 1
                elapsed = max(frames, 1) * UNTIMED_PERIOD_NS
            now = max(then + int(elapsed), self._last[1])
        self._last = stamp, now
        remember(self._streams, stamp.stream, self._last)
        return now
