"""Where a result lies in its volume, and which of an output's volumes that is."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from fringeline.common.messages import Result
from fringeline.store.recording.counting import remember

PROJECTIONS = "enface", "enface_flow"  # images of the whole volume, which grow with each B-scan
_FLOW = "flow"
_MOST_OPEN = 16  # volumes whose projections wait in memory, for cameras that take turns
Steps = tuple[float | None, ...]  # um along each axis, or None where that is unknown
OF_GRID = "pixel_um", "depth_um", "ascan_um", "first_row"  # what `steps_um` and `first_row` read


@dataclass(frozen=True)
class Geometry:
    """A volume's number of B-scans, its steps between B-scans, rows and A-scans, and its top."""

    slices: int
    steps_um: Steps
    first_row: int

    @property
    def projected_um(self) -> Steps:
        """The steps between the projection's rows, and between its columns."""
        return self.steps_um[0], self.steps_um[2]


@dataclass(frozen=True)
class Slice:
    """A B-scan's place: which volume of which stream, and how far into that."""

    stream: str
    index: int
    z: int
    geometry: Geometry


def steps_um(info: dict[str, Any]) -> tuple[float | None, float | None]:
    """Return a result's steps down and across, each if it is known."""
    down, across = info.get("pixel_um") or (info.get("depth_um"), info.get("ascan_um"))
    return down, across


def first_row(info: dict[str, Any]) -> int:
    """Return how many rows were cut off above a result. They count in every depth."""
    return int(info.get("first_row", 0))


def slice_of(result: Result) -> Slice | None:
    """Return a result's place in a volume. One that holds nothing has none, and leaves a gap."""
    if not (told := result.info.get("volume")) or not result or result.blank:
        return None
    steps = told.get("bscan_um"), *steps_um(result.info)
    geometry = Geometry(int(told["slices"]), steps, first_row(result.info))
    return Slice(result.stamp.stream, int(told["index"]), int(told["slice"]), geometry)


def is_projection(result: Result, name: str) -> bool:
    """Return whether an array shows the result's whole volume."""
    return name in PROJECTIONS and bool(result.info.get("volume"))


def on_grid(result: Result, name: str) -> bool:
    """Return whether an array has the result's scale. A projection may have its shape by chance."""
    return result[name].shape == result.grid and not is_projection(result, name)


def stacked(result: Result) -> list[str]:
    """Return the arrays of which a recording makes volumes, with the measurement first."""
    names = (name for name in dict.fromkeys((result.measured, _FLOW)) if name and name in result)
    return [name for name in names if on_grid(result, name) and result[name].ndim == 2]


class VolumeCounter:
    """Numbers volumes in the order in which they begin. No place in one is given out twice."""

    def __init__(self) -> None:
        self.count = 0
        self._last: dict[str, tuple[Slice, Hashable, int]] = {}  # by stream

    def number(self, place: Slice, form: Hashable = None) -> int:
        """Return the number of a B-scan's volume. A change of `form` begins a new one."""
        before, its_form, number = self._last.get(place.stream, (None, None, 0))
        same = before and before.z < place.z and replace(before, z=place.z) == place
        if not same or its_form != form:
            number, self.count = self.count, self.count + 1
        remember(self._last, place.stream, (place, form, number))
        return number


def finished_projections(results: Iterable[Result], name: str) -> Iterator[Result]:
    """Yield each volume's last result, with only one projection, and the flags of all its B-scans.

    A result that is no part of a volume is passed on as it is.
    """
    counter, waiting = VolumeCounter(), dict[int, Result]()
    for result in results:
        if name not in result or not (place := slice_of(result)):
            if not (result.blank and result.info.get("volume")):
                yield result
            continue
        number = counter.number(place, result[name].shape)
        flags = result.flags | (waiting[number].flags if number in waiting else set())
        waiting[number] = replace(result, arrays={name: result[name]}, flags=flags)
        if len(waiting) > _MOST_OPEN:
            yield waiting.pop(next(iter(waiting)))
    yield from waiting.values()
