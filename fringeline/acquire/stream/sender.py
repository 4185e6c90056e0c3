"""The publishing ends: frames from a source, and results from a pipeline."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fringeline.acquire.stream import endpoints, wire
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.broadcast import LiveOutlet
from fringeline.acquire.stream.lossless import LosslessOutlet
from fringeline.common.clock import now_ns
from fringeline.common.errors import FrameError
from fringeline.common.messages import Frame, Result, Stamp, check_layout, pixels_of
from fringeline.common.stream_names import new_name

log = logging.getLogger(__name__)
_LAST_WAIT_S = 0.6  # for acknowledgements after Ctrl-C, which has to act within a second


class _Bound:
    _line: LiveOutlet | LosslessOutlet

    @property
    def endpoint(self) -> str:
        """The endpoint that is bound, with its real port where `*` was asked for."""
        return self._line.port.endpoint

    def wait_for_receiver(self, timeout_s: float | None = None) -> bool:
        """Wait until somebody listens. What a live sender sends before that is seen by nobody.

        Parameters
        ----------
        timeout_s
            The longest wait in seconds; by default there is no limit.

        Returns
        -------
        bool
            Whether a receiver is there.
        """
        deadline = time.monotonic() + (np.inf if timeout_s is None else timeout_s)
        while not (there := self._line.has_receiver()) and time.monotonic() < deadline:
            self._line.listen()
        return there

    def close(self) -> None:
        """Free the endpoint."""
        self.__exit__(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._line.close()


class Sender(_Bound):
    """Send frames as one numbered stream. Use it from one thread at a time.

    Parameters
    ----------
    endpoint
        The endpoint to bind, such as ``tcp://127.0.0.1:5555``.
    lossless
        Make `send` wait for the receiver to keep up, and `close` for it to finish.
    name
        The `msg` of each frame, which is what an imagezmq hub calls the sender's name.
    keys
        A file from ``fringeline keys``, which encrypts the link and keeps strangers off it.
    insecure
        Allow listening beyond this machine without keys.

    Raises
    ------
    FringelineError
        If the endpoint is malformed, taken, or open to the network without keys.

    Examples
    --------
    >>> with Sender("tcp://127.0.0.1:*") as sender:
    ...     sender.send(np.zeros((256, 256), np.uint8))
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
        self._name, self._place, self.sent = name, Stamp(new_name()), 0
        access = Access.of(keys, insecure)
        if lossless:
            self._line = LosslessOutlet(endpoint, access, self._place.stream)
        else:
            self._line = LiveOutlet(endpoint, access)
            self._line.move_to(self._place)

    def send(self, frame: ArrayLike, time_ns: int | None = None, copy: bool = True) -> None:
        """Send the stream's next frame.

        Parameters
        ----------
        frame : (rows, columns) array of numbers
            Masked pixels arrive as NaN.
        time_ns
            When the frame was taken, as Unix time in nanoseconds; by default now.
        copy
            With a copy the array may be reused at once. Without, it must never change again.

        Raises
        ------
        FringelineError
            If the array cannot be a frame, or is too large.
        """
        stamp = replace(self._place, time_ns=time_ns or now_ns())
        pixels = pixels_of(frame)
        check_layout(pixels.shape, pixels.dtype)
        if pixels.nbytes > wire.MAX_PART_BYTES:
            raise FrameError(f"A frame may take {wire.MAX_PART_BYTES >> 20} MiB at most.")
        parts = wire.encode_frame(Frame(pixels.copy() if copy else pixels, stamp), self._name)
        if isinstance(self._line, LosslessOutlet):
            self._line.send(parts)
        else:
            self._line.send(parts, _after(stamp))
        self._place = _after(stamp)
        self.sent += 1

    @property
    def unacknowledged(self) -> int:
        """How many frames of a lossless stream its receiver has not yet finished with."""
        return self._line.unacknowledged if isinstance(self._line, LosslessOutlet) else 0

    def restart(self) -> None:
        """Begin a new stream, for which a pipeline forgets its carrier, reference and stack.

        A new `Sender` begins a new stream too, but for that one a pipeline keeps its reference.
        """
        self._place = Stamp(new_name(afresh=True))
        if isinstance(self._line, LosslessOutlet):
            self._line.restart(self._place.stream)
        else:
            self._line.move_to(self._place)

    def skip(self, count: int) -> None:
        """Tell the receiver that the source itself lost `count` frames.

        Raises
        ------
        FringelineError
            If the stream is lossless, which it then no longer is.
        """
        if not count:
            return
        if isinstance(self._line, LosslessOutlet):
            raise FrameError(f"The camera lost {count} frames, since the pipeline cannot keep up.")
        self._place = _after(self._place, count)
        self._line.move_to(self._place)

    def __exit__(self, *error: Any) -> None:
        """Ctrl-C does not end a lossless stream, so the receiver waits for a new sender."""
        line, kind = self._line, error[0]
        try:
            if isinstance(line, LosslessOutlet) and not line.closed:
                if kind is None or issubclass(kind, Exception):
                    line.end(wire.encode_end(self._place, failed=bool(kind)), insist=not kind)
                else:
                    line.drain(_LAST_WAIT_S)
        finally:
            if self.unacknowledged and not line.closed:
                log.warning("The last %d frames were not acknowledged.", self.unacknowledged)
            line.close()


class Publisher(_Bound):
    """Send results to whoever listens."""

    _line: LiveOutlet

    def __init__(self, endpoint: str = endpoints.RESULTS, access: Access | None = None) -> None:
        self._line = LiveOutlet(endpoint, access or Access())

    def publish(self, result: Result) -> None:
        """Send a result. Its arrays are not copied, so leave them unchanged from here on."""
        self._line.send(wire.encode_result(result), _after(result.stamp))


def _after(stamp: Stamp, count: int = 1) -> Stamp:
    return Stamp(stamp.stream, stamp.sequence + count)
