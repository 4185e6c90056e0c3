"""Take a snapshot before each frame at which a recording may take up again after a gap."""

from collections import deque

from fringeline.common.messages import Stamp
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.job import Job
from fringeline.store.recording.counting import Sets, StampClock
from fringeline.store.recording.format import RAW, Choices, Snapshot

# A snapshot waits for the frames in flight, so before an alarm there is one only now and then.
# A window begins early by up to this share of its length, and never by more than this time.
_EARLY_SHARE, _EARLY_S = 0.1, 1.0


class Snapshotter:
    """For each frame in order, call `before`, then make its job and `follow` that."""

    def __init__(self, pipeline: Pipeline, choices: Choices) -> None:
        self._pipeline, self._every, window_s = pipeline, choices.every, choices.around_alarm_s
        self._has_gaps = choices.keeps(RAW) and (choices.every > 1 or window_s is not None)
        self._spacing_ns = round(min((window_s or 0) * _EARLY_SHARE, _EARLY_S) * 1e9)
        self._sets, self._clock, self._due_ns = Sets(), StampClock(), 0
        self._in_flight: deque[Job] = deque()

    def before(self, stamp: Stamp, altered: bool) -> Snapshot | None:
        """Return the frame's snapshot, if it needs one. It does if the pipeline was `altered`."""
        now = self._clock.tick(stamp)
        if not (altered or self._may_resume(stamp.stream, now)):
            return None
        snapshot = self._pipeline.snapshot()
        if self._may_resume(stamp.stream, now):  # no longer a guess, with the earlier frames done
            self._due_ns = now + self._spacing_ns
            return snapshot
        return snapshot if altered else None

    def follow(self, job: Job) -> None:
        if self._has_gaps:
            self._catch_up()
            self._in_flight.append(job)

    def _catch_up(self) -> None:
        while self._in_flight and self._in_flight[0].done:
            if not (job := self._in_flight.popleft()).error:
                self._sets.count(job.frame.stamp.stream, job.work.withheld)

    def _may_resume(self, stream: str, now: int) -> bool:
        """Return whether a frame may begin a set that is kept after a gap."""
        if not self._has_gaps:
            return False
        self._catch_up()
        if self._every == 1:
            return now >= self._due_ns and (self._sets.between or bool(self._in_flight))
        number, is_first = self._sets.place(stream)
        # Each frame in flight may end a set.
        if unknown := sum(job.frame.stamp.stream == stream for job in self._in_flight):
            return (number + unknown) // self._every > number // self._every
        return is_first and number % self._every == 0
