"""A recording's volumes: B-scans at their places, in arrays with the axes t, z, y and x.

These are for other readers. Fringeline reads the same pixels from the arrays of frames, which have
checksums. Each size has a group of its own, since `t` at the root counts frames.
"""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.messages import Result
from fringeline.store.recording.counting import remember
from fringeline.store.recording.durable import Changes
from fringeline.store.recording.format import VOLUMES, Compression, array_name, folder_name
from fringeline.store.recording.metadata import (
    Labels,
    Listing,
    equally_long,
    group_metadata,
    image_metadata,
    root_metadata,
)
from fringeline.store.recording.series import EPOCH, INT64, Series, spatial_axis
from fringeline.store.recording.shards import GrowingArray
from fringeline.store.volumes import Geometry, Slice, VolumeCounter, slice_of, stacked

_AXES = "t", "z", "y", "x"


@dataclass(frozen=True)
class _Form:
    geometry: Geometry
    shape: tuple[int, ...]
    dtype: np.dtype  # one that has NaN, for the gaps


class _Group:
    """The volumes of one size and scale."""

    def __init__(
        self, folder: Path, form: _Form, compression: Compression, changes: Changes
    ) -> None:
        self._folder, self._form = folder, form
        self._compression, self._changes = compression, changes
        self._images: dict[str, GrowingArray] = {}
        self._count, self._stale = 0, False
        changes.make_folder(folder)
        changes.write_json(folder / "zarr.json", group_metadata({}))
        sides = zip(_AXES[1:], (form.geometry.slices, *form.shape), strict=True)
        first = {"z": 0, "y": form.geometry.first_row, "x": 0}
        self._axes = {
            name: spatial_axis(folder / name, first[name], length, step, changes)
            for (name, length), step in zip(sides, form.geometry.steps_um, strict=True)
            if step
        }
        self._index = Series(folder / "index", "i8", -1, Labels(("t",)), changes)
        self._time = Series(folder / "time", "i8", INT64.min, Labels(("t",), EPOCH), changes)

    def begin(self, place: Slice, time_ns: int) -> int:
        """Add a volume that is all gaps, and return its t."""
        self._index.put(self._count, place.index if abs(place.index) <= INT64.max else -1)
        self._time.put(self._count, time_ns if 0 < time_ns <= INT64.max else INT64.min)
        self._count, self._stale = self._count + 1, True
        return self._count - 1

    def write(self, t: int, z: int, result: Result) -> None:
        for name in stacked(result):
            image, place = np.asarray(result[name], self._form.dtype), folder_name(name, 1)
            if place not in self._images:
                self._stale = True
                self._images[place] = GrowingArray(
                    self._folder / place,
                    image,
                    None,
                    Labels(_AXES, result.layout.output(name).unit),
                    self._compression,
                    self._changes,
                    self._form.geometry.slices,
                )
            self._images[place].write(z, image, t)

    def announce(self, final: bool) -> None:
        if self._stale or final:
            for image in self._images.values():
                image.announce(self._count)
            for series in (self._index, self._time):
                series.announce(self._count, final)
            self._changes.write_json(self._folder / "zarr.json", self._own_metadata())
            self._stale = False

    def _listing(self, prefix: str) -> Listing:
        growing = {name: image.metadata for name, image in self._images.items()}
        growing |= {"index": self._index.metadata, "time": self._time.metadata}
        listed = equally_long(growing) | {name: axis.metadata for name, axis in self._axes.items()}
        steps, first = self._form.geometry.steps_um, self._form.geometry.first_row
        images = [image_metadata(prefix + name, _AXES, None, steps, first) for name in self._images]
        arrays = {prefix + name: array for name, array in listed.items()}
        return Listing(arrays, [] if prefix else ["index", "time"], images, measured=True)

    def _own_metadata(self) -> dict[str, Any]:
        return root_metadata({}, [self._listing("")])

    def listing(self) -> Listing:
        """Return what the root says of this group."""
        listing = self._listing(f"{self._folder.name}/")
        listing.arrays[self._folder.name] = group_metadata(self._own_metadata()["attributes"])
        return listing

    def close(self) -> None:
        """Close the files. A later `write` opens them again."""
        for image in self._images.values():
            image.close()


class VolumeGroups:
    """Is given every result that is recorded, and stores those that have a place in a volume."""

    def __init__(self, folder: Path, compression: Compression, changes: Changes) -> None:
        self._folder, self._compression, self._changes = folder, compression, changes
        self._groups: dict[_Form, _Group] = {}
        self._counter, self._in_hand = VolumeCounter(), dict[str, int]()  # each stream's t
        self._last: _Group | None = None

    def write(self, result: Result) -> None:
        if not (place := slice_of(result)) or not (names := stacked(result)):
            return
        image = result[names[0]]
        form = _Form(place.geometry, image.shape, np.result_type(image, np.float32))
        if form not in self._groups:
            folder = self._folder / array_name(VOLUMES, len(self._groups) + 1)
            self._groups[form] = _Group(folder, form, self._compression, self._changes)
        if (group := self._groups[form]) is not self._last:
            self.close()
            self._last = group
        known = self._counter.count
        begins = self._counter.number(place, form) == known
        t = group.begin(place, result.stamp.time_ns) if begins else self._in_hand[place.stream]
        remember(self._in_hand, place.stream, t)
        group.write(t, place.z, result)

    def announce(self, final: bool = False) -> None:
        """Tell Zarr readers how many volumes there are."""
        for group in self._groups.values():
            group.announce(final)

    def listings(self, most: int) -> list[Listing]:
        """Return what the root says of the first groups."""
        return [group.listing() for group in islice(self._groups.values(), most)]

    def close(self) -> None:
        if self._last:
            self._last.close()
