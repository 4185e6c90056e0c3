"""A Zarr v3 array of single values that only grows: a coordinate, or a number over time.

These are for other readers. The log has the same values, and is what Fringeline reads.
"""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fringeline.store.recording.durable import Changes
from fringeline.store.recording.metadata import BYTES, MICROMETER, Labels, array_metadata

INT64 = np.iinfo(np.int64)  # its lowest value is numpy's "not a time"
EPOCH = "nanoseconds since 1970-01-01"
_VALUES_IN_CHUNK = 1024


class Series:
    """Holds its last chunk in memory. `absent` is its value where none is put; None is NaN."""

    def __init__(
        self, folder: Path, dtype: DTypeLike, absent: int | None, labels: Labels, changes: Changes
    ) -> None:
        self._folder, self._changes = folder, changes
        self._absent = np.nan if absent is None else absent
        self._values = np.full(_VALUES_IN_CHUNK, self._absent, np.dtype(dtype).newbyteorder("<"))
        self._chunk: int | None = None
        self.metadata = array_metadata(self._values.shape, np.dtype(dtype), absent, labels, BYTES)
        changes.make_folder(folder)

    def put(self, index: int, value: float) -> None:
        chunk, place = divmod(index, _VALUES_IN_CHUNK)
        if chunk != self._chunk:
            self._save(self._changes)
            self._chunk, self._values[:] = chunk, self._absent
        self._values[place] = value

    def announce(self, count: int, final: bool) -> None:
        """Write the values, and tell Zarr readers how many there are."""
        # Hundreds of these could not be flushed to the disk several times a second.
        changes = self._changes if final else Changes()
        self._save(changes)
        self.metadata["shape"][0] = count
        changes.write_json(self._folder / "zarr.json", self.metadata)

    def _save(self, changes: Changes) -> None:
        if self._chunk is None:
            return
        path = self._folder / f"c.{self._chunk}"
        if path.exists():
            with path.open("r+b") as file:  # in place, so that a reader never finds it short
                file.write(self._values.data)
        else:
            (partial := self._folder / "c.partial").write_bytes(self._values.data)
            partial.replace(path)
            self._changes.created(path)  # a power cut may leave it out of date, but not empty
        changes.changed(path)


def spatial_axis(folder: Path, first: int, length: int, step_um: float, changes: Changes) -> Series:
    """Write the coordinates of the dimension that has the folder's name."""
    axis = Series(folder, "f8", None, Labels((folder.name,), MICROMETER), changes)
    for index in range(length):
        axis.put(index, (first + index) * step_um)
    axis.announce(length, final=True)
    return axis
