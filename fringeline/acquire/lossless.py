"""The sending half of the lossless protocol. `links.LosslessLink` is the other half.

The receiver reports, after each frame and ten times a second, which frame it needs next and how
many it has finished. The sender keeps a window of unfinished frames, and sends them again to
whoever reconnects.
"""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import zmq
from pydantic import BaseModel, ValidationError

from fringeline.acquire.access import Access
from fringeline.acquire.endpoints import SHORT_MESSAGE, Port

log = logging.getLogger(__name__)
WINDOW = 16
_WINDOW_BYTES = 96 << 20
_SILENCE_S = 0.6  # after this, another receiver may take over


class Progress(BaseModel):
    session: str  # names one Receiver across its reconnections
    stream: str = ""
    needed: int = 0
    finished: int = 0


class Window:
    def __init__(self, endpoint: str, access: Access, stream: str) -> None:
        options = {"maxmsgsize": SHORT_MESSAGE, "linger": 200}
        self.port = Port(zmq.ROUTER, endpoint, access, bind=True, **options)
        self._stream = stream
        self._kept: deque[list[Any]] = deque()
        self._first = self._next = 0  # the sequence numbers of the oldest kept, and the next to go
        self._peer, self._session, self._heard_at = b"", "", 0.0

    def has_receiver(self) -> bool:
        self._serve(0)
        return time.monotonic() - self._heard_at < _SILENCE_S

    def send(self, parts: list[Any]) -> None:
        """Waits for room in the window, and until a receiver has been handed the message."""
        room = min(
            max(_WINDOW_BYTES // max(sum(memoryview(part).nbytes for part in parts), 1), 2), WINDOW
        )
        self._wait(lambda: len(self._kept) < room)
        self._kept.append(parts)
        self._wait(lambda: self._next == self._first + len(self._kept))

    def restart(self, stream: str) -> None:
        self._wait(lambda: not self._kept)
        self._stream, self._first, self._next = stream, 0, 0

    def end(self, message: list[Any]) -> None:
        self.send(message)
        self._wait(lambda: len(self._kept) <= 1)
        deadline = time.monotonic() + 2  # every frame is safe; only the goodbye may have been lost
        self._wait(lambda: not self._kept or time.monotonic() > deadline)

    def _wait(self, done: Callable[[], bool]) -> None:
        self._serve(0)
        began, told = time.monotonic(), False
        while not done():
            self._serve(20)
            if not told and time.monotonic() - max(began, self._heard_at) > 2:
                log.info("Waiting for a --lossless receiver on %s.", self.port.endpoint)
                told = True

    def _serve(self, timeout_ms: int) -> None:
        socket = self.port.socket
        while socket.poll(timeout_ms):
            timeout_ms = 0
            peer, *parts = socket.recv_multipart()
            try:
                self._hear(peer, Progress.model_validate_json(parts[0]))
            except ValidationError:
                continue
        while self._peer and self._next < self._first + len(self._kept):
            socket.send_multipart([self._peer, *self._kept[self._next - self._first]], copy=False)
            self._next += 1

    def _hear(self, peer: bytes, progress: Progress) -> None:
        now = time.monotonic()
        if progress.session != self._session and now - self._heard_at < _SILENCE_S:
            return
        ours = progress.stream == self._stream
        while ours and self._kept and self._first < progress.finished:
            self._kept.popleft()
            self._first += 1
        if peer != self._peer:
            self._next = min(progress.needed, self._first + len(self._kept)) if ours else 0
        self._next = max(self._next, self._first)
        self._peer, self._session, self._heard_at = peer, progress.session, now
