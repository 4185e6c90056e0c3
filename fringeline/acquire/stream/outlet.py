"""What the live and the lossless sending ends share."""

import threading
import weakref
from typing import Any

from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.endpoints import SHORT_MESSAGE, Port

BEAT_EVERY_S = 0.25


class Outlet:
    """A bound socket that a thread attends to while its owner has nothing to send.

    Whoever uses the socket holds `_lock`.
    """

    def __init__(self, kind: int, endpoint: str, access: Access, **options: Any) -> None:
        self.port = Port(kind, endpoint, access, bind=True, maxmsgsize=SHORT_MESSAGE, **options)
        self._lock, self._closed = threading.RLock(), threading.Event()
        # The reference is weak, so that a sender that is dropped unclosed still frees its port.
        arguments = weakref.ref(self), self._closed
        threading.Thread(
            target=_attend, args=arguments, name="fringeline-beat", daemon=True
        ).start()

    def has_receiver(self) -> bool:
        raise NotImplementedError

    def _serve(self, timeout_ms: int) -> None:
        """Take in what the peers have sent, waiting this long for the first of it."""
        raise NotImplementedError

    def _tend(self) -> None:
        """Do what is due however idle the stream is."""
        self._serve(0)

    def _say_goodbye(self) -> None:
        """Tell the peers that the silence to come is no fault."""
        raise NotImplementedError

    def listen(self) -> None:
        """Wait a moment for a peer to speak."""
        with self._lock:
            self._serve(20)

    def tend(self) -> None:
        with self._lock:
            if not self.closed:
                self._tend()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        with self._lock:
            try:
                if not self.closed:
                    self._serve(0)
                    self._say_goodbye()
            finally:
                self._closed.set()
                self.port.close()


def _attend(reference: "weakref.ref[Outlet]", closed: threading.Event) -> None:
    while not closed.wait(BEAT_EVERY_S) and (outlet := reference()):
        outlet.tend()
        del outlet
