"""The publishing ends: frames from a source, and results from a pipeline."""

import time
import uuid
from pathlib import Path
from typing import Any, Self

import numpy as np
import zmq
from numpy.typing import ArrayLike

from fringeline.acquire import endpoints, wire
from fringeline.acquire.access import Access
from fringeline.acquire.lossless import Window
from fringeline.errors import FrameError
from fringeline.messages import Frame, Result, Stamp, check_layout, pixels_of

_QUEUE_BYTES = 48 << 20  # for each subscriber; what a stalled one cannot take is dropped


class _Broadcast:
    """A bound socket that never waits for its subscribers."""

    def __init__(self, endpoint: str, access: Access) -> None:
        options = {"maxmsgsize": endpoints.SHORT_MESSAGE, "linger": 300}
        self.port = endpoints.Port(zmq.XPUB, endpoint, access, bind=True, **options)
        self._depth, self._subscribed = 0, False

    def has_receiver(self) -> bool:
        while self.port.socket.poll(0):
            self._subscribed = self.port.socket.recv().startswith(b"\x01")
        return self._subscribed

    def send(self, parts: list[Any]) -> None:
        """The parts are not copied."""
        if not self.has_receiver():
            return
        size = sum(memoryview(part).nbytes for part in parts)
        depth = min(max(_QUEUE_BYTES // size, 4), 1000)
        if abs(depth - self._depth) > depth // 8:
            self.port.socket.sndhwm = self._depth = depth
        self.port.socket.send_multipart(parts, copy=False)


class _Bound:
    _line: _Broadcast | Window

    @property
    def endpoint(self) -> str:
        """With its real port, where `*` was asked for."""
        return self._line.port.endpoint

    def wait_for_receiver(self, timeout_s: float | None = None) -> bool:
        """Whether anyone listens. What a live sender sends before that is seen by nobody."""
        deadline = time.monotonic() + (np.inf if timeout_s is None else timeout_s)
        while not (there := self._line.has_receiver()) and time.monotonic() < deadline:
            self._line.port.socket.poll(20)
        return there

    def close(self) -> None:
        self._line.port.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()


class Sender(_Bound):
    """Binds `endpoint` and numbers the frames that it sends, as one stream.

    With `lossless`, `send` waits for the receiver to keep up, and `close` for it to finish.
    """

    def __init__(
        self,
        endpoint: str = endpoints.FRAMES,
        *,
        lossless: bool = False,
        name: str = "fringeline",
        keys: str | Path | None = None,
        insecure: bool = False,
    ) -> None:
        self._name, self._stream, self._sequence = name, uuid.uuid4().hex, 0
        access = Access.of(keys, insecure)
        self._line = (
            Window(endpoint, access, self._stream) if lossless else _Broadcast(endpoint, access)
        )
        self.sent = 0

    def send(self, frame: ArrayLike, time_ns: int | None = None, copy: bool = True) -> None:
        """`time_ns` is when the frame was taken. The array may be reused at once, unless `copy` is
        off: then it must never change again.
        """
        stamp = Stamp(self._stream, self._sequence, time_ns or time.time_ns())
        pixels = pixels_of(frame)
        check_layout(pixels.shape, pixels.dtype)
        if pixels.nbytes > wire.MAX_PART_BYTES:
            raise FrameError(f"A frame may take {wire.MAX_PART_BYTES >> 20} MiB at most.")
        pixels = pixels.copy() if copy else pixels
        self._line.send(wire.encode_frame(Frame(pixels, stamp), self._name))
        self._sequence += 1
        self.sent += 1

    def restart(self) -> None:
        """Begin a new stream, for which a pipeline forgets its carrier, reference and stack."""
        self._stream, self._sequence = uuid.uuid4().hex, 0
        if isinstance(self._line, Window):
            self._line.restart(self._stream)

    def skip(self, count: int) -> None:
        """Tell the receiver that the source itself lost this many frames."""
        if not isinstance(self._line, Window):
            self._sequence += count
        elif count:
            raise FrameError(f"The camera lost {count} frames, since the pipeline cannot keep up.")

    def close(self) -> None:
        self.__exit__(None)

    def __exit__(self, *error: Any) -> None:
        """Ctrl-C does not end a lossless stream, so the receiver waits for a new sender."""
        line, kind = self._line, error[0]
        try:
            if isinstance(line, Window) and not line.port.socket.closed:
                failed = kind is not None and issubclass(kind, Exception)
                if kind is None or (failed and line.has_receiver()):
                    line.end(wire.encode_end(Stamp(self._stream, self._sequence), failed))
        finally:
            line.port.close()


class Publisher(_Bound):
    def __init__(self, endpoint: str = endpoints.RESULTS, access: Access | None = None) -> None:
        self._line = _Broadcast(endpoint, access or Access())

    def publish(self, result: Result) -> None:
        """The arrays are not copied; leave them unchanged from here on."""
        self._line.send(wire.encode_result(result))
