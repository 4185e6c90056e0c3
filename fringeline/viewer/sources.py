"""Where the window's results come from: a running pipeline, or a recording."""

import time
from pathlib import Path

from fringeline.acquire.access import Access
from fringeline.acquire.control import Command, ControlClient
from fringeline.acquire.receiver import Receiver
from fringeline.errors import FringelineError
from fringeline.messages import Result
from fringeline.recording.reader import open_recording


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

    def take(self) -> list[Result]:
        last = len(self.recording) - 1
        if self.playing and self._shown == self.place and time.monotonic() >= self._due:
            self.place = min(self.place + 1, last)
        if self._shown == self.place:
            return []
        self._shown = self.place
        result = self.recording.result(self.place)
        result.info["mode"] = self.recording.about["mode"]
        gap_ns = self.recording.line(min(self.place + 1, last)).time_ns - result.stamp.time_ns
        self._due = time.monotonic() + min(gap_ns / 1e9, 1)
        return [result]

    def close(self) -> None:
        pass
