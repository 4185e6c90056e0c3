"""Record from a thread of its own, so that the disk never holds up a measurement."""

import logging
import os
import shutil
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Layout
from fringeline.common.messages import Frame
from fringeline.store.recording.format import Entry
from fringeline.store.recording.selection import Selector
from fringeline.store.recording.writer import ANNOUNCE_EVERY_S, Writer

log = logging.getLogger(__name__)
BACKLOG_BYTES = 128 << 20
_MOST_UNSYNCED = 8  # frames; half a lossless window, so the sender never runs dry


class Recorder:
    """Writes the entries that `about` chooses, in order.

    `on_stored` hears of each frame once it is safe on the disk. Of a frame that is left out, or
    that waits for an alarm, it hears at once.
    """

    def __init__(
        self,
        folder: Path,
        about: dict[str, Any],
        layout: Layout,
        on_stored: Callable[[Frame], None] | None = None,
    ) -> None:
        self.selector = Selector(about, layout)
        self._writer, self._on_stored = Writer(folder, about, layout), on_stored
        self._unsynced: list[Frame] = []
        self.folder, self.missed = folder, 0
        self.failure: str | None = None
        self._backlog: deque[Entry] = deque()
        self._bytes, self._closing, self._changed = 0, False, threading.Condition()
        self._thread = threading.Thread(target=self._drain, name="fringeline-record")
        self._thread.start()

    def has_room(self, wait: bool) -> bool:
        with self._changed:
            # An alarm moves all that waited for it here, which must not crowd out what follows.
            most = BACKLOG_BYTES + self.selector.spare_bytes
            self._changed.wait_for(lambda: self._bytes < most or self.failure, None if wait else 0)
            return self._bytes < most and not self.failure

    def add(self, entry: Entry, room: bool = True) -> None:
        """Take the next processed frame. Without `room`, one that was wanted is missed."""
        if self.failure:
            self.missed += 1
            return
        missed = not room and self.selector.wants(entry.result)
        self.missed += missed
        try:
            kept = self.selector.offer(entry, room)
        except FringelineError as error:
            self._refuse(error)
            return self.stop()
        if kept:
            with self._changed:
                self._backlog += kept
                self._bytes += sum(each.nbytes for each in kept)
                self._changed.notify_all()
        written = any(each.frame.stamp is entry.frame.stamp for each in kept)
        if self._on_stored and not (written or missed):
            self._on_stored(entry.frame)

    def _refuse(self, error: FringelineError) -> None:
        if not self.failure:
            self.failure = str(error)
            log.error("%s", self.failure)

    def _drain(self) -> None:
        # On Linux priority belongs to a thread. It stays up where a sender waits for this one.
        if sys.platform == "linux" and not self._on_stored:
            os.nice(10)
        try:
            while self._backlog or not self._closing:
                with self._changed:
                    self._changed.wait_for(lambda: self._backlog or self._closing, ANNOUNCE_EVERY_S)
                if not self._backlog:
                    self._writer.announce()
                    continue
                self._writer.write(self._backlog[0])
                with self._changed:
                    self._bytes -= (entry := self._backlog.popleft()).nbytes
                    self._changed.notify_all()
                self._confirm(entry.frame)
            self._writer.close()
        except Exception as error:
            with suppress(OSError):
                self._writer.close()
            reason = getattr(error, "strerror", None) or error
            with self._changed:
                self.failure = (
                    f"Recording to {self.folder} stopped: {reason}."
                    f" Its first {self._writer.count} frames are intact."
                )
                self._changed.notify_all()
            log.error("%s", self.failure)
        if not self._writer.count and (self.failure or not self.selector.left_out):
            shutil.rmtree(self.folder, ignore_errors=True)  # or its name would stay taken

    def _confirm(self, frame: Frame) -> None:
        if not self._on_stored:
            return
        self._unsynced.append(frame)
        if not self._backlog or len(self._unsynced) >= _MOST_UNSYNCED:
            self._writer.sync()
            while self._unsynced:
                self._on_stored(self._unsynced.pop(0))

    def stop(self) -> None:
        """Have what is waiting written and the recording closed, without waiting for that."""
        try:
            self.selector.finish()
        except FringelineError as error:
            self._refuse(error)
        with self._changed:
            self._closing = True
            self._changed.notify_all()

    @property
    def closed(self) -> bool:
        return not self._thread.is_alive()

    def close(self) -> dict[str, Any]:
        """Stop, wait until all is written, and say how it went."""
        self.stop()
        self._thread.join()
        missed = self.missed + len(self._backlog)
        return {
            "path": str(self.folder),
            "frames": self._writer.count,
            "left_out": self.selector.left_out,
            "missed": missed,
            "failure": self.failure,
        }
