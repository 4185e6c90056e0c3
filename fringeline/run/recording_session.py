"""The recordings of a live run: starting, stopping, and telling when frames are missed."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fringeline.acquire.stream.receiver import Receiver
from fringeline.common.atomic import unused_name
from fringeline.common.messages import Frame, Result, Stamp
from fringeline.pipeline import flags
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.job import Job
from fringeline.pipeline.plan import Plan
from fringeline.run.snapshotter import Snapshotter
from fringeline.store.recording.format import Entry, Snapshot
from fringeline.store.recording.recorder import Recorder
from fringeline.store.recording.selection import check_arrays

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Booking:
    """Whether a frame can be recorded, which is settled before it is processed."""

    room: bool
    snapshot: Snapshot | None


class RecordingSession:
    """For each frame in order: `book` it and `follow` its job; later `mark` and `store` its result,
    or `cancel` it.

    Recordings start and stop only while no frame is booked. A frame is acknowledged once it is on
    the disk or, if it is not written now, at `store`.
    """

    def __init__(self, pipeline: Pipeline, folder: Path, receiver: Receiver) -> None:
        self._pipeline, self.folder, self._lossless = pipeline, folder, receiver.lossless
        self._acknowledge = receiver.acknowledge
        self.recorder: Recorder | None = None
        self._made: list[Recorder] = []
        self.altered = True  # the recorded frames no longer lead to the pipeline's state
        self._unused: Snapshot | None = None  # that of a refused frame, which changed nothing
        self._snapshotter: Snapshotter | None = None
        self.check(pipeline.plan)

    def check(self, plan: Plan) -> None:
        """Refuse a plan whose choice of arrays is wrong, before any recording needs it."""
        about = self._pipeline.describe() | {"record": plan.describe().get("record", {})}
        check_arrays(about, plan.mode.layout)

    def start(self, path: Path | None = None) -> None:
        if self.recorder and not self.recorder.failure:
            return
        self.stop()
        pipeline, path = self._pipeline, path or unused_name(self.folder, ".zarr")
        on_stored = self._acknowledge if self._lossless else None
        self.recorder = Recorder(path, pipeline.describe(), pipeline.plan.mode.layout, on_stored)
        self._made.append(self.recorder)
        self._snapshotter = Snapshotter(pipeline, self.recorder.selector.choices)
        self.altered = True
        log.info("Recording to %s.", path)

    def stop(self) -> None:
        """End the present recording. It goes on writing what is waiting until `settled`."""
        if self.recorder:
            self.recorder.stop()
        self.recorder = self._snapshotter = None

    def settled(self) -> bool:
        return all(made.closed or made is self.recorder for made in self._made)

    def close(self) -> list[dict[str, Any]]:
        """Stop, wait until all is written, and return how each recording went."""
        self.stop()
        return [made.close() for made in self._made]

    @property
    def broken(self) -> bool:
        """Whether a lossless run has failed to store frames, and so cannot go on."""
        return self._lossless and any(made.failure for made in self._made)

    def book(self, stamp: Stamp) -> Booking:
        room = bool(self.recorder and self.recorder.has_room(wait=self._lossless))
        snapshotter = self._snapshotter if room else None
        snapshot = snapshotter.before(stamp, self.altered) if snapshotter else None
        self.altered = not room
        return Booking(room, snapshot)

    def follow(self, job: Job) -> None:
        if self._snapshotter:
            self._snapshotter.follow(job)

    def cancel(self, booking: Booking) -> None:
        self._unused = booking.snapshot or self._unused

    def mark(self, booking: Booking, result: Result) -> None:
        # One that has stopped is named until it is whole, so that nobody opens it too soon.
        unfinished = self.recorder or next((made for made in self._made if not made.closed), None)
        result.info["recording"] = unfinished.folder.name if unfinished else None
        if self.recorder and not booking.room:
            if self.recorder.failure:
                result.flags.add(flags.RECORDING_FAILED.name)
            elif self.recorder.selector.wants(result):
                result.flags.add(flags.RECORDING_GAP.name)

    def store(self, booking: Booking, frame: Frame, result: Result) -> None:
        if self.recorder:
            entry = Entry(frame, replace(result), booking.snapshot or self._unused)
            self.recorder.add(entry, booking.room)
        else:
            self._acknowledge(frame)
        self._unused = None
