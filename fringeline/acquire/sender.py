"""The publishing ends: frames from a source, and results from a pipeline."""

import time
import uuid
from typing import Any, Self

import numpy as np
import zmq
from numpy.typing import ArrayLike

from fringeline.acquire import endpoints, wire
from fringeline.errors import FrameError
from fringeline.messages import Frame, Result, Stamp, check_layout

_QUEUE_BYTES = 48 << 20  # for each subscriber; what a stalled one cannot take is dropped


class _Broadcast:
    """A bound socket that never waits for its subscribers."""

    def __init__(self, endpoint: str, insecure: bool, linger_ms: int) -> None:
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.XPUB)
        self._socket.linger = linger_ms
        self._socket.maxmsgsize = 1 << 16  # subscribers have nothing long to say
        self._depth, self._subscribed = 0, False
        try:
            self.endpoint = endpoints.bind(self._socket, endpoint, insecure)
        except BaseException:
            self.close()
            raise

    def wait_for_receiver(self, timeout_s: float | None = None) -> bool:
        """Whether anyone listens. What is sent before that is seen by nobody."""
        deadline = time.monotonic() + (np.inf if timeout_s is None else timeout_s)
        while self._socket.poll(0):
            self._subscribed = self._socket.recv().startswith(b"\x01")
        while not self._subscribed and time.monotonic() < deadline:
            if self._socket.poll(20):
                self._subscribed = self._socket.recv().startswith(b"\x01")
        return self._subscribed

    def _send(self, parts: list[Any], copy: bool) -> None:
        if not self.wait_for_receiver(0):
            return
        depth = min(max(_QUEUE_BYTES // sum(part.nbytes for part in parts[1:]), 4), 1000)
        if depth != self._depth:
            self._socket.sndhwm = self._depth = depth
        self._socket.send_multipart(parts, copy=copy)

    def close(self) -> None:
        self._socket.close()
        self._context.term()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Sender(_Broadcast):
    """Binds `endpoint` and numbers the frames that it sends, as one stream."""

    def __init__(
        self, endpoint: str = endpoints.FRAMES, *, name: str = "fringeline", insecure: bool = False
    ) -> None:
        super().__init__(endpoint, insecure, linger_ms=500)
        self._name, self._stream = name, uuid.uuid4().hex
        self.sent = 0

    def send(self, frame: ArrayLike, time_ns: int | None = None) -> None:
        """Send a copy, so the array may be reused at once. `time_ns` is when it was taken."""
        stamp = Stamp(self._stream, self.sent, time_ns or time.time_ns())
        pixels = np.asarray(frame)
        check_layout(pixels.shape, pixels.dtype)
        if pixels.nbytes > wire.MAX_PART_BYTES:
            raise FrameError(f"A frame may take {wire.MAX_PART_BYTES >> 20} MiB at most.")
        self._send(wire.encode_frame(Frame(pixels, stamp), self._name), copy=True)
        self.sent += 1


class Publisher(_Broadcast):
    def __init__(self, endpoint: str = endpoints.RESULTS, *, insecure: bool = False) -> None:
        super().__init__(endpoint, insecure, linger_ms=200)

    def publish(self, result: Result) -> None:
        """The arrays are not copied; leave them unchanged from here on."""
        self._send(wire.encode_result(result), copy=False)
