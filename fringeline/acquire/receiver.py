"""The receiving end of a stream."""

import threading
from pathlib import Path
from typing import Self

from fringeline.acquire import endpoints
from fringeline.acquire.access import Access
from fringeline.acquire.inbox import Inbox
from fringeline.acquire.links import HubLink, LiveLink, LosslessLink
from fringeline.messages import Frame, Result, Stamp


class Receiver:
    """Connects to a Sender's frames or a pipeline's results, whichever starts first.

    A thread drains the socket and keeps only the newest `keep` messages, so a slow reader sees
    fresh data in bounded memory, and `counts` says what it missed. With `lossless` the sender
    waits instead. With `hub` this end binds, for imagezmq's REQ/REP senders.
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
        self._inbox = Inbox(None if lossless else keep, channel)
        link = HubLink if hub else LosslessLink if lossless else LiveLink
        self._link = link(self._inbox, endpoint, Access.of(keys, insecure))
        self.endpoint, self.counts, self.lossless = (
            self._link.port.endpoint,
            self._inbox.counts,
            lossless,
        )
        self._in_hand: Stamp | None = None
        self.dropped_before = 0  # `counts.dropped` when the last message was taken
        self._closing = self._abandoned = False
        self._thread = threading.Thread(target=self._drain, name="fringeline-receive", daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        try:
            while not self._closing:
                self._link.step()
        finally:
            self._link.close()

    @property
    def ended(self) -> bool:
        """A lossless sender has closed its stream, and every frame has been taken."""
        return self._inbox.complete and not self._inbox.waiting

    @property
    def source_failed(self) -> bool:
        """The lossless stream ended early, with an error at its sender."""
        return self._inbox.failed

    def receive(self, timeout_s: float | None = None) -> Frame | Result | None:
        """The oldest message kept; None on time-out, at the stream's end, or after `close`.

        Asking for the next frame tells a lossless sender that the last one is done with.
        """
        inbox = self._inbox
        with inbox.changed:
            self._finish()
            inbox.changed.wait_for(
                lambda: inbox.waiting or inbox.complete or self._closing, timeout_s
            )
            if not inbox.waiting:
                return None
            message = inbox.waiting.popleft()
            self._in_hand, self.dropped_before = message.stamp, self.counts.dropped
            return message

    def _finish(self) -> None:
        if done := self._in_hand if self._inbox.waiting else self._inbox.last:
            self._link.finished(done)

    def abandon(self) -> None:
        """The last frame was not processed after all. A lossless sender keeps it."""
        if self._in_hand:
            self.counts.dropped += not self.lossless
            self._in_hand = None
            self._abandoned = True

    def reject(self, reason: str) -> None:
        """Count the last message as unusable, and say why now and then."""
        self._inbox.reject(reason)

    def close(self) -> None:
        with self._inbox.changed:
            if not self._abandoned:
                self._finish()
            self._closing = True
            self._inbox.changed.notify_all()
        self._thread.join()
        if not isinstance(self._link, LosslessLink):
            self.counts.dropped += len(self._inbox.waiting)
        self._inbox.waiting.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
