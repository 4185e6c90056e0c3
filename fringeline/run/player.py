"""Send a file's or the simulator's frames, for `send`, `live` and `demo`."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fringeline.acquire.options import ReadOptions
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.pacing import repeat, send_paced, stream_by_stream
from fringeline.acquire.stream.sender import Sender
from fringeline.common.errors import FringelineError

FPS = 40  # at which stored frames are sent, unless a rate is given
_HELD_FRAMES = 8  # a loop this short is decoded once
_SLOW_FRAMES = 2  # at the start, which wait for searches and the compiler
_LOOK_AGAIN_S = 0.002


def stored_frames(
    source: str, loop: bool, reading: ReadOptions | None, still: int = 0
) -> Iterable[Any]:
    """Return the frames of a file, a folder, a recording or simulator:MODE.

    A source of up to `still` frames is repeated even without `loop`.
    """
    from fringeline.acquire.files import open_source
    from fringeline.store.recording.reader import Recording

    kind, _, name = source.partition(":")
    if kind == "simulator":
        from fringeline.modes import DEFAULT
        from fringeline.pipeline.mode import demos

        if (name := name or DEFAULT) not in demos():
            raise FringelineError(f"The simulator has {', '.join(demos())}, not {name!r}.")
        return repeat(demos()[name][1].frames())
    stack = open_source(Path(source), reading)
    # A sender has one stream at a time, and each new one starts afresh.
    read: Callable[[], Iterator[Any]] = (
        stack.by_stream if isinstance(stack, Recording) else stack.read
    )
    if len(stack) <= _HELD_FRAMES:
        read = list(read()).__iter__
    return repeat(read) if loop or len(stack) <= still else read()


class Player:
    """Sends stored frames on a thread of its own, from `start` until they end or it is closed.

    With `every`, each frame waits for the one before, so that none is dropped.
    """

    def __init__(
        self, frames: Iterable[Any], fps: float | None = None, every: bool = False
    ) -> None:
        self._frames, self._fps, self._every = frames, FPS if fps is None else fps, every
        self._stop, self._finished = threading.Event(), 0
        self._thread = ThreadPoolExecutor(1, "fringeline-player")

    def start(self) -> str:
        """Begin once somebody listens, and return the endpoint of the frames."""
        self._sender = Sender(ANY_PORT)
        self._ended = self._thread.submit(self._send)
        return self._sender.endpoint

    def is_spent(self, finished: int) -> bool:
        """Take how many frames the pipeline is done with, and return whether that is all."""
        self._finished = finished
        return self._ended.done() and finished >= self._ended.result()

    def _send(self) -> int:
        sender, stop = self._sender, self._stop.is_set

        def awaited() -> Iterator[Any]:
            for frame in self._frames:
                yield frame
                waits = self._every or sender.sent <= _SLOW_FRAMES
                while waits and self._finished < sender.sent and not stop():
                    time.sleep(_LOOK_AGAIN_S)

        while not (sender.wait_for_receiver(0.1) or stop()):
            pass
        send_paced(sender, stream_by_stream(sender, awaited()), self._fps, stop)
        return sender.sent

    def close(self) -> None:
        self._stop.set()
        self._thread.shutdown()
        self._sender.close()
