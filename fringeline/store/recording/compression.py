"""Lossless compression of single frames, with Zarr's standard codec `blosc`."""

import struct
from typing import Any, cast

import numpy as np

from fringeline.store.recording.format import Compression

_LEVELS = {"lz4": 5, "zstd": 1}  # higher ones take longer, and save only 2% on holograms
_SHUFFLES = {"shuffle": 1, "bitshuffle": 2}  # blosc's numbers for them
_HEADER = struct.Struct("<4xI4xI")  # the lengths before and after compression


def _shuffle(dtype: np.dtype) -> str:
    """A camera's 10 to 14 bits leave whole planes of bits empty."""
    return "bitshuffle" if dtype.kind in "iu" and dtype.itemsize == 2 else "shuffle"


def codec_metadata(compression: Compression, dtype: np.dtype) -> list[dict[str, Any]]:
    """Return the codecs that follow `bytes` in an array's metadata."""
    if compression == "none":
        return []
    method = {"cname": compression, "clevel": _LEVELS[compression], "shuffle": _shuffle(dtype)}
    sizes = {"typesize": dtype.itemsize, "blocksize": 0}
    return [{"name": "blosc", "configuration": method | sizes}]


def compress(frame: np.ndarray, compression: Compression) -> memoryview:
    """Return the bytes to store for a contiguous frame. This releases the GIL."""
    if compression == "none":
        return frame.data
    import imagecodecs  # slow to load, and most recordings do without it

    packed = imagecodecs.blosc_encode(
        cast(bytes, frame),  # real bytes would be shuffled as single ones, whatever `typesize` is
        _LEVELS[compression],
        compressor=compression,
        shuffle=_SHUFFLES[_shuffle(frame.dtype)],
        typesize=frame.itemsize,
        numthreads=1,
    )
    return memoryview(packed)


def decompress(data: bytes, nbytes: int) -> np.ndarray:
    """Return a frame's `nbytes` bytes, or raise ValueError if the stored ones are garbled."""
    import imagecodecs

    # blosc trusts its header, and would read past the end of damaged data.
    if len(data) < _HEADER.size or _HEADER.unpack_from(data) != (nbytes, len(data)):
        raise ValueError("The frame's header is garbled.")
    try:
        frame = imagecodecs.blosc_decode(data, numthreads=1, out=bytearray(nbytes))
    except RuntimeError as error:
        raise ValueError("The frame is garbled.") from error
    return np.frombuffer(frame, np.uint8)
