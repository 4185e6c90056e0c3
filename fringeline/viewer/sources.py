"""Where the window's results come from: a running pipeline, or a recording."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.control import ControlClient
from fringeline.acquire.stream.receiver import Receiver
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Result, Stamp
from fringeline.store.recording.format import RAW
from fringeline.store.recording.reader import open_recording
from fringeline.viewer.state import flag_texts

DAMAGED = "damaged"  # the viewer's own flag, for a recorded frame of which something is lost
_LOSSES_SHOWN = 3  # more lines would cover the images


def _with_layout(result: Result, mode: object) -> Result:
    """Give a result of format 1, which has no layout, that of its mode."""
    if not result.layout.mode and mode:
        from fringeline.pipeline.mode import modes  # slow to load

        result.layout = known.layout if (known := modes().get(str(mode))) else result.layout
    return result


class LiveSource:
    def __init__(self, endpoint: str, keys: Path | None = None) -> None:
        self._access = Access.of(keys)
        self._receiver = Receiver(endpoint, keep=8, keys=keys)  # the trace wants unpainted ones too
        self._control: ControlClient | None = None
        self.name = self._receiver.endpoint

    def take(self) -> list[Result]:
        results: list[Result] = []
        while len(results) < 8 and (message := self._receiver.receive(timeout_s=0)) is not None:
            if isinstance(message, Result) and message:
                results.append(_with_layout(message, message.info.get("mode")))
            else:
                self._receiver.reject("These are not results; view what `run --publish` gives.")
        return results

    def connect(self, announced: str | None) -> None:
        """Steer the pipeline that has announced this endpoint, and forget what was sent before."""
        if self._control:
            self._control.close()
        self._control = ControlClient(self.name, announced, self._access) if announced else None

    def send(self, do: str, **settings: object) -> None:
        if not self._control:
            raise FringelineError("No pipeline has announced its controls yet.")
        self._control.send(do, **settings)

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
        self.place = self._with_result(0, 1)
        self._shown, self._due = -1, 0.0
        self._settings_at = lru_cache(1)(self.recording.settings_at)
        self._shape: tuple[int, ...] = (1, 1)

    def settings(self) -> dict[str, Any]:
        """Return the settings that were in force at the present place."""
        return self._settings_at(self.place)

    def raw(self) -> np.ndarray | None:
        """Return the camera's frame at the present place, if it was kept."""
        with suppress(FringelineError):
            return self.recording.frame(self.place).pixels
        return None

    def places(self) -> Iterator[int]:
        return filter(self.gives_result, range(len(self.recording)))

    def first_lit(self) -> Result | None:
        """Return the first result that is not blank."""
        blank = {flag.name for flag in self.result(self.place).layout.flags if flag.blank}
        lit = (
            place for place in self.places() if blank.isdisjoint(self.recording.line(place).flags)
        )
        return next(map(self.result, lit), None)

    def bare_result(self, place: int) -> Result:
        """Return a result without its arrays, which is quick."""
        line = self.recording.line(place)
        numbers = {name: float(value) for name, value in line.numbers.items()}
        stamp = Stamp(line.stream, line.sequence, line.time_ns)
        return Result({}, set(line.flags), line.info, line.timings_ms, stamp, numbers)

    def gives_result(self, place: int) -> bool:
        """Return whether a frame had a result, which one of an incomplete set has not."""
        return not self.recording.line(place).withheld

    def _with_result(self, start: int, step: int) -> int:
        """Return the nearest such place from `start` in one direction, or the present one."""
        places = range(start, len(self.recording) if step > 0 else -1, step)
        return next(filter(self.gives_result, places), self.place)

    def seek(self, place: int) -> None:
        self.place = self._with_result(place, 1 if place > self.place else -1)

    def result(self, place: int) -> Result:
        """Return a result that can be painted: an array that is lost has no values."""
        mode, line = self.recording.about["mode"], self.recording.line(place)
        result = _with_layout(self.recording.result(place), mode)
        self._shape = result.grid or self._shape
        declared = [output.name for output in result.layout.outputs]
        expected = declared if line.lost or not self.gives_result(place) else line.arrays(mode)
        for name in (lost := [name for name in expected if name != RAW and name not in result]):
            result.arrays[name] = result.layout.output(name).filled(self._shape)
        if not result and self.recording.has_raw:  # only raw frames were chosen
            result.info.pop("pitch_px", None)
            with suppress(FringelineError):
                result.arrays = {RAW: self.recording.frame(place).pixels}
        result.arrays = result.arrays or {"no arrays": np.full(self._shape, np.nan, np.float32)}
        if lost or line.lost or self.recording.follows_gap(place):
            result.flags.add(DAMAGED)
        return result

    def take(self) -> list[Result]:
        if self.playing and self._shown == self.place and time.monotonic() >= self._due:
            self.seek(self.place + 1)
        if self._shown == self.place:
            return []
        self._shown = self.place
        result = self.result(self.place)
        gap_ns = (
            self.recording.line(self._with_result(self.place + 1, 1)).time_ns - result.stamp.time_ns
        )
        self._due = time.monotonic() + min(gap_ns / 1e9, 1)
        return [result]

    def banner(self, result: Result | None) -> str:
        """Return what to say of a frame, and of the recording's losses."""
        lines = ["    ".join(flag_texts(result) if result else ())]
        if damage := self.recording.damage:
            lines += ["This recording is damaged.", *damage[:_LOSSES_SHOWN]]
            lines += ["The terminal lists more."] * (len(damage) > _LOSSES_SHOWN)
        return "\n".join(filter(None, lines))

    def close(self) -> None:
        pass
