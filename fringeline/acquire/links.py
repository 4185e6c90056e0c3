"""The three ways in which messages reach an inbox. The receiving thread calls `step` in a loop."""

import errno
import time
import uuid
from contextlib import suppress

import zmq

from fringeline.acquire import wire
from fringeline.acquire.access import Access
from fringeline.acquire.endpoints import Port
from fringeline.acquire.inbox import Inbox
from fringeline.acquire.lossless import WINDOW, Progress
from fringeline.messages import Stamp


class Link:
    def __init__(
        self, inbox: Inbox, kind: int, endpoint: str, access: Access, **options: object
    ) -> None:
        self.inbox = inbox
        limits = {"maxmsgsize": wire.MAX_PART_BYTES, "rcvhwm": 4}
        self.port = Port(kind, endpoint, access, bind=kind == zmq.REP, **limits, **options)

    def _parts(self) -> list[memoryview]:
        return [part.buffer for part in self.port.socket.recv_multipart(copy=False)]

    def step(self) -> None:
        raise NotImplementedError

    def finished(self, stamp: Stamp) -> None:
        """The reader is done with this message. Called from the reader's thread."""

    def close(self) -> None:
        self.port.close()


class LiveLink(Link):
    def __init__(self, inbox: Inbox, endpoint: str, access: Access) -> None:
        super().__init__(inbox, zmq.SUB, endpoint, access, subscribe=b"")
        self._monitor = self.port.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._poller = zmq.Poller()
        for socket in (self.port.socket, self._monitor):
            self._poller.register(socket, zmq.POLLIN)

    def step(self) -> None:
        ready = dict(self._poller.poll(50))
        if self.port.socket in ready:
            self.inbox.put(self.inbox.decode(self._parts()))
        elif self._monitor in ready:
            # After an oversized message ZeroMQ hangs up for good, so always dial again.
            self._monitor.recv_multipart()
            self.inbox.new_run()
            try:
                self.port.socket.disconnect(self.port.endpoint)
            except zmq.ZMQError as error:
                if error.errno != errno.ENOENT:
                    raise
            time.sleep(0.05)  # a peer that hangs up at once must not make this a busy loop
            self.port.socket.connect(self.port.endpoint)

    def close(self) -> None:
        self.port.socket.disable_monitor()
        self._monitor.close(0)
        super().close()


class HubLink(Link):
    """imagezmq's REQ/REP: the sender connects, and waits for OK after every message."""

    def __init__(self, inbox: Inbox, endpoint: str, access: Access) -> None:
        super().__init__(inbox, zmq.REP, endpoint, access, linger=200)

    def step(self) -> None:
        if len(self.inbox.waiting) >= WINDOW and self.inbox.waiting.maxlen is None:
            time.sleep(0.002)  # lossless: an unanswered sender waits
        elif self.port.socket.poll(50):
            self.inbox.put(self.inbox.decode(self._parts()))
            self.port.socket.send(b"OK")


class LosslessLink(Link):
    def __init__(self, inbox: Inbox, endpoint: str, access: Access) -> None:
        super().__init__(inbox, zmq.DEALER, endpoint, access, linger=200, immediate=1)
        self._session, self._done = uuid.uuid4().hex, Stamp(sequence=-1)
        self._told: Progress | None = None
        self._told_at = 0.0

    def finished(self, stamp: Stamp) -> None:
        self._done = stamp

    def step(self) -> None:
        self._report()
        if len(self.inbox.waiting) > WINDOW:  # a sender that ignores its window
            time.sleep(0.002)
        elif self.port.socket.poll(5):
            message, last = self.inbox.decode(self._parts()), self.inbox.last
            stamp = message.stamp
            if not (
                stamp and last and stamp.stream == last.stream and stamp.sequence <= last.sequence
            ):
                self.inbox.put(message)

    def _report(self) -> None:
        progress, done = Progress(session=self._session), self._done
        if last := self.inbox.last:
            progress.stream, progress.needed = last.stream, last.sequence + 1
            progress.finished = done.sequence + 1 if done.stream == last.stream else 0
        if progress != self._told or time.monotonic() - self._told_at > 0.1:
            with suppress(zmq.Again):
                self.port.socket.send(progress.model_dump_json().encode(), zmq.NOBLOCK)
                self._told, self._told_at = progress, time.monotonic()

    def close(self) -> None:
        self._report()
        super().close()
