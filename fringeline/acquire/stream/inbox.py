"""The bounded queue between the receiving thread and the reader, and its bookkeeping."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass

from fringeline.acquire.stream import wire
from fringeline.acquire.stream.ledger import Ledger
from fringeline.common.messages import Frame, Result, Stamp

log = logging.getLogger(__name__)
_COMPLAIN_EVERY_S = 5.0
_MOST_SOURCES = 32


@dataclass
class Counts:
    received: int = 0  # well-formed messages that arrived
    dropped: int = 0  # overtaken by a newer one here, or sent and never delivered
    rejected: int = 0  # malformed, or unusable as a frame


@dataclass
class Debt:
    """A message whose sender waits to hear that it is finished with."""

    stamp: Stamp | None
    route: list[bytes]  # a hub's way back to the sender
    finished: bool


class _Lanes:
    """Messages in order of arrival, of which each source keeps only its newest few."""

    def __init__(self, keep: int | None) -> None:
        self._keep, self._turns = keep, deque[str]()
        self._lanes: dict[str, deque[Frame | Result]] = {}

    def __len__(self) -> int:
        return len(self._turns)

    def put(self, source: str, message: Frame | Result) -> int:
        """Return how many messages were dropped. One that ousts another takes its turn."""
        lane = self._lanes.setdefault(source, deque(maxlen=self._keep))
        ousted = len(lane) == self._keep
        lane.append(message)
        if not ousted:
            self._turns.append(source)
        if self._keep and len(self) > _MOST_SOURCES * self._keep:
            self.take()
            return 1
        return int(ousted)

    def take(self) -> Frame | Result:
        source = self._turns.popleft()
        message = self._lanes[source].popleft()
        if not self._lanes[source]:
            del self._lanes[source]
        return message

    def clear(self) -> None:
        self._turns.clear()
        self._lanes.clear()


class Inbox:
    """With `keep`, that many messages wait from each source. Without, none is dropped."""

    def __init__(self, keep: int | None) -> None:
        self.counts, self.changed = Counts(), threading.Condition()
        self.waiting = _Lanes(keep)
        self.debts: deque[Debt] = deque()
        self.last: Stamp | None = None
        self.complete = self.failed = False  # nothing more will come; and why
        self.error: Exception | None = None  # what ended the link
        self.lossless, self._ledger = keep is None, Ledger()
        self._complained_at = -_COMPLAIN_EVERY_S

    def put(self, message: wire.Message, route: list[bytes] | None = None) -> None:
        with self.changed:
            if isinstance(message, wire.Beat):
                message = wire.Malformed("A beat came where frames were expected.")
            if isinstance(message, wire.End):
                self.last, self.complete, self.failed = message.stamp, self.lossless, message.failed
                self._ledger.announce(message.stamp)
                self.counts.dropped += self._ledger.settle()
            elif isinstance(message, wire.Malformed):
                self._note(message.stamp)
                self.reject(str(message))
            else:
                self._note(message.stamp)
                self.counts.received += 1
                # Outside a hub, a stream succeeds the last one unless it has come back before.
                stream = message.stamp.stream
                own = route or self._ledger.takes_turns(stream)
                self.counts.dropped += self.waiting.put(stream if own else "", message)
                self.complete = False
            if self.lossless:
                unread = isinstance(message, Frame | Result)
                self.debts.append(Debt(message.stamp, route or [], finished=not unread))
            self.changed.notify_all()

    def _note(self, stamp: Stamp | None) -> None:
        if stamp:
            self.counts.dropped += self._ledger.arrive(stamp)
            if self.last and self.last.stream != stamp.stream:
                self.counts.dropped += self._ledger.settle(but=stamp.stream)
            self.last = stamp

    def announce(self, following: Stamp) -> None:
        with self.changed:
            self._ledger.announce(following)

    def settle(self) -> None:
        """Count as dropped what the sender has told of, since it is no longer on its way."""
        with self.changed:
            self.counts.dropped += self._ledger.settle()

    def finish(self, stamp: Stamp) -> None:
        with self.changed:
            for debt in self.debts:
                debt.finished |= debt.stamp is stamp

    def take_finished(self) -> list[Debt]:
        """Return the messages that can be acknowledged: finished, with none unfinished before."""
        finished = []
        with self.changed:
            while self.debts and self.debts[0].finished:
                finished.append(self.debts.popleft())
        return finished

    def fail(self, error: Exception) -> None:
        with self.changed:
            self.error = error
            self.changed.notify_all()

    def reject(self, reason: str) -> None:
        with self.changed:
            self.counts.rejected += 1
        if time.monotonic() - self._complained_at > _COMPLAIN_EVERY_S:
            self._complained_at = time.monotonic()
            log.warning("%s Skipped (%d so far).", reason, self.counts.rejected)
