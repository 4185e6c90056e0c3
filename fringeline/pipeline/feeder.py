"""Read frames ahead on a thread, so that a source that waits holds back no finished result."""

import threading
from collections import deque
from collections.abc import Iterator

from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame

_MOST_PIXELS = 32 << 20  # of the frames that wait
_PARTING_S = 0.2  # for the source to give its last frame, so that its owner can use it again


class Feeder:
    """One thread calls `take`, and at last `close`."""

    def __init__(self, frames: Iterator[Frame], ahead: int) -> None:
        self._frames, self._ahead = frames, ahead
        self._queue: deque[Frame] = deque()
        self._changed = threading.Condition()
        self._end: BaseException | None = None
        self._starved = self._closed = False
        self._thread = threading.Thread(target=self._read, name="fringeline-read", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _read(self) -> None:
        try:
            while not self._closed:
                frame = next(self._frames)
                with self._changed:
                    self._queue.append(frame)
                    self._changed.notify_all()
                    if self._fullness() >= 1:  # refilling in runs spares most frames a wake-up
                        self._changed.wait_for(lambda: self._fullness() <= 0.25 or self._closed)
        except BaseException as error:
            with self._changed:
                self._end = error
                self._changed.notify_all()

    def _fullness(self) -> float:
        pixels = sum(frame.pixels.size for frame in self._queue)
        return max(len(self._queue) / self._ahead, pixels / _MOST_PIXELS)

    def take(self, wait: bool) -> Frame | None:
        """Return the next frame, or None if there is none yet; or raise what ended the source."""
        with self._changed:
            if wait and not self._queue:
                self._starved = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queue or self._end)
                self._starved = False
            if not self._queue:
                if self._end:
                    raise self._end
                return None
            frame = self._queue.popleft()
            if self._fullness() <= 0.25:
                self._changed.notify_all()
            return frame

    def catch_up(self) -> None:
        """If the source itself is calling, wait until its frames so far have been dealt with."""
        if threading.current_thread() is self._thread:
            with self._changed:
                self._changed.wait_for(lambda: (self._starved and not self._queue) or self._closed)
            if self._closed:
                raise FringelineError("The loop that these frames were for has ended.")

    @property
    def ended(self) -> bool:
        return self._closed and not self._thread.is_alive()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if threading.current_thread() is not self._thread:
            self._thread.join(_PARTING_S)
