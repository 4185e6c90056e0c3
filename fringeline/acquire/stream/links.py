"""The three ways in which messages reach an inbox. The receiving thread calls `step` in a loop."""

import logging
import time
import uuid
from contextlib import suppress
from functools import partial
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from fringeline.acquire.stream import wire
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.endpoints import SHORT_MESSAGE, Port
from fringeline.acquire.stream.inbox import Inbox
from fringeline.acquire.stream.lossless import WINDOW, Progress
from fringeline.acquire.stream.origins import Origins
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Stamp

log = logging.getLogger(__name__)
SILENCE_S = 5.0  # twenty beats; a sender that misses them all has lost its power or its network
_LONGEST_STEP_S = 0.2  # a longer one was a pause of this process, and no silence of the sender
_IN_FLIGHT_S = 0.3  # a frame that has not come in this long a lull is taken to be dropped
_REPORT_EVERY_S = 0.1
# How long a lossless receiver that closes waits to hear that its last acknowledgement arrived.
PARTING_S = 0.5  # Ctrl-C has to act within a second
PARTING_AT_END_S = 3.0  # no successor is to be expected, so the sender would wait for ever
_UNREAD = 4  # messages that ZeroMQ holds for the receiving thread
_UNSENT = 8  # reports that it holds while there is no connection


class _Silence:
    """Measures how long nothing has been heard, in the time that this process was listening."""

    def __init__(self) -> None:
        self._seconds, self._looked_at = 0.0, time.monotonic()

    def end(self) -> None:
        self._seconds, self._looked_at = 0.0, time.monotonic()

    def seconds(self) -> float:
        before, self._looked_at = self._looked_at, time.monotonic()
        self._seconds += min(self._looked_at - before, _LONGEST_STEP_S)
        return self._seconds


class Link:
    """A socket, and the decoding of what comes from it."""

    def __init__(self, inbox: Inbox, port: Port, channel: int | None) -> None:
        self.inbox, self.port = inbox, port
        self._channel, self._origins = channel, Origins()
        self._silence = _Silence()
        self._beating = False  # the sender is one whose silence means that it is gone

    def _decode(self, parts: list[memoryview], address: bytes = b"") -> wire.Message:
        try:
            return wire.decode(parts, self._channel, partial(self._origins.stamp, address))
        except wire.Malformed as error:
            return error

    def _gone_silent(self, limit_s: float) -> bool:
        if not self._beating or self._silence.seconds() < limit_s:
            return False
        log.warning("The sender at %s has gone silent. Calling it again.", self.port.endpoint)
        self._beating = False
        return True

    def step(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.port.close()


def _open(kind: int, endpoint: str, access: Access, bind: bool = False, **options: Any) -> Port:
    return Port(
        kind, endpoint, access, bind, maxmsgsize=wire.MAX_PART_BYTES, rcvhwm=_UNREAD, **options
    )


def _read(port: Port) -> list[memoryview]:
    return [part.buffer for part in port.socket.recv_multipart(copy=False)]


class LiveLink(Link):
    """A subscription to a sender's messages, and a second one to its beats."""

    def __init__(self, inbox: Inbox, endpoint: str, access: Access, channel: int | None) -> None:
        events = zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED
        super().__init__(
            inbox, _open(zmq.SUB, endpoint, access, subscribe=b"", watch=events), channel
        )
        self._access, self._lull, self._announced = access, _Silence(), Stamp()
        self._beats: Port | None = None
        self._poller = zmq.Poller()
        for socket in (self.port.socket, self.port.monitor):
            self._poller.register(socket, zmq.POLLIN)

    def step(self) -> None:
        ready = dict(self._poller.poll(50))
        self._hear_beats()
        if self.port.socket in ready:
            self.inbox.put(self._decode(_read(self.port)))
            self._silence.end()
            self._lull.end()
        elif self.port.monitor in ready:
            if recv_monitor_message(self.port.monitor)["event"] == zmq.EVENT_DISCONNECTED:
                self._redial()  # after an oversized message ZeroMQ hangs up for good
            elif not self._beats:
                self._ask_for_beats()
        elif self._gone_silent(SILENCE_S):
            self._redial()
        elif self._lull.seconds() > _IN_FLIGHT_S:
            self.inbox.settle()

    def _ask_for_beats(self) -> None:
        """Subscribe only now, so that no sender takes this for the subscription to its frames.

        That one may still be unsent. On the same thread of ZeroMQ, it cannot be overtaken.
        """
        options: dict[str, Any] = {"maxmsgsize": SHORT_MESSAGE, "subscribe": wire.BEAT}
        self._beats = Port(
            zmq.SUB, self.port.endpoint, self._access, bind=False, beside=self.port, **options
        )

    def _hear_beats(self) -> None:
        while self._beats and self._beats.socket.poll(0):
            if isinstance(beat := self._decode(_read(self._beats)), wire.Beat):
                self.inbox.announce(beat.stamp)
                if beat.stamp != self._announced:
                    self._lull.end()
                self._announced = beat.stamp
                self._beating = beat.state != "closed"
                self._silence.end()

    def _drop_beats(self) -> None:
        if self._beats:
            self._hear_beats()
            self._beats.close()
        self._beats = None

    def _redial(self) -> None:
        for _ in range(_UNREAD):  # the news of a hang-up may overtake the last messages
            if self.port.socket.poll(0):
                self.inbox.put(self._decode(_read(self.port)))
        self.port.redial()
        self._drop_beats()
        self._origins.forget()
        self._beating = False

    def close(self) -> None:
        self._drop_beats()
        self.inbox.settle()
        super().close()


class HubLink(Link):
    """imagezmq's REQ/REP: each sender connects, and waits for OK after every message.

    A live hub says OK at once. A lossless one says it when the message is finished with.
    """

    def __init__(self, inbox: Inbox, endpoint: str, access: Access, channel: int | None) -> None:
        super().__init__(inbox, _open(zmq.ROUTER, endpoint, access, bind=True, linger=200), channel)

    def step(self) -> None:
        self._answer_finished()
        if len(self.inbox.debts) >= WINDOW:
            time.sleep(0.001)
        elif self.port.socket.poll(1 if self.inbox.debts else 50):
            parts = _read(self.port)
            # A request's way back ends with an empty part.
            body = next((at + 1 for at, part in enumerate(parts[:-1]) if not part.nbytes), 1)
            route = [bytes(part) for part in parts[:body]]
            self.inbox.put(self._decode(parts[body:], route[0]), route)
            if not self.inbox.lossless:
                self._answer(route)

    def _answer(self, route: list[bytes]) -> None:
        self.port.socket.send_multipart([*route, b"OK"])

    def _answer_finished(self) -> None:
        for debt in self.inbox.take_finished():
            self._answer(debt.route)

    def close(self) -> None:
        self._answer_finished()
        super().close()


class LosslessLink(Link):
    """The receiving half of the lossless protocol, which `lossless` describes."""

    def __init__(self, inbox: Inbox, endpoint: str, access: Access, channel: int | None) -> None:
        # Not `immediate`, with which a hang-up discards the sender's last words unread.
        super().__init__(inbox, _open(zmq.DEALER, endpoint, access, sndhwm=_UNSENT), channel)
        self._session, self._done = uuid.uuid4().hex, Stamp(sequence=-1)
        self._told: Progress | None = None
        self._told_at, self._patience_s = 0.0, SILENCE_S
        self._sender_closed = False

    def step(self) -> None:
        self._report(self._progress())
        if len(self.inbox.waiting) > WINDOW:  # a sender that ignores its window
            time.sleep(0.002)
        elif self.port.socket.poll(2 if self.inbox.debts else 20):
            self._take(self._decode(_read(self.port)))
        elif self._gone_silent(self._patience_s):
            self._patience_s *= 2  # beats also wait behind a large frame on a slow link
            self.port.redial()

    def _take(self, message: wire.Message) -> None:
        stamp, last = message.stamp, self.inbox.last
        self._sender_closed = isinstance(message, wire.Beat) and message.state == "closed"
        if isinstance(message, wire.Beat):
            self._beating = not self._sender_closed
            if message.state == "taken":
                raise FringelineError(
                    f"Another receiver has the lossless stream at {self.port.endpoint}, and a"
                    " sender serves one at a time."
                )
        elif not (
            stamp and last and stamp.stream == last.stream and stamp.sequence <= last.sequence
        ):
            self.inbox.put(message)
            if self._silence.seconds() < SILENCE_S:
                self._patience_s = SILENCE_S
        self._silence.end()

    def _progress(self) -> Progress:
        for debt in self.inbox.take_finished():
            self._done = debt.stamp or self._done
        progress, done = Progress(session=self._session, beats=True), self._done
        if last := self.inbox.last:
            progress.stream, progress.needed = last.stream, last.sequence + 1
            progress.finished = done.sequence + 1 if done.stream == last.stream else 0
        return progress

    def _report(self, progress: Progress) -> None:
        if progress != self._told or time.monotonic() - self._told_at > _REPORT_EVERY_S:
            with suppress(zmq.Again):
                self.port.socket.send(progress.model_dump_json().encode(), zmq.NOBLOCK)
                self._told, self._told_at = progress, time.monotonic()

    def _take_leave(self) -> None:
        """Repeat the last report until it is confirmed: a connection may be lost with it."""
        progress = self._progress().model_copy(update={"leaving": True})
        deadline = time.monotonic() + (PARTING_AT_END_S if self.inbox.complete else PARTING_S)
        self._report(progress)
        while progress.finished and not self._sender_closed and time.monotonic() < deadline:
            if self.port.socket.poll(20):
                message = self._decode(_read(self.port))
                if isinstance(message, wire.Beat) and message.state in ("released", "closed"):
                    return
            self._report(progress)

    def close(self) -> None:
        try:
            self._take_leave()
        finally:
            super().close()
