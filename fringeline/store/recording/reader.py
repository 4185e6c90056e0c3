"""Read a recording, finished or not, and as much of a damaged one as is left."""

import json
import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Layout, Output
from fringeline.common.messages import Frame, Result, Stamp, check_array
from fringeline.store.recording.durable import patiently
from fringeline.store.recording.format import (
    ABOUT,
    DAMAGE_LOGGER,
    EXTRAS,
    FORMAT,
    FORMAT_1_ARRAYS,
    LOG,
    RAW,
    Choices,
    Line,
    Snapshot,
    checksum,
    folder_name,
)
from fringeline.store.recording.shards import StoredArray
from fringeline.store.recording.snapshots import Snapshots, Start
from fringeline.store.recording.survey import Slot, lost_array, survey
from fringeline.store.volumes import OF_GRID

log = logging.getLogger(DAMAGE_LOGGER)
_SCALES = *OF_GRID, "pitch_px", "raw_pixel_um", "wavelength_nm"


def is_recording(path: Path) -> bool:
    """Return whether `path` is a recording. A damaged one may lack one of its telltale files."""
    return sum((path / name).is_file() for name in ("zarr.json", LOG, f"{EXTRAS}/0.json")) >= 2


class Recording:
    """Frames and results by their place in the recording, from 0 to len() - 1.

    Iterating gives every raw frame that is intact. A recording that is still being written gives
    the frames that it had when it was opened.

    Parameters
    ----------
    folder
        The recording's .zarr folder.

    Attributes
    ----------
    about : dict
        The format, mode, settings, back end, precision and model at the recording's start. Its
        key "record" says what was kept, unless that is everything.
    has_raw : bool
        Whether raw frames were recorded. Without them it gives only results.
    layout : Layout
        The units of its arrays and the meanings of its flags. It is empty in format 1.
    damage : list of str
        A sentence for each loss found so far; each is also logged as a warning. Missing and cut
        files are found on opening, and altered content when it is read.

    Raises
    ------
    FringelineError
        If the folder is no recording, or has a newer format.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not is_recording(self.folder):
            raise FringelineError(f"{folder} is not a Fringeline recording.")
        self.damage: list[str] = []
        self._snapshots = Snapshots(self.folder, self.report)
        self._stored = cache(StoredArray)
        self.about = self._read_about()
        if self.about["format"] > FORMAT:
            raise FringelineError(
                f"{folder} has format {self.about['format']}; upgrade Fringeline."
            )
        self._outputs = [output.name for output in self.layout.outputs] or list(FORMAT_1_ARRAYS)
        choices = Choices.of(self.about)
        self._outputs = list(filter(choices.keeps, self._outputs))
        self.has_raw = choices.keeps(RAW)
        self._survey = survey(self.folder, self.about["mode"], self._outputs, self.has_raw)
        for sentence in self._survey.damage:
            self.report(sentence)
        for number in sorted(self._survey.snapshots):
            self._snapshots.check_present(number)

    def _read_about(self) -> dict[str, Any]:
        self.layout = Layout()
        for path in (self.folder / "zarr.json", self.folder / EXTRAS / ABOUT):
            with suppress(OSError, ValueError, KeyError, TypeError):
                root = json.loads(patiently(path.read_bytes))
                about = {"mode": None} | root["attributes"]["fringeline"]
                if isinstance(about["format"], int):
                    if about["format"] <= FORMAT:
                        Choices.of(about)
                        self.layout = Layout(**root["attributes"].get("layout", {}))
                    return about
            self.report("Its zarr.json is lost.")
        first = self._snapshots.description(0)
        return {"format": FORMAT, "mode": None} | (first[0] if first else {})

    def report(self, sentence: str) -> None:
        """Add a loss to `damage` and log it, unless it is known."""
        if sentence not in self.damage:
            self.damage.append(sentence)
            log.warning("%s is damaged. %s", self.folder, sentence)

    def need_raw(self) -> None:
        """Raise `FringelineError` if the recording was made without raw frames."""
        if not self.has_raw:
            raise FringelineError(
                f"{self.folder} was recorded without raw frames, so it cannot be processed or sent"
                " again. Its results can be viewed, and read with fringeline.Recording or xarray."
            )

    def __len__(self) -> int:
        return len(self._survey.slots)

    def __iter__(self) -> Iterator[Frame]:
        return (frame for _, frame in self.intact_frames())

    def intact_frames(self, places: Iterable[int] | None = None) -> Iterator[tuple[int, Frame]]:
        """Yield the place and the raw frame of each that is intact; fail if all are lost."""
        found = False
        for place in range(len(self)) if places is None else places:
            with suppress(_Lost):
                yield place, self.frame(place)
                found = True
        if len(self) and not found:
            raise FringelineError(f"{self.folder} is damaged, and all its raw frames are lost.")

    def by_stream(self) -> Iterator[Frame]:
        """Yield every intact raw frame, with streams that took turns one after the other."""
        self.need_raw()
        first = dict[str, int]()
        order = [first.setdefault(self.line(place).stream, place) for place in range(len(self))]
        return (
            frame
            for _, frame in self.intact_frames(sorted(range(len(self)), key=order.__getitem__))
        )

    def follows_gap(self, place: int) -> bool:
        """Return whether frames before this one are gone without keeping a place."""
        return place in self._survey.after_gap

    def line(self, place: int) -> Line:
        """Return a frame's line in the log or, if that is lost, a stand-in with `lost` set."""
        offset = self._survey.offsets[place]
        if offset is None:
            return self._stand_in(range(len(self))[place])
        try:
            with (self.folder / LOG).open("rb") as file:
                file.seek(offset)
                return Line.decode(file.readline())
        except (OSError, ValueError) as error:
            raise FringelineError(f"{self.folder} has changed since it was opened.") from error

    @cached_property
    def _logged(self) -> list[int]:
        return [place for place, offset in enumerate(self._survey.offsets) if offset is not None]

    @cached_property
    def _starts(self) -> dict[int, tuple[int, Start | None]]:
        """By place, the snapshots that name their own first frame. The first need not."""
        starts: dict[int, tuple[int, Start | None]] = {0: (0, None)}
        for number in self._snapshots.numbers():
            if (described := self._snapshots.description(number)) and (start := described[2]):
                slot = Slot(start.part, start.index)
                place = bisect_right(self._survey.slots, slot) - 1
                if place >= 0 and self._survey.slots[place] == slot:
                    starts[place] = number, start
        return starts

    def _stand_in(self, place: int) -> Line:
        """Make up a line that numbers the frame on from the last one known, with no time."""
        slot, known = self._survey.slots[place], dict[int, Line | Start]()
        if before := bisect_right(self._logged, place):
            known[self._logged[before - 1]] = self.line(self._logged[before - 1])
        same_part = (k for k in known.values() if isinstance(k, Line) and k.part == slot.part)
        scales = {key: k.info[key] for k in same_part for key in _SCALES if key in k.info}
        known |= {at: start for at, (_, start) in self._starts.items() if start and at <= place}
        last = max(known, default=0)
        return Line(
            part=slot.part,
            index=slot.number,
            stream=known[last].stream if known else "",
            sequence=place - last + (known[last].sequence if known else 0),
            time_ns=0,
            flags=[],
            info=scales,
            timings_ms={},
            snapshot=self._starts[place][0] if place in self._starts else None,
            lost=True,
        )

    def _array(self, name: str, place: int, line: Line) -> np.ndarray | None:
        """Return one array of a frame, or None if it is not there as it was written."""
        if place in self._survey.lost.get(name, ()):
            return None
        stored = self._stored(self.folder / folder_name(name, line.part))
        array = stored.read(line.index)
        if array is None and name != RAW and name not in line.arrays(self.about["mode"]):
            return None
        if array is not None and line.crc32 and name in line.crc32:
            array = array if checksum(array) == line.crc32[name] else None
        # Without a checksum, only zeros in the wrong place tell. Confidence may well be zero.
        elif name != "confidence" and not line.blank and stored.ends_in_odd_zeros(line.index):
            if line.lost:
                array = None
            else:
                self.report(
                    f"The array {name} of frame {place} ends in zeros, as after a power cut."
                )
        if array is None:
            self.report(lost_array(name, [place]))
        return array

    def frame(self, place: int) -> Frame:
        """Return the raw frame at a place.

        Raises
        ------
        FringelineError
            If that frame is lost, or raw frames were not recorded.
        """
        self.need_raw()
        place, line = range(len(self))[place], self.line(place)
        if (pixels := self._array(RAW, place, line)) is None:
            raise _Lost(f"{self.folder} is damaged. {lost_array(RAW, [place])}")
        return Frame(pixels, Stamp(line.stream, line.sequence, line.time_ns))

    def result(self, place: int) -> Result:
        """Return the result at a place, without any arrays that are lost.

        In a mode that takes sets of frames, only the last frame of each set has arrays.
        """
        place, line = range(len(self))[place], self.line(place)
        arrays = dict[str, np.ndarray]()
        for name, filler in line.unstored().items():
            check_array(filler.shape, np.dtype(np.float32))
            arrays[name] = Output(name=name, fill=filler.value).filled(filler.shape, filler.dtype)
        unchecked = [] if line.blank else self._outputs
        for name in unchecked if line.crc32 is None else line.crc32:
            if name != RAW and (array := self._array(name, place, line)) is not None:
                arrays[name] = array[0] if name in line.flat else array
        numbers = {n: float(v) if isinstance(v, str) else v for n, v in line.numbers.items()}
        stamp = Stamp(line.stream, line.sequence, line.time_ns)
        return Result(
            arrays, set(line.flags), line.info, line.timings_ms, stamp, numbers, self.layout
        )

    def settings_at(self, place: int) -> dict[str, Any]:
        """Return the settings, as far as they are not the defaults, that a frame was taken with."""
        number = self._starts[max(start for start in self._starts if start <= place)][0]
        described = self._snapshots.description(number)
        return (described[0] if described else self.about).get("settings", {})

    def snapshot(self, number: int) -> tuple[Snapshot, dict[str, Path]]:
        """Return a snapshot and, for each setting that named a file, the recording's copy of it."""
        self.need_raw()  # no state is kept for frames that cannot be replayed
        return self._snapshots.read(number, self.about)


class _Lost(FringelineError):
    """A raw frame is not there as it was written."""


def open_recording(folder: str | Path) -> Recording:
    """Open a recording, and refuse one without frames."""
    if not len(recording := Recording(folder)):
        raise FringelineError(f"{folder} holds no frames.")
    return recording
