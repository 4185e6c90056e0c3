"""The receiving end of a stream."""

import threading
from pathlib import Path
from typing import Self

from fringeline.acquire.stream import endpoints
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.inbox import Inbox
from fringeline.acquire.stream.links import HubLink, LiveLink, LosslessLink
from fringeline.common.messages import Frame, Result, Sets, Stamp


class Receiver:
    """Receive a `Sender`'s frames or a pipeline's results. Either end may start first.

    A thread drains the socket and keeps only the newest messages, so a slow reader sees fresh data
    in bounded memory, and `counts` says what it missed.

    Parameters
    ----------
    endpoint
        The endpoint to connect to, such as ``tcp://127.0.0.1:5556``.
    keep
        How many messages may wait for the reader, from each sender or camera.
    lossless
        Miss nothing: the sender waits instead, and keeps each frame until it is acknowledged.
    hub
        Bind the endpoint, for imagezmq's REQ/REP senders. Each of them is a stream of its own.
    channel
        Which channel of colour frames to use.
    keys
        A file from ``fringeline keys``, the same as at the other end.
    insecure
        Allow a hub to listen beyond this machine without keys.

    Attributes
    ----------
    counts
        How many messages were `received`, `dropped` and `rejected`.

    Examples
    --------
    >>> with Receiver("tcp://127.0.0.1:5556") as receiver:
    ...     result = receiver.receive(timeout_s=0.1)
    """

    def __init__(
        self,
        endpoint: str = endpoints.RESULTS,
        *,
        keep: int = 1,
        lossless: bool = False,
        hub: bool = False,
        channel: int | None = None,
        keys: str | Path | None = None,
        insecure: bool = False,
    ) -> None:
        self._inbox = Inbox(None if lossless else keep)
        link = HubLink if hub else LosslessLink if lossless else LiveLink
        self._link = link(self._inbox, endpoint, Access.of(keys, insecure), channel)
        self.endpoint, self.counts = self._link.port.endpoint, self._inbox.counts
        self.lossless = lossless
        self.dropped_before = 0  # `counts.dropped` when the last message was taken
        self._in_hand: Stamp | None = None  # to be acknowledged when the reader comes back
        self._closing = False
        self._thread = threading.Thread(target=self._drain, name="fringeline-receive", daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        try:
            while not self._closing:
                self._link.step()
        except Exception as error:
            self._inbox.fail(error)
        finally:
            self._link.close()

    @property
    def ended(self) -> bool:
        """Whether a lossless sender has closed its stream, and every frame has been taken."""
        return self._inbox.complete and not self._inbox.waiting

    @property
    def source_failed(self) -> bool:
        """Whether the lossless stream ended early, with an error at its sender."""
        return self._inbox.failed

    def receive(
        self, timeout_s: float | None = None, *, hold: bool = False
    ) -> Frame | Result | None:
        """Take the oldest message that is waiting.

        Parameters
        ----------
        timeout_s
            The longest wait in seconds; by default there is no limit.
        hold
            Acknowledge this frame only on `acknowledge`. Otherwise asking for the next one, or
            closing without an error, tells a lossless sender that it is done with.

        Returns
        -------
        Frame, Result or None
            None on time-out, at the end of a lossless stream, or after `close`.

        Raises
        ------
        FringelineError
            If another receiver has the lossless stream.
        """
        inbox = self._inbox
        with inbox.changed:
            self._release()
            inbox.changed.wait_for(
                lambda: inbox.waiting or inbox.complete or inbox.error or self._closing, timeout_s
            )
            if inbox.error:
                raise inbox.error
            if not inbox.waiting:
                return None
            message = inbox.waiting.take()
            self._in_hand = None if hold else message.stamp
            self.dropped_before = self.counts.dropped
            return message

    def keep_whole(self, sets: Sets) -> None:
        """From now on, skip whole sets of frames when the reader is slow, and no part of one."""
        self._inbox.waiting.sets = sets

    def acknowledge(self, message: Frame | Result) -> None:
        """Tell a lossless sender that a held frame is safe. Any thread may call this."""
        self._inbox.finish(message.stamp)

    def _release(self) -> None:
        if self._in_hand:
            self._inbox.finish(self._in_hand)
        self._in_hand = None

    def abandon(self) -> None:
        """Give the last frame up unprocessed. A lossless sender keeps it for the next receiver."""
        with self._inbox.changed:
            self.counts.dropped += not self.lossless
            self._in_hand = None

    def reject(self, reason: str) -> None:
        """Count the last message as unusable, and say why now and then."""
        self._inbox.reject(reason)

    def close(self) -> None:
        """Stop receiving. Messages that still wait are dropped, or stay with a lossless sender."""
        with self._inbox.changed:
            self._release()
            self._closing = True
            self._inbox.changed.notify_all()
        self._thread.join()
        if not self.lossless:
            self.counts.dropped += len(self._inbox.waiting)
        self._inbox.waiting.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object = None, *error: object) -> None:
        if kind:  # the reader may have failed before it stored the frame in hand
            self._in_hand = None
        self.close()
