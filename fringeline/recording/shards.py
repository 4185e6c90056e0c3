"""A Zarr v3 array of frames that only grows, and is whole at every instant.

A shard is its index followed by uncompressed frames. A frame's bytes go in before its index entry,
so a kill or a full disk can lose the frame in hand, but spoil no other. Writing this directly takes
two system calls a frame, with the GIL released, where the zarr package would take milliseconds.
"""

import json
import os
import struct
from pathlib import Path
from typing import IO

import numpy as np

from fringeline.errors import FringelineError
from fringeline.messages import check_layout
from fringeline.recording.durable import Changes

FRAMES_IN_SHARD = 64
_ENTRY = struct.Struct("<QQ")  # offset and length
_BYTES = [{"name": "bytes", "configuration": {"endian": "little"}}]


def _shard_path(folder: Path, index: int) -> Path:
    return folder / f"c.{index // FRAMES_IN_SHARD}.0.0"


class GrowingArray:
    def __init__(
        self, folder: Path, example: np.ndarray, absent: float | str, changes: Changes
    ) -> None:
        self._folder, self._shape, self._changes = folder, example.shape, changes
        self._dtype = example.dtype.newbyteorder("<")
        self._absent = [absent, absent] if example.dtype.kind == "c" else absent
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
            self._shard.write(b"\xff" * (_ENTRY.size * FRAMES_IN_SHARD))  # every frame is absent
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


def read_frame(folder: Path, index: int) -> np.ndarray:
    metadata = json.loads((folder / "zarr.json").read_bytes())
    shape, dtype = tuple(metadata["shape"][1:]), np.dtype(metadata["data_type"]).newbyteorder("<")
    check_layout(shape, dtype)
    with _shard_path(folder, index).open("rb") as shard:
        shard.seek(_ENTRY.size * (index % FRAMES_IN_SHARD))
        start, length = _ENTRY.unpack(shard.read(_ENTRY.size))
        if length != shape[0] * shape[1] * dtype.itemsize:
            raise FringelineError(f"Frame {index} of {folder} is missing.")
        shard.seek(start)
        return np.fromfile(shard, dtype, shape[0] * shape[1]).reshape(shape)
