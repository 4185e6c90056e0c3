"""The recordings of a live run: starting, stopping, and telling when frames are missed."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from fringeline.acquire.stream.receiver import Receiver
from fringeline.common.atomic import unused_name
from fringeline.common.messages import Frame, Result
from fringeline.pipeline.core import Pipeline
from fringeline.store.recording.format import Entry, Snapshot
from fringeline.store.recording.recorder import Recorder

log = logging.getLogger(__name__)


class Taping:
    """For each frame: `before` it is processed, `mark` its result, and `after` that is out.

    A frame is acknowledged once it is on the disk or, while nothing is recorded, at `after`.
    """

    def __init__(self, pipeline: Pipeline, folder: Path, receiver: Receiver) -> None:
        self._pipeline, self._folder, self._lossless = pipeline, folder, receiver.lossless
        self._acknowledge = receiver.acknowledge
        self.recorder: Recorder | None = None
        self.finished: list[dict[str, Any]] = []
        self.altered = True  # the recorded frames no longer lead to the pipeline's state
        self._room = False
        self._snapshot: Snapshot | None = None

    def start(self, path: Path | None = None) -> None:
        if self.recorder and not self.recorder.failure:
            return
        self.stop()
        path = path or unused_name(self._folder, ".zarr")
        on_stored = self._acknowledge if self._lossless else None
        self.recorder, self.altered = Recorder(path, self._pipeline.describe(), on_stored), True
        log.info("Recording to %s.", path)

    def stop(self) -> None:
        if self.recorder:
            self.finished.append(self.recorder.close())
            self.recorder = None

    @property
    def broken(self) -> bool:
        """Whether a lossless run has failed to store frames, and so cannot go on."""
        failures = [self.recorder and self.recorder.failure, *(r["failure"] for r in self.finished)]
        return self._lossless and any(failures)

    def before(self) -> None:
        self._room = bool(self.recorder and self.recorder.has_room(wait=self._lossless))
        self._snapshot = self._pipeline.snapshot() if self._room and self.altered else None

    def mark(self, result: Result) -> None:
        result.info["recording"] = self.recorder.folder.name if self.recorder else None
        if self.recorder and not self._room:
            result.flags.add("recording_failed" if self.recorder.failure else "recording_gap")

    def after(self, frame: Frame, result: Result) -> None:
        if self.recorder and self._room:
            self.recorder.add(Entry(frame, replace(result), self._snapshot))
        elif self.recorder:
            self.recorder.missed += 1
        else:
            self._acknowledge(frame)
        self.altered = not self._room
