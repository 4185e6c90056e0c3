"""Where the window's results come from: a running pipeline, or a recording."""

import time
from pathlib import Path

import numpy as np

from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.control import Command, ControlClient
from fringeline.acquire.stream.receiver import Receiver
from fringeline.common.errors import FringelineError
from fringeline.common.messages import FLAGS, Result
from fringeline.store.recording.format import RESULTS_OF
from fringeline.store.recording.reader import open_recording

DAMAGED = "damaged"  # the viewer's own flag, for a recorded frame of which something is lost
_LOSSES_SHOWN = 3  # more lines would cover the images


class LiveSource:
    def __init__(self, endpoint: str, keys: Path | None = None) -> None:
        self._access = Access.of(keys)
        self._receiver = Receiver(endpoint, keep=8, keys=keys)  # the trace wants unpainted ones too
        self._control: ControlClient | None = None
        self.name = self._receiver.endpoint

    def take(self) -> list[Result]:
        results: list[Result] = []
        while len(results) < 8 and (message := self._receiver.receive(timeout_s=0)) is not None:
            if isinstance(message, Result) and message.keys() & {"unwrapped", "bscan"}:
                results.append(message)
            else:
                self._receiver.reject("These are not results; view what `run --publish` gives.")
        announced = results[-1].info.get("control") if results else None
        if announced and not (self._control and self._control.announced == announced):
            if self._control:
                self._control.close()
            self._control = ControlClient(self.name, announced, self._access)
        return results

    def send(self, command: Command) -> None:
        if not self._control:
            raise FringelineError("No pipeline has announced its controls yet.")
        self._control.send(command)

    def answer(self) -> str | None:
        return self._control.answer() if self._control else None

    def close(self) -> None:
        self._receiver.close()
        if self._control:
            self._control.close()


class RecordedSource:
    """Plays at the recorded pace as far as it can, and skips no frame."""

    def __init__(self, folder: str | Path) -> None:
        self.recording, self.name = open_recording(folder), str(folder)
        self.playing, self.place = False, 0
        self._shown, self._due = -1, 0.0
        self._shape: tuple[int, ...] = (1, 1)

    def result(self, place: int) -> Result:
        """Return a result that can be painted: an array that is lost has no values."""
        result, mode = self.recording.result(place), self.recording.about["mode"]
        result.info["mode"] = mode
        names = RESULTS_OF.get(mode, RESULTS_OF["oct" if "bscan" in result else "phase"])
        self._shape = next((array.shape for array in result.values()), self._shape)
        for name in (lost := set(names) - result.keys()):
            fill = 0 if name == "confidence" else np.nan
            result.arrays[name] = np.full(self._shape, fill, np.float32)
        if lost or self.recording.line(place).lost or self.recording.follows_gap(place):
            result.flags.add(DAMAGED)
        return result

    def take(self) -> list[Result]:
        last = len(self.recording) - 1
        if self.playing and self._shown == self.place and time.monotonic() >= self._due:
            self.place = min(self.place + 1, last)
        if self._shown == self.place:
            return []
        self._shown = self.place
        result = self.result(self.place)
        gap_ns = self.recording.line(min(self.place + 1, last)).time_ns - result.stamp.time_ns
        self._due = time.monotonic() + min(gap_ns / 1e9, 1)
        return [result]

    def banner(self, flags: set[str]) -> str:
        """Return what to say of a frame with these flags, and of the recording's losses."""
        lines = ["    ".join(text for flag, text in FLAGS.items() if flag in flags)]
        if damage := self.recording.damage:
            lines += ["This recording is damaged.", *damage[:_LOSSES_SHOWN]]
            lines += ["The terminal lists more."] * (len(damage) > _LOSSES_SHOWN)
        return "\n".join(filter(None, lines))

    def close(self) -> None:
        pass
