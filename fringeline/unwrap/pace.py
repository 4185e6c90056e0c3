"""Tell from a stream's stamps how many frames have gone by, seen or not."""

from dataclasses import dataclass

_REMEMBERED = 9  # periods, whose median is the camera's
_FEWEST = 3  # periods that show a pace
_JITTER = 0.2  # the middle half of a camera's periods lies within this share of their median
_PAUSE = 2.0  # times the expected interval; anything shorter is a late frame


@dataclass(frozen=True)
class Pace:
    """Where a stream has got to, in frames since its first."""

    by_count: float = 0.0  # from the sequence numbers
    by_time: float = 0.0  # the same, plus the pauses that only the times show
    sequence: int | None = None  # of the last frame; None before a stream's first
    time_ns: int = 0
    periods_ns: tuple[float, ...] = ()

    def after(self, sequence: int, time_ns: int) -> "Pace":
        """Return the pace at the next frame. Without rising numbers, frames are consecutive."""
        frames = 1 if self.sequence is None else max(int(sequence) - self.sequence, 1)
        elapsed_ns, periods = int(time_ns) - self.time_ns, self.periods_ns
        by_time = float(frames)
        if self.time_ns and elapsed_ns > 0:
            if (period := self._period_ns()) and elapsed_ns > _PAUSE * frames * period:
                by_time = elapsed_ns / period
            periods = *periods[1 - _REMEMBERED :], elapsed_ns / frames
        return Pace(
            self.by_count + frames, self.by_time + by_time, int(sequence), int(time_ns), periods
        )

    def _period_ns(self) -> float | None:
        """Return the time from frame to frame, if that is regular."""
        if (count := len(self.periods_ns)) < _FEWEST:
            return None
        ordered = sorted(self.periods_ns)
        low, middle, high = ordered[count // 4], ordered[count // 2], ordered[-1 - count // 4]
        return middle if max(high - middle, middle - low) < _JITTER * middle else None
