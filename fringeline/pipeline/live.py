"""Run a pipeline on a stream."""

import gc
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fringeline.acquire.receiver import Receiver
from fringeline.acquire.sender import Publisher
from fringeline.engine.base import Unavailable
from fringeline.errors import FrameError, FringelineError
from fringeline.messages import Frame, Result, Stamp
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.report import RunLog

log = logging.getLogger(__name__)
_PATIENCE_S = 2.0
_FLAG_NEWS = {
    "no_fringes": "No fringes: is a beam blocked?",
    "saturated": "The camera is saturated; the phase is distorted there.",
    "carrier_moved": "The carrier moved, and was found again.",
    "background_mismatch": "The background has another carrier, so it is not subtracted.",
    "size_changed": "The frame size changed; the stream starts afresh.",
    "stream_restarted": "The sender restarted; the stream starts afresh.",
    "unexplained": "Pix2Pix's result does not explain the frame; do not trust it.",
    "non_finite": "The network's output was not finite, so it was withheld.",
}


class LiveRun:
    """Takes the newest frame, processes it and publishes the result, again and again."""

    def __init__(self, pipeline: Pipeline, receiver: Receiver, publisher: Publisher | None) -> None:
        self._pipeline, self._receiver, self._publisher = pipeline, receiver, publisher
        self._log = RunLog()
        self._stream: str | None = None
        self._flag_seen_at: dict[str, float] = {}

    def run(self, until: Callable[[int], bool]) -> None:
        """Go on until `until(frames processed)` is true."""
        gc.freeze()  # a full collection over everything imported would stall a frame for 50 ms
        last_frame, waiting = time.monotonic(), False
        while not until(self._log.processed):
            frame = self._receiver.receive(timeout_s=0.1)
            if frame is not None:
                last_frame, waiting = time.monotonic(), False
                self._process(frame)
            elif not waiting and time.monotonic() - last_frame > _PATIENCE_S:
                log.info("Waiting for frames from %s.", self._receiver.endpoint)
                waiting = True

    def _process(self, frame: Frame | Result) -> None:
        if isinstance(frame, Result):
            self._receiver.reject("This endpoint carries results, not frames.")
            return
        restarted = self._stream not in (None, frame.stamp.stream)
        if restarted:
            self._pipeline.reset()
        began_ns = time.time_ns()
        try:
            result = self._pipeline(frame)
        except FringelineError as error:
            misfit = not isinstance(error, FrameError) and not self._log.processed
            if misfit or isinstance(error, Unavailable):
                raise  # no later frame will mend the settings or the GPU
            self._receiver.reject(str(error))
            return
        self._stream = frame.stamp.stream
        if restarted:
            result.flags.add("stream_restarted")
        result.timings_ms = {"receive": _ms(frame.stamp, began_ns)} | result.timings_ms
        self._publish(result)
        self._log.add(result, _ms(frame.stamp, time.time_ns()))
        self._tell(result.flags)

    def _publish(self, result: Result) -> None:
        counts = self._receiver.counts
        result.info.update(
            mode=self._pipeline.mode,
            latency_ms=_ms(result.stamp, time.time_ns()),
            processed=self._log.processed + 1,
            dropped=counts.dropped,
            rejected=counts.rejected,
        )
        if self._publisher:
            self._publisher.publish(result)

    def _tell(self, flags: set[str]) -> None:
        now = time.monotonic()
        for flag in flags & _FLAG_NEWS.keys():
            if now - self._flag_seen_at.get(flag, -_PATIENCE_S) > _PATIENCE_S:
                log.warning(_FLAG_NEWS[flag])
            self._flag_seen_at[flag] = now

    def report(self) -> dict[str, Any]:
        counts = replace(self._receiver.counts)
        return {"format": 1} | vars(counts) | self._log.summary() | self._pipeline.describe()


def _ms(stamp: Stamp, now_ns: int) -> float:
    return (now_ns - stamp.time_ns) / 1e6
