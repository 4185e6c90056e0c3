"""The sending half of a live stream. `links.LiveLink` is the other half."""

import time
from collections import Counter, deque
from typing import Any

import zmq

from fringeline.acquire.stream import wire
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.outlet import Outlet
from fringeline.common.messages import Stamp

# Messages that wait for each subscriber. This never changes on an open socket: ZeroMQ would then
# wait for ever for room that it already has.
QUEUE = 8
# A whole queue filled within this time is a burst that ZeroMQ's thread has yet to catch up with,
# and no sign of a stalled subscriber.
_BURST_S = 0.04
_MOST_PATIENCE_S = 0.25  # the time that bursts may wait for that thread, which is earned back
_PATIENCE_SHARE = 0.02  # at this share of all time, so a slow subscriber cannot set the pace
_JOINING_S = 0.1  # a subscriber that has not asked for beats by then is another program
_HEADER_START = b"{"


class LiveOutlet(Outlet):
    """A bound socket that passes over the subscribers that cannot keep up.

    Subscribers to `wire.BEAT` are also told how far the stream has got. They use a connection of
    their own, which stays clear while frames fill the other.
    """

    def __init__(self, endpoint: str, access: Access) -> None:
        self._topics = Counter[bytes]()
        self._place = Stamp()
        self._sent_at = deque([-_BURST_S] * QUEUE, maxlen=QUEUE)
        self._patience_s, self._joined_at = _MOST_PATIENCE_S, 0.0
        super().__init__(zmq.XPUB, endpoint, access, linger=300, sndhwm=QUEUE, xpub_manual=1)

    def has_receiver(self) -> bool:
        with self._lock:
            self._serve(0)
            # A Receiver can count what it misses only once its second subscription is in too.
            ready = self._topics[wire.BEAT] or time.perf_counter() - self._joined_at > _JOINING_S
            return bool(ready) and self._has_subscriber()

    def _has_subscriber(self) -> bool:
        return any(topic.startswith(_HEADER_START) for topic in +self._topics)

    def send(self, parts: list[Any], following: Stamp) -> None:
        """Send the parts without copying them. `following` is the next message's place."""
        with self._lock:
            self._serve(0)
            began = time.perf_counter()
            earned = (began - self._sent_at[-1]) * _PATIENCE_SHARE
            self._patience_s = min(self._patience_s + earned, _MOST_PATIENCE_S)
            self._post(parts, self._sent_at[0] + _BURST_S - began)
            self._sent_at.append(time.perf_counter())
            self._place = following

    def _post(self, parts: list[Any], grace_s: float) -> None:
        """Send to each subscriber that has room, or gets it within `grace_s`."""
        wait_ms = int(1e3 * min(grace_s, self._patience_s))
        if wait_ms >= 1:
            if self._post_to_all(parts, 0):
                return
            began = time.perf_counter()
            sent = self._post_to_all(parts, wait_ms)
            self._patience_s -= time.perf_counter() - began
            if sent:
                return
        self.port.socket.xpub_nodrop = 0
        self.port.socket.send_multipart(parts, copy=False)

    def _post_to_all(self, parts: list[Any], wait_ms: int) -> bool:
        """Send to all subscribers or to none. One that was passed over lately does not count."""
        self.port.socket.xpub_nodrop, self.port.socket.sndtimeo = 1, wait_ms
        try:
            self.port.socket.send_multipart(parts, copy=False)
        except zmq.Again:
            return False
        return True

    def move_to(self, place: Stamp) -> None:
        """Go on at another place: in a new stream, or after frames that the source lost."""
        with self._lock:
            self._serve(0)
            if self._place.stream != place.stream:
                self._beat()
                self._place = place
                self._beat()
            self._place = place

    def _serve(self, timeout_ms: int) -> None:
        socket = self.port.socket
        while socket.poll(timeout_ms):
            timeout_ms, message = 0, socket.recv(copy=False)
            # "Everything" means every header, since other programs would trip over a beat.
            action, topic = message.bytes[:1], message.bytes[1:] or _HEADER_START
            if action == b"\x00":
                socket.unsubscribe(topic)
                self._topics -= Counter([topic])
            # A forwarder would hand beats on to all its subscribers.
            elif action == b"\x01" and (topic != wire.BEAT or not _is_forwarder(message)):
                if not self._has_subscriber():
                    self._joined_at = time.perf_counter()
                socket.subscribe(topic)
                self._topics[topic] += 1
                if topic == wire.BEAT:
                    self._beat()

    def _tend(self) -> None:
        self._serve(0)
        self._beat()

    def _beat(self, state: wire.BeatState = "open") -> None:
        if self._place.stream and self._topics[wire.BEAT]:
            # A beat may be a stream's last word, so it waits for ZeroMQ's thread as a burst does.
            self._post(wire.encode_beat(self._place, state), _BURST_S)

    def _say_goodbye(self) -> None:
        self._beat("closed")


def _is_forwarder(subscription: zmq.Frame) -> bool:
    return subscription.get("Socket-Type") == "XSUB"
