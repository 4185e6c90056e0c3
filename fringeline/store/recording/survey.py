"""Find out which frames a recording holds, by comparing its log with its arrays."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from fringeline.store.recording.format import LOG, RAW, Line, folder_name
from fringeline.store.recording.shards import StoredArray

_RANGES_NAMED = 6  # in one message, which should stay a line or two


class Slot(NamedTuple):
    """Where a frame is in the arrays."""

    part: int
    number: int


class _Logged(NamedTuple):
    offset: int
    arrays: frozenset[str]


@dataclass
class Survey:
    """The frames of which anything is left, in order, and what is lost."""

    slots: list[Slot] = field(default_factory=list)
    offsets: list[int | None] = field(default_factory=list)  # in the log; None if the line is lost
    snapshots: set[int] = field(default_factory=set)  # those that the log names
    lost: dict[str, set[int]] = field(default_factory=dict)  # by array: places that lack it
    after_gap: set[int] = field(default_factory=set)  # places after frames that are gone entirely
    damage: list[str] = field(default_factory=list)


def name_frames(places: Iterable[int]) -> str:
    """Return places as text, such as "frames 2, 5 to 9"."""
    ordered = sorted(places)
    runs = [[p for _, p in run] for _, run in groupby(enumerate(ordered), lambda n: n[1] - n[0])]
    ranges = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs]
    more = f" and others, {len(ordered)} in all" if ranges[_RANGES_NAMED:] else ""
    return f"frame{'s' * (len(ordered) > 1)} {', '.join(ranges[:_RANGES_NAMED])}{more}"


def lost_array(name: str, places: Iterable[int]) -> str:
    """Return the sentence for frames that lack an array."""
    return f"The array {name} is lost for {name_frames(places)}."


def survey(folder: Path, mode: str | None, outputs: Iterable[str], has_raw: bool) -> Survey:
    """Read a recording's log and the indexes of its raw frames and `outputs`, but no pixels."""
    # The arrays come before the log. A live writer is then ahead of the log by at most one frame.
    stored, announced = _scan_arrays(folder, outputs)
    found = Survey()
    logged, garbled = _scan_log(folder, mode, found.snapshots)
    found.slots = sorted(stored | logged.keys())
    if found.slots and (last := found.slots[-1]) not in logged:
        in_hand = last.number >= announced[last.part]
        if in_hand and (len(found.slots) == 1 or found.slots[-2] in logged) and not garbled:
            found.slots.pop()  # its writer is still at it, or was killed before it counted
    found.offsets = [logged[slot].offset if slot in logged else None for slot in found.slots]
    if unlogged := [place for place, offset in enumerate(found.offsets) if offset is None]:
        found.damage.append(
            f"{LOG} lacks {name_frames(unlogged)}, whose times and flags are unknown."
        )
    elif garbled:
        found.damage.append(f"{LOG} is partly unreadable, so frames may be missing.")
    _find_gaps(found, announced)
    _find_lost_arrays(found, folder, logged, has_raw)
    return found


def _scan_arrays(folder: Path, outputs: Iterable[str]) -> tuple[set[Slot], dict[int, int]]:
    """Return the slots that any array holds, and by part the count that its arrays announce."""
    stored, announced = set[Slot](), defaultdict[int, int](int)
    array_folder = re.compile(rf"({'|'.join(map(re.escape, (RAW, *outputs)))})(?:_([1-9]\d*))?")
    for path in folder.iterdir():
        if match := array_folder.fullmatch(path.name):
            array, part = StoredArray(path), int(match[2] or 1)
            announced[part] = max(announced[part], array.announced)
            stored.update(Slot(part, index) for index in array.indexes())
    return stored, announced


def _scan_log(
    folder: Path, mode: str | None, snapshots: set[int]
) -> tuple[dict[Slot, _Logged], bool]:
    """Return the readable lines, and whether there is anything else but one unfinished line."""
    logged, garbled, offset = dict[Slot, _Logged](), False, 0
    shared = cache(frozenset[str])  # a million lines name the same few arrays
    try:
        with (folder / LOG).open("rb") as log:
            for text in log:
                try:
                    line = Line.decode(text)
                    logged[Slot(line.part, line.index)] = _Logged(offset, shared(line.arrays(mode)))
                    snapshots.update([] if line.snapshot is None else [line.snapshot])
                except ValueError:
                    garbled |= text.endswith(b"\n") or b"\0" in text
                if not text.endswith(b"\n"):
                    break  # a live writer's next bytes would pass for a line of their own
                offset += len(text)
    except OSError:
        garbled = True
    return logged, garbled


def _find_gaps(found: Survey, announced: dict[int, int]) -> None:
    """Note the frames that neither the log nor any array holds."""
    expected = Slot(1, 0)
    for place, slot in enumerate(found.slots):
        part_is_whole = expected.number >= max(announced[expected.part], 1)
        if slot != expected and not (part_is_whole and slot == Slot(expected.part + 1, 0)):
            found.after_gap.add(place)
        expected = Slot(slot.part, slot.number + 1)
    if found.after_gap:
        found.damage.append(f"Frames are gone entirely before {name_frames(found.after_gap)}.")
    beyond = sum(count for part, count in announced.items() if part > expected.part)
    if missing := beyond + max(announced[expected.part] - expected.number, 0):
        found.damage.append(f"Its last frames are gone entirely, {missing} or more.")


def _find_lost_arrays(
    found: Survey, folder: Path, logged: dict[Slot, _Logged], has_raw: bool
) -> None:
    for part, places in groupby(enumerate(found.slots), lambda item: item[1].part):
        held: dict[str, set[int]] = {}
        for place, slot in places:
            for name in logged[slot].arrays if slot in logged else [RAW] * has_raw:
                if name not in held:
                    held[name] = StoredArray(folder / folder_name(name, part)).indexes()
                if slot.number not in held[name]:
                    found.lost.setdefault(name, set()).add(place)
    found.damage += [lost_array(name, places) for name, places in sorted(found.lost.items())]
