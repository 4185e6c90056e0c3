"""PNG, JPEG, BMP and PGM."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from fringeline.acquire.files.flat import consecutive
from fringeline.acquire.files.layout import Images
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import check_layout

_KINDS = ["PNG", "JPEG", "BMP"]
_PGM_HEADER = re.compile(rb"P([25])" + rb"(?:\s|#[^\r\n]*+)++(\d+)" * 3 + rb"\s")
_LONGEST_PGM_HEADER = 1 << 16  # bytes, comments included


def picture(path: Path, options: ReadOptions) -> Images:
    with Image.open(path, formats=_KINDS) as image:
        check_layout((image.height, image.width), np.dtype(np.uint8))
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        with Image.open(path, formats=_KINDS) as image:
            if image.format == "PNG" and ";16" in str(image.tile[0].args) and image.mode[0] != "I":
                import imagecodecs  # Pillow would cut 16-bit colour to 8 bits

                yield imagecodecs.png_decode(path.read_bytes())
                return
            for index in indexes:
                image.seek(index)
                plain = image.mode in ("L", "LA", "RGB", "RGBA", "I", "F") or "I;16" in image.mode
                yield np.array(image if plain else image.convert("RGBA"))

    return Images(count, read)


def pgm(path: Path, options: ReadOptions) -> Images:
    """Read a PGM header. Pillow would stretch a camera's 10 or 12 bits to 16."""
    with path.open("rb") as file:
        header = _PGM_HEADER.match(file.read(_LONGEST_PGM_HEADER))
    if not header:
        raise FringelineError("It is no grey PGM image (P2 or P5).")
    kind, columns, rows, top = map(int, header.groups())
    dtype, start = np.dtype("u1" if top < 256 else ">u2"), header.end()
    check_layout((rows, columns), dtype)
    if kind == 2:

        def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
            cells = re.sub(rb"#[^\r\n]*", b"", path.read_bytes()[start:]).split()
            if len(cells) != rows * columns:
                raise FringelineError(f"It holds {len(cells)} values, not {rows}x{columns}.")
            yield np.array(list(map(int, cells)), dtype).reshape(rows, columns)

        return Images(1, read)
    size, each = path.stat().st_size, rows * columns * dtype.itemsize
    if size < start + each:
        raise FringelineError("It is cut short or damaged.")
    if size >= start + 2 * each:
        raise FringelineError("It holds more than one image. Save each in a file of its own.")
    if size == start + each + 1 and header.string[start - 1 : start + 1] == b"\r\n":
        start += 1  # the header was written with Windows line ends
    return consecutive(lambda: path.open("rb"), start, 1, (rows, columns), dtype)
