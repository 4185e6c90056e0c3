"""Run a pipeline on a stream."""

import gc
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fringeline.acquire.stream.control import Command, Configure, ControlServer
from fringeline.acquire.stream.receiver import Receiver
from fringeline.acquire.stream.sender import Publisher
from fringeline.common.arrays import Float
from fringeline.common.clock import now_ns
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.messages import FLAGS, Frame, Result, Stamp
from fringeline.engine.base import Unavailable
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.settings import OCT
from fringeline.pipeline.streams import Streams
from fringeline.preprocess.holography.spectrum import spectrum_picture
from fringeline.run.recording_session import Taping
from fringeline.run.report import RunLog

log = logging.getLogger(__name__)
_PATIENCE_S = 2.0


class LiveRun:
    """Takes a frame, processes it, publishes and records the result; obeys commands in between."""

    def __init__(
        self,
        pipeline: Pipeline,
        receiver: Receiver,
        publisher: Publisher | None = None,
        control: ControlServer | None = None,
        record_folder: Path = Path(),
    ) -> None:
        self._pipeline, self._receiver = pipeline, receiver
        self._publisher, self._control = publisher, control
        self.taping = Taping(pipeline, record_folder, receiver)
        self._log = RunLog()
        self._streams = Streams(pipeline)
        self._first: Stamp | None = None
        self._flag_seen_at: dict[str, float] = {}
        self._spectrum: Float | None = None
        self._spectrum_asked = False
        self._steerable = self._steerable_settings()

    def run(self, until: Callable[[int], bool]) -> None:
        """Go on until `until(frames processed)` is true, or a lossless stream ends."""
        gc.freeze()  # a full collection over everything imported would stall a frame for 50 ms
        last_frame, waiting = time.monotonic(), False
        try:
            while not (until(self._log.processed) or self._receiver.ended or self.taping.broken):
                if self._control:
                    self._control.serve(self._obey)
                if (frame := self._receiver.receive(timeout_s=0.05, hold=True)) is not None:
                    self._process(frame)
                    last_frame, waiting = time.monotonic(), False
                elif not waiting and time.monotonic() - last_frame > _PATIENCE_S:
                    hint = "Both ends must agree on --lossless and --keys."
                    log.info("Waiting for frames from %s. %s", self._receiver.endpoint, hint)
                    waiting = True
        finally:
            self.taping.stop()

    def _process(self, frame: Frame | Result) -> None:
        if isinstance(frame, Result):
            return self._reject(frame, "This endpoint carries results, not frames.")
        counted, self._first = self._log.processed, self._first or frame.stamp
        try:
            result = self._measure(frame)
            self._publish(frame, result)
            self._log.add(result, _ms(frame.stamp, now_ns()))
            self.taping.after(frame, result)
        except BaseException as error:
            misfit = not isinstance(error, FrameError) and (self._receiver.lossless or not counted)
            # No later frame will mend settings that do not fit, a lost GPU or a full disk.
            if misfit or isinstance(error, Unavailable) or not isinstance(error, FringelineError):
                if self._log.processed == counted:
                    self._receiver.abandon()
                raise
            return self._reject(frame, str(error))
        self._tell(result.flags)

    def _reject(self, message: Frame | Result, reason: str) -> None:
        self._receiver.reject(reason)
        self._receiver.acknowledge(message)  # no later receiver could use it either

    def _measure(self, frame: Frame) -> Result:
        self.taping.altered |= self._streams.turn_to(frame.stamp.stream)
        self.taping.before()
        began_ns = now_ns()
        result = self._pipeline(frame)
        if self._streams.accept():
            result.flags.add("stream_restarted")
        result.timings_ms = {"receive": _ms(frame.stamp, began_ns)} | result.timings_ms
        return result

    def _publish(self, frame: Frame, result: Result) -> None:
        self.taping.mark(result)
        result.info.update(
            latency_ms=_ms(result.stamp, now_ns()),
            processed=self._log.processed + 1,
            dropped=self._receiver.dropped_before,
            rejected=self._receiver.counts.rejected,
        )
        if not self._publisher:
            return
        spectrum = spectrum_picture(frame.pixels) if self._spectrum_asked else None
        # The viewer shows only the newest result, so one picture has to ride on several.
        self._spectrum = (
            spectrum if spectrum is not None or self._log.processed % 16 == 0 else self._spectrum
        )
        self._spectrum_asked = False
        arrays = result.arrays | ({} if self._spectrum is None else {"spectrum": self._spectrum})
        self._publisher.publish(replace(result, arrays=arrays, info=result.info | self._steerable))

    def _steerable_settings(self) -> dict[str, Any]:
        """What the viewer's controls show. A model's path stays on this machine."""
        settings, network = self._pipeline.settings, self._pipeline.network
        values = {name: getattr(settings, name) for name in Configure.model_fields if name != "do"}
        values["denoise"] = network.model.name if network else settings.denoise
        control = self._control.endpoint if self._control else None
        about = self._pipeline.describe()
        engine = {key: about[key] for key in ("backend", "device", "precision", "model")}
        return {"mode": about["mode"], "settings": values, "control": control, "engine": engine}

    def _obey(self, command: Command) -> None:
        pipeline = self._pipeline
        if isinstance(command, Configure):
            self._streams.configure(**command.model_dump(exclude_unset=True, exclude={"do"}))
            self._steerable = self._steerable_settings()
        elif command.do == "start_recording":
            self.taping.start()
        elif command.do == "stop_recording":
            self.taping.stop()
        elif command.do == "take_reference" and pipeline.mode not in OCT:
            self._streams.each(pipeline.take_reference)
        elif pipeline.mode != "holo":
            raise FringelineError(f"The mode {pipeline.mode} has no {command.do}.")
        elif command.do == "find_carrier":
            self._streams.each(pipeline.find_carrier)
        else:
            self._spectrum_asked = True
            return
        self.taping.altered = True

    def _tell(self, flags: set[str]) -> None:
        now = time.monotonic()
        for flag in flags:
            if now - self._flag_seen_at.get(flag, -_PATIENCE_S) > _PATIENCE_S:
                log.warning("%s.", FLAGS[flag])
            self._flag_seen_at[flag] = now

    def report(self) -> dict[str, Any]:
        figures = vars(replace(self._receiver.counts)) | self._log.summary()
        return (
            {"format": 1}
            | figures
            | {"first_sequence": self._first and self._first.sequence}
            | {"recordings": self.taping.finished}
            | self._pipeline.describe()
        )


def _ms(stamp: Stamp, until_ns: int) -> float:
    return (until_ns - stamp.time_ns) / 1e6
