"""The receiving end of a live stream."""

import errno
import logging
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Self

import zmq

from fringeline.acquire import endpoints, wire
from fringeline.messages import Frame, Result, Stamp

log = logging.getLogger(__name__)
_COMPLAIN_EVERY_S = 5.0


@dataclass
class Counts:
    received: int = 0  # well-formed messages that arrived
    dropped: int = 0  # overtaken by a newer one here, or missing from the sequence
    rejected: int = 0  # malformed, or unusable as a frame


class Receiver:
    """Connects to a Sender's frames or a pipeline's results, whichever starts first.

    A thread drains the socket and keeps only the newest `keep` messages, so a slow reader sees
    fresh data in bounded memory, and `counts` says what it missed.
    """

    def __init__(self, endpoint: str = endpoints.RESULTS, *, keep: int = 1) -> None:
        self.counts = Counts()
        self._waiting: deque[Frame | Result] = deque(maxlen=keep)
        self._changed = threading.Condition()
        self._last: Stamp | None = None
        self._complained_at = -_COMPLAIN_EVERY_S
        self._closing = False
        self._context = zmq.Context()
        self._socket = socket = self._context.socket(zmq.SUB)
        socket.linger, socket.rcvhwm, socket.maxmsgsize = 0, 4, wire.MAX_PART_BYTES
        socket.subscribe(b"")
        self._monitor = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        try:
            self.endpoint = endpoints.connect(socket, endpoint)
        except BaseException:
            self._context.destroy(0)
            raise
        self._thread = threading.Thread(target=self._drain, name="fringeline-receive", daemon=True)
        self._thread.start()

    def receive(self, timeout_s: float | None = None) -> Frame | Result | None:
        """The oldest message kept, or None on time-out or after `close`."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing, timeout_s)
            return self._waiting.popleft() if self._waiting else None

    def reject(self, reason: str) -> None:
        """Count a message as unusable, and say why now and then."""
        with self._changed:
            self.counts.rejected += 1
        if time.monotonic() - self._complained_at > _COMPLAIN_EVERY_S:
            self._complained_at = time.monotonic()
            log.warning("%s Skipped (%d so far).", reason, self.counts.rejected)

    def _drain(self) -> None:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._monitor, zmq.POLLIN)
        while not self._closing:
            ready = dict(poller.poll(50))
            if self._socket in ready:
                self._take([part.buffer for part in self._socket.recv_multipart(copy=False)])
            elif self._monitor in ready:
                # After an oversized message ZeroMQ hangs up for good, so always dial again.
                self._monitor.recv_multipart()
                self._redial()
        self._context.destroy(0)

    def _redial(self) -> None:
        try:
            self._socket.disconnect(self.endpoint)
        except zmq.ZMQError as error:
            if error.errno != errno.ENOENT:
                raise
        time.sleep(0.02)  # a peer that hangs up at once must not make this a busy loop
        self._socket.connect(self.endpoint)

    def _take(self, parts: list[memoryview]) -> None:
        try:
            message = wire.decode(parts, self._last.sequence + 1 if self._last else 0)
        except wire.Malformed as error:
            if error.stamp and self._last and error.stamp.stream == self._last.stream:
                self._count_gap(error.stamp)
            self.reject(str(error))
            return
        self._count_gap(message.stamp)
        with self._changed:
            self.counts.received += 1
            self.counts.dropped += len(self._waiting) == self._waiting.maxlen
            self._waiting.append(message)
            self._changed.notify()

    def _count_gap(self, stamp: Stamp) -> None:
        with self._changed:
            if self._last and self._last.stream == stamp.stream:
                self.counts.dropped += max(stamp.sequence - self._last.sequence - 1, 0)
            self._last = stamp

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        self.counts.dropped += len(self._waiting)
        self._waiting.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
