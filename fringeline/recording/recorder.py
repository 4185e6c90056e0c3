"""Record from a thread of its own, so that the disk never holds up a measurement."""

import logging
import os
import shutil
import sys
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from fringeline.recording.format import Entry
from fringeline.recording.writer import ANNOUNCE_EVERY_S, Writer

log = logging.getLogger(__name__)
BACKLOG_BYTES = 128 << 20


def _size(entry: Entry) -> int:
    return entry.frame.pixels.nbytes + sum(array.nbytes for array in entry.result.values())


class Recorder:
    def __init__(self, folder: Path, about: dict[str, Any]) -> None:
        self._writer = Writer(folder, about)
        self.folder, self.missed = folder, 0
        self.failure: str | None = None
        self._backlog: deque[Entry] = deque()
        self._bytes, self._closing, self._changed = 0, False, threading.Condition()
        self._thread = threading.Thread(target=self._drain, name="fringeline-record")
        self._thread.start()

    def has_room(self, wait: bool) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: self._bytes < BACKLOG_BYTES or self.failure, None if wait else 0
            )
            return self._bytes < BACKLOG_BYTES and not self.failure

    def add(self, entry: Entry) -> None:
        with self._changed:
            self._backlog.append(entry)
            self._bytes += _size(entry)
            self._changed.notify_all()

    def _drain(self) -> None:
        if sys.platform == "linux":  # where priority belongs to a thread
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
                    self._bytes -= _size(self._backlog.popleft())
                    self._changed.notify_all()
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

    def close(self) -> dict[str, Any]:
        """Write what is waiting, and say how it went."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        if not self._writer.count:
            shutil.rmtree(self.folder, ignore_errors=True)  # or its name would stay taken
        missed = self.missed + len(self._backlog)
        return {
            "path": str(self.folder),
            "frames": self._writer.count,
            "missed": missed,
            "failure": self.failure,
        }
