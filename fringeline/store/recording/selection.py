"""Choose what a recording keeps: which arrays, every Nth set, and the seconds around an alarm."""

import difflib
import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Layout
from fringeline.common.messages import Frame, Result
from fringeline.store.recording.counting import Sets, StampClock
from fringeline.store.recording.format import RAW, Choices, Entry, Snapshot
from fringeline.store.volumes import OF_GRID, is_projection, on_grid

log = logging.getLogger(__name__)
ALARM = "alarm"  # the flag
WAITING_BYTES = 512 << 20  # of frames that wait for an alarm: 13 s of 512x512 holograms at 40 Hz
_MISSPELT = 0.8  # difflib's likeness from which a name is taken for a slip of another
_NO_PIXELS = np.empty((0, 0), np.uint8)


def _declared(layout: Layout) -> list[str]:
    return [RAW, *(output.name for output in layout.outputs)]


def _unknown(name: str, known: Iterable[str]) -> FringelineError:
    names = list(dict.fromkeys(known))
    hint = "".join(f" Did you mean {n!r}?" for n in difflib.get_close_matches(name, names, 1))
    return FringelineError(
        f"record_arrays names {name!r}, but the arrays are {', '.join(names)}.{hint}"
    )


def check_arrays(about: dict[str, Any], layout: Layout) -> None:
    """Refuse a choice of arrays that a pipeline cannot give. A user's stage may give any."""
    for name in () if about.get("stages") else Choices.of(about).arrays or ():
        if name not in _declared(layout):
            raise _unknown(name, _declared(layout))


@dataclass(frozen=True)
class _Held:
    entry: Entry
    number: int  # among all processed frames
    time_ns: int  # by the `StampClock`
    latest: Snapshot | None  # its own, or else the last before it


class _Waiting:
    """The frames before a possible alarm, in runs that each begin where a replay can."""

    def __init__(self) -> None:
        self._runs: deque[deque[_Held]] = deque()
        self.nbytes = 0
        self.cut_at_ns: int | None = None  # the last frame that was dropped for lack of memory

    def add(self, held: _Held, begins_run: bool) -> None:
        if begins_run or not self._runs:
            self._runs.append(deque())
        self._runs[-1].append(held)
        self.nbytes += held.entry.nbytes

    def trim(self, since_ns: int) -> None:
        """Drop the runs that ended before a time, and then the oldest frames beyond the limit."""
        runs = self._runs
        while runs and runs[0][-1].time_ns < since_ns:
            self.nbytes -= sum(held.entry.nbytes for held in runs.popleft())
        while self.nbytes > WAITING_BYTES and (len(runs) > 1 or len(runs[0]) > 1):
            dropped = runs.popleft() if len(runs) > 1 else [runs[0].popleft()]
            self.nbytes -= sum(held.entry.nbytes for held in dropped)
            self.cut_at_ns = dropped[-1].time_ns

    def take(self) -> list[_Held]:
        runs, self._runs, self.nbytes, self.cut_at_ns = self._runs, deque(), 0, None
        return [held for run in runs for held in run]


class Selector:
    """Is offered every processed frame in order, and gives back those that are to be written.

    A replay is exact only from a snapshot, so a window begins at a set whose first frame has one.
    """

    def __init__(self, about: dict[str, Any], layout: Layout) -> None:
        check_arrays(about, layout)
        self.choices = choices = Choices.of(about)
        if choices.around_alarm_s is not None and not about.get("settings", {}).get("alarms"):
            log.warning("Only the seconds around an alarm are recorded, but no alarms are set.")
        self._known = _declared(layout)  # grows by the arrays of the user's stages
        self._checked = False
        self._sets, self._clock, self._waiting = Sets(), StampClock(), _Waiting()
        self._until_ns, self._writing = -1, False
        self._latest: Snapshot | None = None
        self._saved: Snapshot | None = None
        self._processed = self._after_kept = 0
        self.left_out = 0  # on purpose, with those that still wait

    @property
    def spare_bytes(self) -> int:
        """The memory that is meant for waiting frames, and that they do not take just now."""
        windowed = self.choices.around_alarm_s is not None
        return max(WAITING_BYTES - self._waiting.nbytes, 0) if windowed else 0

    def wants(self, result: Result) -> bool:
        """Return whether the next frame, which has this result, is kept or waits for an alarm."""
        on_beat = self._sets.place(result.stamp.stream)[0] % self.choices.every == 0
        return on_beat and (bool(result) or self.choices.keeps(RAW))

    def offer(self, entry: Entry, room: bool = True) -> list[Entry]:
        """Return the entries to write now. Without `room`, this one is only counted.

        Raises
        ------
        FringelineError
            If the first result shows that an array's name is misspelt.
        """
        result, raw = entry.result, self.choices.keeps(RAW)
        self._check_names(result)
        wanted, begins_set = self.wants(result), self._sets.between
        self._sets.count(result.stamp.stream, withheld=not result)
        self._note(entry.snapshot)
        now, number = self._clock.tick(result.stamp), self._processed + entry.skipped
        self._processed, self.left_out = number + 1, self.left_out + (room or not wanted)
        held = [_Held(self._trimmed(entry), number, now, self._latest)] if wanted and room else []
        if (seconds := self.choices.around_alarm_s) is not None:
            for each in held:
                self._waiting.add(each, not raw or (begins_set and bool(entry.snapshot)))
            held = self._window(now, round(seconds * 1e9), ALARM in result.flags, begins_set)
        self.left_out -= len(held)
        return [self._release(each) for each in held]

    def _note(self, snapshot: Snapshot | None) -> None:
        if snapshot and self.choices.keeps(RAW):
            self._latest = snapshot
        elif snapshot and not (self._latest and self._latest.about == snapshot.about):
            self._latest = Snapshot(snapshot.about, b"", {})  # only to tell the settings

    def _trimmed(self, entry: Entry) -> Entry:
        result, keeps = entry.result, self.choices.keeps
        arrays = {name: array for name, array in result.items() if keeps(name)}
        kept = replace(result, arrays=arrays)
        unmeasured = not any(name in kept for name in result.layout.measured)
        if unmeasured and result and not (kept.measured and on_grid(result, kept.measured)):
            # The first of these arrays would pass for the grid that the scale belongs to.
            gridded = {name: a for name, a in arrays.items() if on_grid(result, name)}
            plain = any(not is_projection(result, name) for name in arrays)
            hidden = () if gridded else OF_GRID if plain else ("pixel_um",)
            info = {k: v for k, v in result.info.items() if k not in hidden}
            kept = replace(result, arrays=gridded | arrays, info=info)
        if keeps(RAW):
            return replace(entry, result=kept, withheld=not result)
        return Entry(Frame(_NO_PIXELS, entry.frame.stamp), kept)

    def _window(self, now: int, span_ns: int, alarm: bool, begins_set: bool) -> list[_Held]:
        self._waiting.trim(now - span_ns)
        self._until_ns = now + span_ns if alarm else self._until_ns
        self._writing = now <= self._until_ns or (self._writing and not begins_set)
        if not self._writing:
            return []
        cut_at_ns, held = self._waiting.cut_at_ns, self._waiting.take()
        if cut_at_ns is not None and cut_at_ns >= now - span_ns and held:
            told = (
                f"Only {(now - held[0].time_ns) / 1e9:.3g} s before the alarm are recorded, since"
                f" no more fit in {WAITING_BYTES >> 20} MB. Record fewer arrays or frames."
            )
            log.warning("%s", told)
            first = held[0].entry.result
            first.info = first.info | {"warnings": [*first.info.get("warnings", ()), told]}
        return held

    def _release(self, held: _Held) -> Entry:
        snapshot = held.latest
        if snapshot is self._saved:
            snapshot = None
        elif snapshot and not held.entry.snapshot:  # its settings still hold, but not its state
            snapshot = replace(snapshot, whole=False)
        skipped = held.number - self._after_kept
        self._saved, self._after_kept = held.latest, held.number + 1
        return replace(held.entry, snapshot=snapshot, skipped=skipped)

    def _check_names(self, result: Result) -> None:
        """A user's stage may give an array only now and then, so only a slip is refused at once."""
        self._known += [name for name in result if name not in self._known]
        if self._checked or not result or result.blank:
            return
        self._checked = True
        unchosen = [name for name in self._known if not self.choices.keeps(name)]
        for name in self.choices.arrays or ():
            if name not in self._known and difflib.get_close_matches(name, unchosen, 1, _MISSPELT):
                raise _unknown(name, self._known)
            if name != RAW and name not in result:
                log.warning("record_arrays names %r, which the first result lacks.", name)

    def finish(self) -> None:
        """Free the waiting frames. Raise `FringelineError` if no result had a chosen array."""
        self._waiting.take()
        self._latest = self._saved = None
        for name in self.choices.arrays or ():
            if self._checked and name not in self._known:
                raise _unknown(name, self._known)
