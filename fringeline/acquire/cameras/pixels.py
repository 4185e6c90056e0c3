"""Decode a GenICam buffer into the sensor's own counts.

The libraries' decoders are not used: pylon's refuses some colour formats, and harvesters' leaves
line padding in. Codes and layouts are those of GenICam's Pixel Format Naming Convention (PFNC).
"""

import logging
import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    """How a pixel is stored."""

    colours: str  # "Mono", the order of a pixel's samples, or "Bayer" and its cell's first row
    bits: int
    packing: Literal["", "p", "Packed"] = ""  # whole bytes; a bit stream; two pixels in 3 bytes


def _bayer(
    first: int, bits: int, packing: Literal["", "p", "Packed"] = "", step: int = 1
) -> dict[int, Format]:
    cells = ("BG", "GB", "GR", "RG") if packing == "p" else ("GR", "RG", "GB", "BG")
    return {first + n * step: Format(f"Bayer{cell}", bits, packing) for n, cell in enumerate(cells)}


FORMATS = {
    0x01080001: Format("Mono", 8),
    0x01100003: Format("Mono", 10),
    0x01100005: Format("Mono", 12),
    0x01100025: Format("Mono", 14),
    0x01100007: Format("Mono", 16),
    0x010A0046: Format("Mono", 10, "p"),
    0x010C0047: Format("Mono", 12, "p"),
    0x010E0104: Format("Mono", 14, "p"),
    0x010C0004: Format("Mono", 10, "Packed"),
    0x010C0006: Format("Mono", 12, "Packed"),
    0x02180014: Format("RGB", 8),
    0x02180015: Format("BGR", 8),
    0x02200016: Format("RGBa", 8),
    0x02200017: Format("BGRa", 8),
    0x02300018: Format("RGB", 10),
    0x02300019: Format("BGR", 10),
    0x0230001A: Format("RGB", 12),
    0x0230001B: Format("BGR", 12),
    0x02300033: Format("RGB", 16),
    0x0230004B: Format("BGR", 16),
    **_bayer(0x01080008, 8),
    **_bayer(0x0110000C, 10),
    **_bayer(0x01100010, 12),
    **_bayer(0x0110002E, 16),
    **_bayer(0x010C0026, 10, "Packed"),
    **_bayer(0x010C002A, 12, "Packed"),
    **_bayer(0x010A0052, 10, "p", step=2),
    **_bayer(0x010C0053, 12, "p", step=2),
}
_CELLS = {"BayerRG": "RGGB", "BayerGR": "GRBG", "BayerGB": "GBRG", "BayerBG": "BGGR"}


@dataclass(frozen=True)
class Layout:
    """What a buffer says about the image in it."""

    code: int  # PFNC's number for the pixel format
    rows: int
    columns: int
    padding: int = 0  # bytes after each row
    big_endian: bool = False


def decode(buffer: bytes | memoryview, layout: Layout, channel: int | None) -> np.ndarray | None:
    """Copy the image out of a camera's buffer.

    Parameters
    ----------
    buffer
        The bytes from the image's first pixel on.
    layout
        The image's format and size.
    channel
        The colour that the user chose, if any. A Bayer mosaic needs one.

    Returns
    -------
    ndarray or None
        Unscaled counts as uint8 or uint16: (rows, columns), or (rows, columns, RGB) for colour.
        A mosaic gives (rows // 2, columns // 2, RGB). None if the buffer is too short.

    Raises
    ------
    FringelineError
        If the format is not one of `FORMATS`, or is a mosaic and no channel is chosen.
    """
    form = FORMATS.get(layout.code)
    row_bits = layout.columns * (layout.code >> 16 & 0xFF)  # that byte is the bits per pixel
    if form is None or (layout.padding and row_bits % 8):
        raise FringelineError(
            f"The camera's pixel format (PFNC {layout.code:#010x}) cannot be read."
            " Set its PixelFormat to Mono8, Mono12 or Mono16 with the maker's program."
        )
    size = math.ceil(layout.rows * row_bits / 8) + layout.rows * layout.padding
    if not size or len(buffer) < size:
        return None
    data = np.frombuffer(buffer, np.uint8, size)
    if layout.padding:
        data = data.reshape(layout.rows, -1)[:, : -layout.padding].ravel()
    if form.packing:
        samples = _unpack(data, form)[: layout.rows * layout.columns]
    elif form.bits > 8:
        samples = data.view(">u2" if layout.big_endian else "<u2").astype(np.uint16)
    else:
        samples = data.copy()
    image = samples.reshape(layout.rows, layout.columns, -1)
    if form.colours in _CELLS:
        return _split_mosaic(image[..., 0], _CELLS[form.colours], channel)
    if form.colours == "Mono":
        return image[..., 0]
    return image[..., [form.colours.index(colour) for colour in "RGB"]]


def _unpack(data: np.ndarray, form: Format) -> np.ndarray:
    """Return packed samples as uint16, with zeros to fill up the last group."""
    group = 3 if form.packing == "Packed" else math.lcm(form.bits, 8) // 8
    groups = math.ceil(len(data) / group)
    padded = np.pad(data, (0, 2 * group))

    def words(offset: int, dtype: str) -> np.ndarray:
        return np.ndarray(groups, dtype, padded, offset, (group,))

    if form.packing == "Packed":  # the middle byte has the low bits of both its neighbours
        first, second = words(0, ">u2").astype(np.uint16), words(1, "<u2").astype(np.uint16)
        low = form.bits - 8
        mask = (1 << low) - 1
        samples = [first >> 8 << low | first & mask, second >> 8 << low | second >> 4 & mask]
    else:
        wide = "<u2" if form.bits <= 12 else "<u4"  # 14 bits can span three bytes
        starts = range(0, 8 * group, form.bits)
        samples = [words(bit // 8, wide) >> bit % 8 & (1 << form.bits) - 1 for bit in starts]
    return np.stack(samples, axis=1, dtype=np.uint16, casting="unsafe").ravel()


def _split_mosaic(mosaic: np.ndarray, cell: str, channel: int | None) -> np.ndarray:
    """Return each colour's own pixels. Interpolating between them would bend the fringes."""
    if channel is None:
        raise FringelineError(
            "This camera sends a Bayer mosaic, whose pattern would pass for fringes. Give"
            " --channel 0, 1 or 2 for its red, green or blue pixels, which lie twice as far apart."
        )
    _tell_pitch()
    rows, columns = (side // 2 * 2 for side in mosaic.shape)
    places = (divmod(cell.index(colour), 2) for colour in "RGB")
    return np.stack([mosaic[y:rows:2, x:columns:2] for y, x in places], axis=-1)


@cache
def _tell_pitch() -> None:
    log.info("One colour of a Bayer mosaic is sent: the pixel pitch is twice the sensor's.")
