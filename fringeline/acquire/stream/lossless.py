"""The sending half of the lossless protocol. `links.LosslessLink` is the other half.

The receiver reports, after each frame and ten times a second, which frame it needs next and how
many it has finished. The sender keeps a window of unfinished frames, and sends them again to
whoever reconnects. A receiver has the stream to itself for as long as it may still be there.
One that is leaving repeats its last report until the sender confirms it.
"""

import errno
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import zmq
from pydantic import BaseModel, ValidationError

from fringeline.acquire.stream import wire
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.outlet import BEAT_EVERY_S, Outlet
from fringeline.common.messages import Stamp

log = logging.getLogger(__name__)
WINDOW = 16
_WINDOW_BYTES = 96 << 20
_LATELY_S = 0.6  # a receiver that works reports several times in this time
_PAUSE_S = 1.0  # the socket is attended to several times in this time, unless all stands still
ABANDONED_S = 10.0  # a receiver this silent has lost its power or its network


class Progress(BaseModel):
    session: str  # names one Receiver across its reconnections
    stream: str = ""
    needed: int = 0
    finished: int = 0
    beats: bool = False  # it understands beats, and wants them
    leaving: bool = False  # this report is its last


@dataclass
class _Peer:
    address: bytes  # of its present connection; empty once that is known to be closed
    session: str
    beats: bool
    heard_at: float
    beaten_at: float = 0.0


class LosslessOutlet(Outlet):
    """A bound socket that keeps each message until its one receiver has finished with it."""

    def __init__(self, endpoint: str, access: Access, stream: str) -> None:
        self._stream, self._ended = stream, False
        self._kept: deque[list[Any]] = deque()
        self._first = self._next = 0  # the sequence numbers of the oldest kept, and the next to go
        self._owner = _Peer(b"", "", False, 0.0)
        self._rivals: dict[str, float] = {}  # other sessions, and when each first asked
        self._served_at = time.monotonic()
        super().__init__(zmq.ROUTER, endpoint, access, linger=200, router_mandatory=1)

    def has_receiver(self) -> bool:
        self.tend()
        return bool(self._owner.address) and time.monotonic() - self._owner.heard_at < _LATELY_S

    def send(self, parts: list[Any]) -> None:
        """Wait for room in the window, and until a receiver has been handed the message."""
        size = sum(memoryview(part).nbytes for part in parts)
        room = min(max(_WINDOW_BYTES // max(size, 1), 2), WINDOW)
        with self._lock:
            self._wait(lambda: len(self._kept) < room)
            self._kept.append(parts)
            self._wait(lambda: self._next == self._first + len(self._kept))

    def restart(self, stream: str) -> None:
        with self._lock:
            self._wait(lambda: not self._kept)
            self._stream, self._first, self._next = stream, 0, 0

    @property
    def unacknowledged(self) -> int:
        return max(len(self._kept) - self._ended, 0)

    def end(self, message: list[Any], insist: bool) -> None:
        """Close the stream. Without `insist`, wait only for a receiver that is still there."""

        def deserted() -> bool:
            silent_s = time.monotonic() - self._owner.heard_at
            return not insist and (not self._owner.address or silent_s > ABANDONED_S)

        with self._lock:
            self._kept.append(message)
            self._ended = True
            self._wait(lambda: not self.unacknowledged or deserted())
            deadline = time.monotonic() + 2  # every frame is safe; only the goodbye may be lost
            self._wait(lambda: not self._kept or deserted() or time.monotonic() > deadline)

    def drain(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        with self._lock:
            self._wait(lambda: not self._kept or time.monotonic() > deadline)

    def _wait(self, done: Callable[[], bool]) -> None:
        self._serve(0)
        began, told = time.monotonic(), False
        while not done():
            self._serve(20)
            if not told and time.monotonic() - max(began, self._owner.heard_at) > 2:
                log.info("Waiting for a --lossless receiver on %s.", self.port.endpoint)
                told = True

    def _serve(self, timeout_ms: int) -> None:
        socket, others = self.port.socket, dict[bytes, Progress]()
        while socket.poll(timeout_ms):
            timeout_ms = 0
            address, *parts = socket.recv_multipart()
            try:
                progress = Progress.model_validate_json(parts[0])
            except ValidationError:
                continue
            if progress.leaving:
                others.pop(address, None)
                self._release(address, progress)
            elif progress.session == self._owner.session:
                self._hear(address, progress)
            else:
                others[address] = progress
        self._excuse_pause()
        # These come last: after a pause of this process, the owner's reports are waiting too.
        for address, progress in others.items():
            self._judge(address, progress)
        while self._next < self._first + len(self._kept):
            if not self._post(self._owner, self._kept[self._next - self._first]):
                break
            self._next += 1

    def _excuse_pause(self) -> None:
        """Time in which this process stood still is no silence: the owner may have, too."""
        before, self._served_at = self._served_at, time.monotonic()
        if (pause_s := self._served_at - before) > _PAUSE_S:
            self._owner.heard_at = min(self._owner.heard_at + pause_s, self._served_at)
            self._rivals.clear()

    def _post(self, peer: _Peer, parts: list[Any]) -> bool:
        try:
            self.port.socket.send_multipart([peer.address, *parts], zmq.NOBLOCK, copy=False)
        except zmq.ZMQError as error:
            if error.errno == errno.EAGAIN:
                return False
            if error.errno != zmq.EHOSTUNREACH:
                raise
            peer.address = b""
        return bool(peer.address)

    def _beat(self, peer: _Peer, state: wire.BeatState = "open") -> None:
        if peer.beats:
            self._post(peer, wire.encode_beat(Stamp(self._stream, self._next), state))
            peer.beaten_at = time.monotonic()

    def _say_goodbye(self) -> None:
        self._beat(self._owner, "closed")

    def _judge(self, address: bytes, progress: Progress) -> None:
        """Hand the stream to another receiver, refuse it, or keep it waiting while in doubt."""
        now, owner = time.monotonic(), self._owner
        self._beat(owner)  # finds out whether its connection is closed
        rival = _Peer(address, progress.session, progress.beats, now)
        if not owner.address or now - owner.heard_at > ABANDONED_S:
            self._rivals.clear()
            self._hear(address, progress)
        else:
            asked_at = self._rivals.setdefault(rival.session, now)
            self._beat(rival, "taken" if owner.heard_at > asked_at + _LATELY_S else "open")

    def _forget_finished(self, progress: Progress) -> None:
        while progress.stream == self._stream and self._kept and self._first < progress.finished:
            self._kept.popleft()
            self._first += 1
        self._next = max(self._next, self._first)

    def _release(self, address: bytes, progress: Progress) -> None:
        self._forget_finished(progress)
        if progress.session == self._owner.session:
            self._owner.address = b""
        self._beat(_Peer(address, progress.session, progress.beats, 0.0), "released")

    def _hear(self, address: bytes, progress: Progress) -> None:
        now, ours = time.monotonic(), progress.stream == self._stream
        self._forget_finished(progress)
        if address != self._owner.address:
            self._next = min(progress.needed, self._first + len(self._kept)) if ours else 0
            self._owner = _Peer(address, progress.session, progress.beats, now)
        self._next, self._owner.heard_at = max(self._next, self._first), now
        # Beats only answer reports, so none pile up for a receiver that is paused.
        if now - self._owner.beaten_at > BEAT_EVERY_S:
            self._beat(self._owner)
