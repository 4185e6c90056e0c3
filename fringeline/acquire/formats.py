"""One reader for each file format. Each checks the size in the header before it reads pixels."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image, ImageSequence

from fringeline.acquire.options import ReadOptions
from fringeline.errors import FringelineError
from fringeline.messages import check_layout

Layout = tuple[tuple[int, ...], np.dtype]


@dataclass(frozen=True)
class Images:
    """`read` gives (rows, columns) or (rows, columns, channels) arrays, and opens the file anew."""

    count: int
    read: Callable[[], Iterator[np.ndarray]]


def split_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, tuple[int, ...]]:
    """How many images an array holds, and the shape of one. A last axis of 1, 3 or 4 is colour."""
    if len(shape) == 1:
        shape = (1, *shape)  # one spectrum
    one = shape[-3:] if len(shape) >= 3 and shape[-1] in (1, 3, 4) else shape[-2:]
    check_layout(one[:2], dtype)
    stacked = shape[: len(shape) - len(one)]
    if sum(side > 1 for side in stacked) > 1:
        raise FringelineError(f"Its shape {shape} is more than one stack of frames.")
    return math.prod(stacked), one


def choose_array(layouts: dict[str, Layout], key: str | None) -> str:
    """The array asked for, the only image, or the one called `data`."""
    images = [
        name
        for name, (shape, dtype) in layouts.items()
        if dtype.kind in "uifc" and sum(side > 4 for side in shape) >= 2
    ]
    if key in layouts or (key is None and "data" in images):
        return key or "data"
    if key is None and len(images) == 1:
        return images[0]
    listed = ", ".join(f"{name} {shape}" for name, (shape, _) in layouts.items()) or "nothing"
    problem = f"no array {key!r}" if key else "several images" if images else "no image"
    raise FringelineError(f"It has {problem}. It holds {listed}; name one with --key.")


def _picture(path: Path, options: ReadOptions) -> Images:
    with Image.open(path) as picture:
        check_layout((picture.height, picture.width), np.dtype(np.uint8))
        count = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)

    def read() -> Iterator[np.ndarray]:
        with Image.open(path) as picture:
            for _, page in zip(range(count), ImageSequence.Iterator(picture), strict=False):
                plain = page.mode in ("L", "LA", "RGB", "RGBA", "I", "F") or "I;16" in page.mode
                yield np.array(page if plain else page.convert("RGBA"))

    return Images(count, read)


def _tiff(path: Path, options: ReadOptions) -> Images:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        if series.dtype is None:
            raise FringelineError("Its pixel type is unknown.")
        stacked = [
            n for n, axis in zip(series.shape, series.axes, strict=True) if axis not in "YXS"
        ]
        if sum(n > 1 for n in stacked) > 1:
            raise FringelineError(f"Its axes {series.axes} {series.shape} are more than one stack.")
        count = len(tiff.pages)
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
            raise FringelineError(f"It is cut short or damaged after page {count}.")
        if count == 1 and math.prod(stacked) > 1:  # Fiji saves large stacks under one header
            frames, one = split_shape(series.shape, series.dtype)
            return Images(frames, lambda: iter(tifffile.memmap(path, mode="r").reshape(-1, *one)))

    def read() -> Iterator[np.ndarray]:
        with tifffile.TiffFile(path) as tiff:
            for page in tiff.pages:
                key: Any = page.keyframe
                check_layout((key.imagelength, key.imagewidth), np.dtype(key.dtype))
                pixels = page.asarray()
                yield np.moveaxis(pixels, 0, -1) if key.axes[0] == "S" else pixels

    return Images(count, read)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    return read(file)


def _npy_images(opened: Callable[[], AbstractContextManager[IO[bytes]]], size: int) -> Images:
    with opened() as file:
        shape, by_column, dtype = _npy_header(file)
    count, one = split_shape(shape, dtype)
    if math.prod(shape) * dtype.itemsize > size:
        raise FringelineError(f"It is cut short: {size} bytes cannot hold {shape} of {dtype}.")

    def read() -> Iterator[np.ndarray]:
        with opened() as file:
            if by_column:  # such frames are interleaved, so none can be read alone
                yield from np.lib.format.read_array(file, allow_pickle=False).reshape(count, *one)
                return
            _npy_header(file)
            for _ in range(count):
                data = bytearray(file.read(math.prod(one) * dtype.itemsize))
                yield np.frombuffer(data, dtype).reshape(one)

    return Images(count, read)


def _npy(path: Path, options: ReadOptions) -> Images:
    return _npy_images(lambda: path.open("rb"), path.stat().st_size)


def _npz(path: Path, options: ReadOptions) -> Images:
    layouts = {}
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            layouts[name.removesuffix(".npy")] = shape, dtype
        chosen = archive.getinfo(choose_array(layouts, options.key) + ".npy")

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(chosen) as member:
            yield member

    return _npy_images(opened, chosen.file_size)


READERS: dict[str, Callable[[Path, ReadOptions], Images]] = {
    ".png": _picture,
    ".jpg": _picture,
    ".jpeg": _picture,
    ".bmp": _picture,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".npy": _npy,
    ".npz": _npz,
}
