"""A Zarr v3 array of frames that only grows, and is whole at every instant.

A shard is its index followed by the frames, each compressed by itself or not at all. A frame's
bytes go in before its index entry, so a kill or a full disk can lose the frame in hand, but spoil
no other. Writing this directly takes two system calls a frame, with the GIL released, where the
zarr package would take milliseconds.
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
from fringeline.store.recording.compression import codec_metadata, compress, decompress
from fringeline.store.recording.durable import Changes, patiently
from fringeline.store.recording.format import ABOUT, Compression
from fringeline.store.recording.metadata import BYTES, Labels, array_metadata

FRAMES_IN_SHARD = 64
_ENTRY = struct.Struct("<QQ")  # offset and length
_INDEX_BYTES = _ENTRY.size * FRAMES_IN_SHARD
_SECTOR_BYTES = 512  # the least that a disk loses in a power cut
# Where an array's layout is: its own file, then the copy. In format 1 it is the "0" of a group.
_PLACES = ("zarr.json", ()), (ABOUT, ()), ("../zarr.json", ("attributes", "fringeline"))


def _shard_path(folder: Path, index: int, volume: int | None = None) -> Path:
    outer = "" if volume is None else f"{volume}."
    return folder / f"c.{outer}{index // FRAMES_IN_SHARD}.0.0"


class GrowingArray:
    """Writes the frames of one array. `absent` is its value where a frame lacks it.

    With `slices`, it grows by volumes of so many frames.
    """

    def __init__(
        self,
        folder: Path,
        example: np.ndarray,
        absent: float | None,
        labels: Labels,
        compression: Compression,
        changes: Changes,
        slices: int | None = None,
    ) -> None:
        self._folder, self._changes, self._compression = folder, changes, compression
        self._dtype = example.dtype.newbyteorder("<")
        codecs = BYTES + codec_metadata(compression, self._dtype)
        outer = (1,) if slices else ()
        inner = {
            "chunk_shape": [*outer, 1, *example.shape],
            "codecs": codecs,
            "index_codecs": BYTES,
        }
        sharding = {
            "name": "sharding_indexed",
            "configuration": inner | {"index_location": "start"},
        }
        chunk = *outer, FRAMES_IN_SHARD, *example.shape
        self.metadata = array_metadata(chunk, self._dtype, absent, labels, [sharding])
        if slices:
            self.metadata["shape"][1] = slices
        self._shard: IO[bytes] | None = None
        changes.make_folder(folder)
        changes.write_json(folder / ABOUT, self.metadata)
        self.announce(0)

    def write(self, index: int, frame: np.ndarray, volume: int | None = None) -> None:
        path = _shard_path(self._folder, index, volume)
        self._changes.changed(path)
        if not self._shard or self._shard.name != str(path):
            self.close()
            if not path.exists():  # readers look for all of a volume's shards, so none may be empty
                partial = self._folder / "c.partial"
                partial.write_bytes(b"\xff" * _INDEX_BYTES)  # every frame is absent
                patiently(lambda: partial.replace(path))
                self._changes.created(path)
            self._shard = path.open("r+b")
        data = compress(np.ascontiguousarray(frame, self._dtype), self._compression)
        start = self._shard.seek(0, os.SEEK_END)
        self._shard.write(data)
        self._shard.seek(_ENTRY.size * (index % FRAMES_IN_SHARD))
        self._shard.write(_ENTRY.pack(start, data.nbytes))
        self._shard.flush()
        if hasattr(os, "posix_fadvise"):
            # Starts the write-back now, and frees the frames before. Left to itself, the kernel
            # saves up gigabytes and then stalls the pipeline with them.
            os.posix_fadvise(self._shard.fileno(), 4096, 0, os.POSIX_FADV_DONTNEED)

    def announce(self, count: int) -> None:
        """Tell Zarr readers how many frames, or volumes, there are."""
        self.metadata["shape"][0] = count
        self._changes.write_json(self._folder / "zarr.json", self.metadata)

    def close(self) -> None:
        shard, self._shard = self._shard, None
        if shard:
            shard.close()


class StoredArray:
    """The frames that can be read from the array in `folder`, which may be damaged."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "0" if (folder / "0").is_dir() else folder
        self.announced = self._nbytes = 0
        self._compressed = False
        for place, keys in _PLACES:
            with suppress(OSError, ValueError, KeyError, TypeError, SyntaxError):
                text = patiently((self._folder / place).read_bytes)
                metadata = reduce(operator.getitem, keys, json.loads(text))
                count, *shape = map(operator.index, metadata["shape"])
                self._shape, self._dtype = shape, np.dtype(metadata["data_type"]).newbyteorder("<")
                check_array(tuple(shape), self._dtype)
                self._compressed = "blosc" in str(metadata.get("codecs"))
                self.announced, self._nbytes = count, math.prod(shape) * self._dtype.itemsize
                break

    def _spans(self, shard: IO[bytes]) -> dict[int, tuple[int, int]]:
        """Return the offset and length of each frame that a shard holds whole, by its place."""
        table = shard.read(_INDEX_BYTES)
        size = shard.seek(0, os.SEEK_END)
        entries = _ENTRY.iter_unpack(table) if len(table) == _INDEX_BYTES else ()
        return {
            place: (start, length)
            for place, (start, length) in enumerate(entries)
            if (0 < length == self._nbytes or self._compressed)
            and _INDEX_BYTES <= start <= size - length
        }

    def indexes(self) -> set[int]:
        """Return the indexes of the frames whose bytes are all there."""
        found: set[int] = set()
        for path in self._folder.glob("c.*.0.0"):
            with suppress(OSError, ValueError), path.open("rb") as shard:
                first = FRAMES_IN_SHARD * int(path.name.split(".")[1])
                found.update(first + place for place in self._spans(shard))
        return found

    def read(self, index: int) -> np.ndarray | None:
        """Return a frame, or None if it is not there."""
        try:
            with _shard_path(self._folder, index).open("rb") as shard:
                start, length = self._spans(shard)[index % FRAMES_IN_SHARD]
                shard.seek(start)
                data = np.fromfile(shard, np.uint8, length)
            data = decompress(data.tobytes(), self._nbytes) if self._compressed else data
            return data.view(self._dtype).reshape(self._shape)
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
            start, length = self._spans(shard)[index % FRAMES_IN_SHARD]
            shard.seek(start + length - (tail := min(length, _SECTOR_BYTES)))
            return not any(shard.read(tail))
        return False
