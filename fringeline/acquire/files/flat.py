"""Formats in which frames simply follow one another: NPY, NPZ, Holovibes and headerless files."""

import json
import math
import struct
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from fringeline.acquire.files.layout import MOST_COMPRESSION, Images, Sides, choose_array, lay_out
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import check_layout

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
_HOLO_HEADER = struct.Struct("<4sHHIIIQBB34x")


def consecutive(
    opened: Opener, start: int, count: int, one: Sides, dtype: np.dtype, gap: int = 0
) -> Images:
    """Return `count` images of shape `one` from the byte `start`, with `gap` bytes between them."""
    size = math.prod(one) * dtype.itemsize

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        with opened() as file:
            for index in indexes:
                file.seek(start + index * (size + gap))
                data = bytearray(file.read(size))
                yield np.frombuffer(data, dtype).reshape(one)

    return Images(count, read)


def _npy_header(file: IO[bytes]) -> tuple[Sides, bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    return read(file)


def _npy_images(
    opened: Opener, size: int, whole: Callable[[], np.ndarray], options: ReadOptions
) -> Images:
    with opened() as file:
        (shape, by_column, dtype), start = _npy_header(file), file.tell()
    layout = lay_out(shape, dtype, options.frame_axis)
    if math.prod(shape) * dtype.itemsize > size:
        raise FringelineError(f"It is cut short: {size} bytes cannot hold {shape} of {dtype}.")
    if not by_column and options.frame_axis != "last":
        return consecutive(opened, start, layout.count, layout.one, dtype)

    def interleaved(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        array = whole()
        yield from (layout.take(array, index) for index in indexes)

    return Images(layout.count, interleaved)


def npy(path: Path, options: ReadOptions) -> Images:
    return _npy_images(
        lambda: path.open("rb"), path.stat().st_size, lambda: np.load(path, "r"), options
    )


def npz(path: Path, options: ReadOptions) -> Images:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            arrays[name.removesuffix(".npy")] = shape, dtype
        chosen = archive.getinfo(choose_array(arrays, options.key) + ".npy")

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(chosen) as member:
            yield member

    def whole() -> np.ndarray:
        with opened() as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    size = min(chosen.file_size, MOST_COMPRESSION * path.stat().st_size)
    return _npy_images(opened, size, whole, options)


def holo(path: Path, options: ReadOptions) -> Images:
    """The header's frame count may be stale, so the file's size and its JSON footer decide."""
    size = path.stat().st_size - _HOLO_HEADER.size
    with path.open("rb") as file:
        fields = _HOLO_HEADER.unpack(file.read(_HOLO_HEADER.size))
        magic, _, bits, columns, rows, stated, _, big_endian, kind = fields
        if magic != b"HOLO" or bits not in (8, 16) or kind:
            raise FringelineError("It is not a Holovibes file of raw 8-bit or 16-bit frames.")
        dtype = np.dtype(f"{'>' if big_endian else '<'}u{bits // 8}")
        check_layout((rows, columns), dtype)
        each = rows * columns * dtype.itemsize
        count = size // each
        for frames in range(max(count - (1 << 16) // each - 1, 0), count + 1):
            if frames == stated or frames * each + (1 << 16) >= size:
                file.seek(_HOLO_HEADER.size + frames * each)
                if file.read(1) == b"{" and _is_json(b"{" + file.read(1 << 20)):
                    count = frames
                    break
    return consecutive(lambda: path.open("rb"), _HOLO_HEADER.size, count, (rows, columns), dtype)


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text.rstrip(b"\0"))
    except (ValueError, RecursionError):
        return False
    return True


def headerless(path: Path, options: ReadOptions) -> Images:
    if not (options.shape and options.dtype):
        raise FringelineError("It has no header; give --shape ROWS COLUMNS and --dtype.")
    dtype, skipped = np.dtype(options.dtype), options.header_bytes
    if (size := path.stat().st_size - skipped) <= 0 < skipped:
        raise FringelineError(f"It has only {size + skipped} bytes. Check --header-bytes.")
    check_layout(options.shape, dtype)
    count, rest = divmod(size, math.prod(options.shape) * dtype.itemsize)
    if rest:
        after = " after the header" if skipped else ""
        raise FringelineError(
            f"Its {size} bytes{after} are no whole number of {options.shape} frames of {dtype}."
            f" Check --shape and --dtype or, for the {rest} bytes over, --header-bytes."
        )
    return consecutive(lambda: path.open("rb"), skipped, count, options.shape, dtype)
