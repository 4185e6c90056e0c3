"""PNG, JPEG, BMP, TIFF and DICOM."""

import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageSequence

from fringeline.acquire.formats.layout import Images
from fringeline.acquire.options import ReadOptions
from fringeline.errors import FringelineError
from fringeline.messages import MAX_SIDE, check_layout

_KINDS = ["PNG", "JPEG", "BMP"]


def picture(path: Path, options: ReadOptions) -> Images:
    with Image.open(path, formats=_KINDS) as image:
        check_layout((image.height, image.width), np.dtype(np.uint8))
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)

    def read() -> Iterator[np.ndarray]:
        with Image.open(path, formats=_KINDS) as image:
            if image.format == "PNG" and ";16" in str(image.tile[0].args) and image.mode[0] != "I":
                import imagecodecs  # Pillow would cut 16-bit colour to 8 bits

                yield imagecodecs.png_decode(path.read_bytes())
                return
            for _, page in zip(range(count), ImageSequence.Iterator(image), strict=False):
                plain = page.mode in ("L", "LA", "RGB", "RGBA", "I", "F") or "I;16" in page.mode
                yield np.array(page if plain else page.convert("RGBA"))

    return Images(count, read)


def tiff(path: Path, options: ReadOptions) -> Images:
    # Each file of an OME set is read by itself; a folder puts them in order.
    with tifffile.TiffFile(path, is_ome=False, is_mmstack=False) as file:
        _check_page(file.pages[0], path)
        count = len(file.pages)
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise FringelineError(f"It is cut short or damaged after page {count}.")
        pages = [n for n, page in enumerate(file.pages) if not page.keyframe.is_reduced]  # type: ignore[union-attr]
    with tifffile.TiffFile(path, _multifile=False) as file:
        series = file.series[0]
        sides = {
            a: n for a, n in zip(series.axes, series.shape, strict=True) if a not in "YXS" and n > 1
        }
        if file.is_imagej and count == 1 and sides:  # Fiji saves large stacks under one header
            pages = list(range(math.prod(sides.values())))
    if len(pages) == math.prod(sides.values()):
        pages = _one_stack(pages, sides, options.channel)
    if max(pages, default=0) >= count:
        one = series.keyframe.shape
        return Images(
            len(pages),
            lambda: (tifffile.memmap(path, mode="r").reshape(-1, *one)[n].copy() for n in pages),
        )

    def read() -> Iterator[np.ndarray]:
        with tifffile.TiffFile(path, is_ome=False, is_mmstack=False) as file:
            for page in map(file.pages.__getitem__, pages):
                _check_page(page, path)
                pixels, planar = page.asarray(), page.keyframe.axes[0] == "S"  # type: ignore[union-attr]
                if planar and options.channel is None and _differ(pixels):
                    raise FringelineError(
                        f"It has {len(pixels)} unlike colour planes; pick one with --channel."
                        " A stack has to be saved as pages (tifffile: photometric='minisblack')."
                    )
                # In Fiji a colour table only shows the values; elsewhere the table holds them.
                if page.keyframe.photometric == tifffile.PHOTOMETRIC.PALETTE and not file.is_imagej:  # type: ignore[union-attr]
                    pixels = _palette(page.keyframe.colormap)[pixels]  # type: ignore[union-attr]
                yield np.moveaxis(pixels, 0, -1) if planar else pixels

    return Images(len(pages), read)


def _palette(table: Any) -> np.ndarray:
    """TIFF stretches a small table to 16 bits, though not every writer does."""
    if table.shape[1] > 256:
        return table.T
    return (table.T >> 8 if table.max() > 255 else table.T).astype(np.uint8)


def _one_stack(pages: list[int], sides: dict[str, int], channel: int | None) -> list[int]:
    """The pages of one channel. `sides` has the length of each axis that pages run along."""
    if len(sides.keys() - {"C"}) > 1:
        raise FringelineError(f"Its axes {sides} are more than one stack of frames.")
    if "C" not in sides:
        return pages
    if channel is None or channel >= sides["C"]:
        raise FringelineError(
            f"It has {sides['C']} channels; pick one with --channel, counting from 0. If they are"
            " really frames, save them as such (in Fiji: Image > Properties)."
        )
    grid = np.reshape(pages, tuple(sides.values()))
    return grid.take(channel, list(sides).index("C")).ravel().tolist()


def _differ(planes: np.ndarray) -> bool:
    return not all(np.array_equal(planes[0], plane) for plane in planes[1:3])


def _check_page(page: Any, path: Path) -> None:
    key = page.keyframe
    check_layout((key.imagelength, key.imagewidth), np.dtype(key.dtype or bool))
    tiles = max(key.tilewidth, key.tilelength)
    if key.samplesperpixel > 4 or key.imagedepth > 1 or tiles > MAX_SIDE:
        raise FringelineError(f"A page of shape {key.shape} is no grey or colour image.")
    if max(page.databytecounts, default=0) > path.stat().st_size:
        raise FringelineError("It is cut short or damaged.")


def dicom(path: Path, options: ReadOptions) -> Images:
    import pydicom
    from pydicom.pixels.processing import apply_modality_lut
    from pydicom.pixels.utils import iter_pixels

    @contextmanager
    def opened() -> Iterator[Any]:
        # A mapping, since reading from a file would allocate whatever a damaged length asks for.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data

    with opened() as data:
        header = pydicom.dcmread(data, stop_before_pixels=True)
    if "Rows" not in header:
        raise FringelineError("It holds no image.")
    check_layout((header.Rows, header.Columns), np.dtype(np.uint16))
    if header.SamplesPerPixel > 4 or header.BitsAllocated > 64:
        raise FringelineError("Its pixels are no grey or colour values.")

    def read() -> Iterator[np.ndarray]:
        for frame in iter_pixels(path):
            yield apply_modality_lut(frame, header)

    return Images(int(header.get("NumberOfFrames") or 1), read)
