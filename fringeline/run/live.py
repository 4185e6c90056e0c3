"""Run a pipeline on a stream."""

import gc
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from fringeline.acquire.stream.control import ControlServer
from fringeline.acquire.stream.receiver import Receiver
from fringeline.acquire.stream.sender import Publisher
from fringeline.common.clock import now_ns
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.messages import Frame, Result, Stamp
from fringeline.common.stream_names import may_succeed
from fringeline.engine.base import Unavailable
from fringeline.pipeline import flags
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.executor import Supply
from fringeline.pipeline.job import Job
from fringeline.run.recording_session import Booking, RecordingSession
from fringeline.run.report import RunLog
from fringeline.run.riders import Riders
from fringeline.run.steering import Camera, Steering
from fringeline.store.log import Log

log = logging.getLogger(__name__)
_PATIENCE_S = 2.0
_ALARM = "alarm"  # the flag of a result that names alarms in its info
_MOST_STREAMS = 32  # whose alarms are remembered


class AlarmWatch:
    """Tells the terminal once when an alarm is raised, and once when it clears."""

    def __init__(self) -> None:
        self._raised: dict[str, tuple[str, ...]] = {}  # by stream, since cameras may take turns

    def tell(self, result: Result) -> None:
        stamp, now = result.stamp, tuple(result.info.get("alarms", ()))
        if (before := self._raised.pop(stamp.stream, None)) is None:  # a restart changes no alarm
            earlier = (name for name in reversed(self._raised) if may_succeed(stamp.stream, name))
            before = next((self._raised[name] for name in earlier), ())
        self._raised[stamp.stream] = now
        if len(self._raised) > _MOST_STREAMS:
            del self._raised[next(iter(self._raised))]
        for name in dict.fromkeys(before + now):
            if (name in now) != (name in before):
                change = "is raised" if name in now else "has cleared"
                clock = time.strftime("%H:%M:%S")
                log.warning("%s The alarm %s %s, at frame %d.", clock, name, change, stamp.sequence)


class LiveRun:
    """Has frames processed, and publishes, records and logs the results. It obeys commands."""

    asks_for_frames = True  # whether the log says so when none come

    def __init__(
        self,
        pipeline: Pipeline,
        receiver: Receiver,
        publisher: Publisher | None = None,
        control: ControlServer | None = None,
        record_folder: Path = Path(),
        rows: Log | None = None,
        camera: Camera | None = None,
    ) -> None:
        self._pipeline, self._receiver = pipeline, receiver
        receiver.keep_whole(pipeline.plan.sets)
        self._publisher, self._rows, self._log = publisher, rows, RunLog()
        self.recordings = RecordingSession(pipeline, record_folder, receiver)
        self._riders = Riders(control.endpoint if control else None)
        self._steering = Steering(control, pipeline, self.recordings, self._riders, camera)
        self._first: Stamp | None = None
        self._in_flight: deque[tuple[Booking, int]] = deque()  # with the frames dropped before
        self._told_at: dict[str, float] = {}
        self._alarms = AlarmWatch()

    def run(self, until: Callable[[int], bool]) -> None:
        """Go on until `until(frames processed)` is true, or a lossless stream ends."""
        gc.freeze()  # a full collection over everything imported would stall a frame for 50 ms
        supply: Supply = "paced" if self._receiver.lossless else "newest"
        try:
            with (
                self._pipeline.plan.hurrying(not self._receiver.lossless),
                closing(self._pipeline.run(self._jobs(until), supply)) as jobs,
            ):
                for job in jobs:
                    self._deliver(job)
                    if self._receiver.lossless and self._rows and self._rows.failure:
                        break
        finally:
            while self._in_flight:
                self._in_flight.pop()
                self._receiver.abandon()

    def _jobs(self, until: Callable[[int], bool]) -> Iterator[Job | None]:
        last_frame, waiting = time.monotonic(), False
        while not (until(self._log.processed) or self._receiver.ended or self.recordings.broken):
            busy = len(self._in_flight)
            if self._steering.attend(idle=not busy) or (busy and until(self._log.processed + busy)):
                yield None
            elif (frame := self._receiver.receive(0 if busy else 0.02, hold=True)) is not None:
                last_frame, waiting = time.monotonic(), False
                yield self._begin(frame)
            else:
                if (
                    self.asks_for_frames
                    and not waiting
                    and time.monotonic() - last_frame > _PATIENCE_S
                ):
                    hint = "Both ends must agree on --lossless and --keys."
                    log.info("Waiting for frames from %s. %s", self._receiver.endpoint, hint)
                    waiting = True
                yield None

    def _begin(self, frame: Frame | Result) -> Job | None:
        if isinstance(frame, Result):
            self._reject(frame, "This endpoint carries results, not frames.")
            return None
        self._first = self._first or frame.stamp
        self.recordings.altered |= self._pipeline.turn_to(frame.stamp.stream)
        self._in_flight.append((self.recordings.book(frame.stamp), self._receiver.dropped_before))
        self.recordings.follow(job := self._pipeline.job(frame))
        job.work.result.timings_ms["receive"] = _age_ms(frame.stamp)
        return job

    def _deliver(self, job: Job) -> None:
        (booking, dropped), error, result = self._in_flight[0], job.error, job.work.result
        if error:
            # No later frame will mend settings that do not fit, or a lost GPU.
            misfit = self._receiver.lossless or not self._log.processed
            fatal = isinstance(error, Unavailable) or (misfit and not isinstance(error, FrameError))
            if fatal or not isinstance(error, FringelineError):
                raise error
            self._in_flight.popleft()
            self.recordings.cancel(booking)
            return self._reject(job.frame, str(error))
        self.recordings.mark(booking, result)
        counts = {"processed": self._log.processed + 1, "dropped": dropped}
        result.info.update(counts, rejected=self._receiver.counts.rejected)
        if job.work.withheld:
            result.arrays = {}
        else:
            result.info["latency_ms"] = _age_ms(result.stamp)
            self._publish(job)
            self._alarms.tell(result)
            if not self._write_row(result):
                return None  # it is not acknowledged, so its sender keeps it for the next run
        self._log.add(result, None if job.work.withheld else _age_ms(result.stamp))
        self._in_flight.popleft()
        self.recordings.store(booking, job.frame, result)
        for flag in result.flags - {_ALARM}:
            failed = flag == flags.STAGE_FAILED.name
            self._tell(flag, str(job.stage_error) if failed else f"{result.layout.explain(flag)}.")

    def _write_row(self, result: Result) -> bool:
        """Log a result. Return False if a lossless log has failed; the report then says why."""
        try:
            if self._rows:
                self._rows.write(result)
        except FringelineError:
            if not (self._rows and self._rows.failure):
                raise
            return False
        return True

    def _reject(self, message: Frame | Result, reason: str) -> None:
        self._receiver.reject(reason)
        self._receiver.acknowledge(message)  # no later receiver could use it either

    def _publish(self, job: Job) -> None:
        if not job.work.result.blank:
            self._steering.info = job.work.result.info
        self._steering.frame = job.frame
        if self._publisher:
            self._publisher.publish(self._riders.load(job))

    def _tell(self, flag: str, text: str) -> None:
        now = time.monotonic()
        if now - self._told_at.get(flag, -_PATIENCE_S) > _PATIENCE_S:
            log.warning("%s", text)
        self._told_at[flag] = now

    def close(self) -> None:
        """Finish the recordings and the log, while the receiver can still acknowledge frames."""
        self.recordings.close()
        if self._rows:
            self._rows.finish()

    def report(self) -> dict[str, Any]:
        figures = vars(replace(self._receiver.counts)) | self._log.summary()
        return (
            {"format": 1}
            | figures
            | {"first_sequence": self._first and self._first.sequence}
            | {"recordings": self.recordings.close(), "log": self._rows and self._rows.finish()}
            | self._pipeline.describe()
        )


def _age_ms(stamp: Stamp) -> float:
    return (now_ns() - stamp.time_ns) / 1e6
