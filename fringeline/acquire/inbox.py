"""The bounded queue between the receiving thread and the reader, and its bookkeeping."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass, replace

from fringeline.acquire import wire
from fringeline.messages import Frame, Result, Stamp

log = logging.getLogger(__name__)
_COMPLAIN_EVERY_S = 5.0


@dataclass
class Counts:
    received: int = 0  # well-formed messages that arrived
    dropped: int = 0  # overtaken by a newer one here, or missing from the sequence
    rejected: int = 0  # malformed, or unusable as a frame


class Inbox:
    def __init__(self, keep: int | None, channel: int | None) -> None:
        self.counts, self.changed = Counts(), threading.Condition()
        self.waiting: deque[Frame | Result] = deque(maxlen=keep)
        self.last: Stamp | None = None
        self.complete = self.failed = False  # nothing more will come; and why
        self._channel, self._run = channel, 0
        self._complained_at = -_COMPLAIN_EVERY_S

    def decode(self, parts: list[memoryview]) -> Frame | Result | wire.End | wire.Malformed:
        try:
            return wire.decode(parts, self.last.sequence + 1 if self.last else 0, self._channel)
        except wire.Malformed as error:
            return error

    def new_run(self) -> None:
        """Other programs do not name their streams, so a restart has to be inferred."""
        self._run += 1

    def put(self, message: Frame | Result | wire.End | wire.Malformed) -> None:
        with self.changed:
            if isinstance(message, wire.End):
                self.last, self.complete = message.stamp, self.waiting.maxlen is None
                self.failed = message.failed
            elif isinstance(message, wire.Malformed):
                if (
                    message.stamp
                    and self.last
                    and self._named(message.stamp).stream == self.last.stream
                ):
                    self._count_gap(self._named(message.stamp))
                self.reject(str(message))
            else:
                if (
                    not message.stamp.stream
                    and self.last
                    and message.stamp.sequence < self.last.sequence
                ):
                    self.new_run()
                message = replace(message, stamp=self._named(message.stamp))
                self._count_gap(message.stamp)
                self.counts.received += 1
                self.counts.dropped += len(self.waiting) == self.waiting.maxlen
                self.waiting.append(message)
                self.complete = False
            self.changed.notify_all()

    def _named(self, stamp: Stamp) -> Stamp:
        return stamp if stamp.stream else replace(stamp, stream=f"run {self._run}")

    def _count_gap(self, stamp: Stamp) -> None:
        if self.last and self.last.stream == stamp.stream:
            self.counts.dropped += max(stamp.sequence - self.last.sequence - 1, 0)
        self.last = stamp

    def reject(self, reason: str) -> None:
        with self.changed:
            self.counts.rejected += 1
        if time.monotonic() - self._complained_at > _COMPLAIN_EVERY_S:
            self._complained_at = time.monotonic()
            log.warning("%s Skipped (%d so far).", reason, self.counts.rejected)
