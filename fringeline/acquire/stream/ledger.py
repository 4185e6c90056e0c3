"""Count the frames that were sent while a receiver listened, and never reached it."""

from dataclasses import dataclass

from fringeline.common.messages import Stamp

_STREAMS = 64  # that are remembered; an older one's count stands as it is


@dataclass
class _Span:
    """The sequence numbers of one stream that the receiver answers for: `first` up to `end`."""

    first: int
    end: int
    announced: int = 0  # where the sender says that it has got to
    last: int = -1  # the newest arrival
    arrived: int = 0
    takes_turns: bool = False  # it has come back after another stream

    @property
    def missing(self) -> int:
        return max(self.end - self.first - self.arrived, 0)

    def settle(self) -> int:
        before, self.end = self.missing, max(self.end, self.announced)
        return self.missing - before


class Ledger:
    """Methods that return a number give the change in the count of missing frames.

    A beat may overtake the frames that it tells of, so those count only once they are `settle`d.
    """

    def __init__(self) -> None:
        self._spans: dict[str, _Span] = {}
        self._newest = ""  # the stream of the last arrival

    def _span(self, stamp: Stamp) -> _Span:
        span = self._spans.pop(stamp.stream, None) or _Span(stamp.sequence, stamp.sequence)
        self._spans[stamp.stream] = span
        if len(self._spans) > _STREAMS:
            del self._spans[next(iter(self._spans))]
        return span

    def arrive(self, stamp: Stamp) -> int:
        if stamp.sequence <= self._span(stamp).last:  # the sender counts from the start again
            del self._spans[stamp.stream]
        span = self._span(stamp)
        before = span.missing
        span.takes_turns |= span.arrived > 0 and self._newest != stamp.stream
        self._newest = stamp.stream
        span.first, span.end = min(span.first, stamp.sequence), max(span.end, stamp.sequence + 1)
        span.last, span.arrived = stamp.sequence, span.arrived + 1
        return span.missing - before

    def takes_turns(self, stream: str) -> bool:
        return self._spans[stream].takes_turns

    def announce(self, following: Stamp) -> None:
        self._span(following).announced = following.sequence

    def settle(self, but: str | None = None) -> int:
        """Give up on the frames that were announced and have not come, but for one stream's."""
        return sum(span.settle() for stream, span in self._spans.items() if stream != but)
