"""Send a camera's, a file's or the simulator's frames, for `send`, `live` and `demo`."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from fringeline.acquire.cameras import CameraSettings, open_camera
from fringeline.acquire.options import ReadOptions
from fringeline.acquire.stream.control import Exposure
from fringeline.acquire.stream.pacing import repeat, send_paced, stream_by_stream, thinned
from fringeline.acquire.stream.sender import Sender
from fringeline.common.errors import FringelineError

FPS = 40  # at which stored frames are sent, unless a rate is given
_HELD_FRAMES = 8  # a loop this short is decoded once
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


class Feed:
    """A source that sends on a thread of its own, from `start` until it ends or is closed.

    Attributes
    ----------
    ended : Future
        Is done when the source is, and holds what went wrong with it.
    finished : int
        How many frames the pipeline is done with, which its run keeps up to date.
    """

    def __init__(self) -> None:
        self.ended, self.finished = Future[None](), 0
        self._stop, self._thread = threading.Event(), threading.Thread()

    def start(self, sender: Sender) -> None:
        def work() -> None:
            try:
                sender.wait_for_receiver(10)
                self._send(sender)
            except Exception as error:
                self.ended.set_exception(error)
            else:
                self.ended.set_result(None)

        self._thread = threading.Thread(target=work, name="fringeline-feed")
        self._thread.start()

    def _send(self, sender: Sender) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._stop.set()
        if self._thread.ident:
            self._thread.join()


class StoredFeed(Feed):
    """With `every`, each frame waits for the one before, so that none is dropped."""

    def __init__(
        self, frames: Iterable[Any], fps: float | None = None, every: bool = False
    ) -> None:
        super().__init__()
        self._frames, self._fps, self._every = frames, FPS if fps is None else fps, every

    def _send(self, sender: Sender) -> None:
        def awaited() -> Iterator[Any]:
            for frame in self._frames:
                yield frame
                while self._every and self.finished < sender.sent and not self._stop.is_set():
                    time.sleep(_LOOK_AGAIN_S)

        send_paced(sender, stream_by_stream(sender, awaited()), self._fps, self._stop.is_set)


class CameraFeed(Feed):
    """The camera is opened anew for each change of its exposure, within the same stream."""

    def __init__(self, kind: str, which: str, settings: CameraSettings, fps: float | None) -> None:
        super().__init__()
        self._source, self._fps = (kind, which), fps or 0
        self._settings = replace(settings, stop=self._pauses)
        self._wanted: tuple[CameraSettings, Future[None]] | None = None

    @property
    def exposure(self) -> Exposure:
        return Exposure(exposure_ms=self._settings.exposure_ms, gain=self._settings.gain)

    def expose(self, exposure: Exposure) -> "Future[None]":
        """Ask for a change. If the camera refuses, it goes on as before."""
        self._wanted = replace(self._settings, **dict(exposure)), (changed := Future[None]())
        return changed

    def _pauses(self) -> bool:
        return self._stop.is_set() or self._wanted is not None

    def _send(self, sender: Sender) -> None:
        while not self._stop.is_set():
            (settings, changed), self._wanted = self._wanted or (self._settings, None), None
            with ExitStack() as stack:
                try:
                    frames = stack.enter_context(open_camera(*self._source, settings))
                except FringelineError as error:
                    if not changed:
                        raise
                    changed.set_exception(error)
                    continue
                self._settings = settings
                if changed:
                    changed.set_result(None)
                send_paced(sender, thinned(sender, frames, self._fps), 0, self._pauses)
