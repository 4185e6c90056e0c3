"""A Zarr v3 array of frames that only grows, and is whole at every instant.

A shard is its index followed by uncompressed frames. A frame's bytes go in before its index entry,
so a kill or a full disk can lose the frame in hand, but spoil no other. Writing this directly takes
two system calls a frame, with the GIL released, where the zarr package would take milliseconds.
"""

import json
import math
import operator
import os
import struct
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import IO

import numpy as np

from fringeline.common.messages import check_array
from fringeline.store.recording.durable import Changes, patiently

FRAMES_IN_SHARD = 64
_ENTRY = struct.Struct("<QQ")  # offset and length
_INDEX_BYTES = _ENTRY.size * FRAMES_IN_SHARD
_SECTOR_BYTES = 512  # the least that a disk loses in a power cut
_BYTES = [{"name": "bytes", "configuration": {"endian": "little"}}]


def _shard_path(folder: Path, index: int) -> Path:
    return folder / f"c.{index // FRAMES_IN_SHARD}.0.0"


class GrowingArray:
    def __init__(
        self, folder: Path, example: np.ndarray, absent: float | None, changes: Changes
    ) -> None:
        self._folder, self._shape, self._changes = folder, example.shape, changes
        self._dtype = example.dtype.newbyteorder("<")
        real, whole = ("NaN", 0) if absent is None else (absent, int(absent))
        self._absent = {"c": [real, real], "f": real, "b": False}.get(example.dtype.kind, whole)
        self._shard: IO[bytes] | None = None
        for level in (folder.parent, folder):
            level.mkdir()
            changes.created(level)
        self.announce(0)

    def write(self, index: int, frame: np.ndarray) -> None:
        path = _shard_path(self._folder, index)
        self._changes.changed(path)
        if not self._shard or self._shard.name != str(path):
            self.close()
            self._shard = path.open("xb")
            self._changes.created(path)
            self._shard.write(b"\xff" * _INDEX_BYTES)  # every frame is absent
        data, start = np.ascontiguousarray(frame, self._dtype), self._shard.seek(0, 2)
        self._shard.write(data.data)
        self._shard.seek(_ENTRY.size * (index % FRAMES_IN_SHARD))
        self._shard.write(_ENTRY.pack(start, data.nbytes))
        self._shard.flush()
        if hasattr(os, "posix_fadvise"):
            # Starts the write-back now, and frees the frames before. Left to itself, the kernel
            # saves up gigabytes and then stalls the pipeline with them.
            os.posix_fadvise(self._shard.fileno(), 4096, 0, os.POSIX_FADV_DONTNEED)

    def announce(self, count: int) -> None:
        """Tell Zarr readers how many frames there are."""
        inner = {"chunk_shape": [1, *self._shape], "codecs": _BYTES, "index_codecs": _BYTES}
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [count, *self._shape],
            "data_type": self._dtype.name,
            "dimension_names": ["t", "y", "x"],
            "fill_value": self._absent,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": [FRAMES_IN_SHARD, *self._shape]},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [
                {"name": "sharding_indexed", "configuration": inner | {"index_location": "start"}}
            ],
        }
        self._changes.write_json(self._folder / "zarr.json", metadata)

    def close(self) -> None:
        shard, self._shard = self._shard, None
        if shard:
            shard.close()


class StoredArray:
    """The frames that can be read from the image group in `folder`, which may be damaged."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "0"
        self.announced = self._nbytes = 0
        # The array's own file is rewritten all the time, so its group keeps a copy of the layout.
        for place, keys in ((self._folder, ()), (folder, ("attributes", "fringeline"))):
            with suppress(OSError, ValueError, KeyError, TypeError, SyntaxError):
                text = patiently((place / "zarr.json").read_bytes)
                metadata = reduce(operator.getitem, keys, json.loads(text))
                count, *shape = map(operator.index, metadata["shape"])
                self._shape, self._dtype = shape, np.dtype(metadata["data_type"]).newbyteorder("<")
                check_array(tuple(shape), self._dtype)
                self.announced, self._nbytes = count, math.prod(shape) * self._dtype.itemsize
                break

    def _starts(self, shard: IO[bytes]) -> dict[int, int]:
        """Return the offsets of the frames that a shard holds whole, by their place in it."""
        table = shard.read(_INDEX_BYTES)
        size = shard.seek(0, os.SEEK_END)
        entries = _ENTRY.iter_unpack(table) if len(table) == _INDEX_BYTES else ()
        return {
            place: start
            for place, (start, length) in enumerate(entries)
            if 0 < length == self._nbytes and _INDEX_BYTES <= start <= size - length
        }

    def indexes(self) -> set[int]:
        """Return the indexes of the frames whose bytes are all there."""
        found: set[int] = set()
        for path in self._folder.glob("c.*.0.0"):
            with suppress(OSError, ValueError), path.open("rb") as shard:
                first = FRAMES_IN_SHARD * int(path.name.split(".")[1])
                found.update(first + place for place in self._starts(shard))
        return found

    def read(self, index: int) -> np.ndarray | None:
        """Return a frame, or None if it is not there."""
        try:
            with _shard_path(self._folder, index).open("rb") as shard:
                shard.seek(self._starts(shard)[index % FRAMES_IN_SHARD])
                return np.fromfile(shard, self._dtype, math.prod(self._shape)).reshape(self._shape)
        except (OSError, ValueError, KeyError):
            return None

    def ends_in_odd_zeros(self, index: int) -> bool:
        """Return whether a frame reaches into a tail of zeros that earlier frames do not have."""
        if not self._zeros_at_end(index) or self._zeros_at_end(0):
            return False
        first = index - index % FRAMES_IN_SHARD
        shard = range(first, first + FRAMES_IN_SHARD)
        later = map(self.read, range(next(filter(self._zeros_at_end, shard)) + 1, shard.stop))
        return not any(frame is not None and frame.any() for frame in later)

    def _zeros_at_end(self, index: int) -> bool:
        with suppress(OSError, KeyError), _shard_path(self._folder, index).open("rb") as shard:
            tail = min(self._nbytes, _SECTOR_BYTES)
            shard.seek(self._starts(shard)[index % FRAMES_IN_SHARD] + self._nbytes - tail)
            return not any(shard.read(tail))
        return False
