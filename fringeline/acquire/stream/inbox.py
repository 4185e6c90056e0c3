"""The bounded queue between the receiving thread and the reader, and its bookkeeping."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass

from fringeline.acquire.stream import wire
from fringeline.acquire.stream.ledger import Ledger
from fringeline.common.messages import Frame, Result, Sets, Stamp

log = logging.getLogger(__name__)
_COMPLAIN_EVERY_S = 5.0
_MOST_SOURCES = 32
_SETS_KEPT = 3  # the one that the reader has begun, the newest complete one, and the next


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
        self.sets = Sets()

    def __len__(self) -> int:
        return len(self._turns)

    def put(self, source: str, message: Frame | Result) -> int:
        """Return how many messages were dropped. One that ousts another takes its turn."""
        lane = self._lanes.setdefault(source, deque())
        lane.append(message)
        self._turns.append(source)
        if not self._keep:
            return 0
        most = self._keep if self.sets.size == 1 else _SETS_KEPT * self.sets.size
        self._lanes[source] = deque(self._without_stale_sets(lane)[-most:])
        ousted = len(lane) - len(self._lanes[source])
        self._turns.reverse()
        for _ in range(ousted):
            self._turns.remove(source)
        self._turns.reverse()
        if len(self) > _MOST_SOURCES * most:
            self.take()
            return ousted + 1
        return ousted

    def _without_stale_sets(self, lane: deque[Frame | Result]) -> list[Frame | Result]:
        """A set's last frame ousts the sets before it, but not one that the reader has begun."""
        places = [self.sets.place(each.stamp.sequence) for each in lane]
        (oldest, begun), (newest, place) = places[0], places[-1]
        if not 0 < place == self.sets.size - 1:
            return list(lane)
        wanted = (newest, oldest) if begun else (newest,)
        return [each for each, (index, _) in zip(lane, places, strict=True) if index in wanted]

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
