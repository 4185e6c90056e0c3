"""The files of eye scanners, through eyepy: Heidelberg's .vol and .e2e, and Topcon's .fda."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fringeline.acquire.files.flat import consecutive
from fringeline.acquire.files.layout import Images, Spacing
from fringeline.acquire.files.planes import Place
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import check_layout

log = logging.getLogger(__name__)
_UM_PER_MM = 1000
_VOL_HEADER_BYTES = 2048
_VOL_INVALID = np.finfo(np.float32).max
_CIRCLE, _STAR = 2, 5  # Heidelberg's scan patterns whose B-scans do not lie side by side
_E2E_BSCAN = 35652097  # the type of an image that is no picture of the fundus
_E2E_IMAGE_HEADER = np.dtype([(n, "<u4") for n in ("size", "type", "values", "rows", "columns")])
_E2E_INVALID = 0xFFFF
_E2E_MANTISSA_BITS, _E2E_BIAS = 10, 63  # of its 16-bit floats, which have no sign
_FLOAT32 = np.dtype("<f4")


@contextmanager
def _needing_eyepy() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise FringelineError(
            'Reading it needs eyepy. In Fringeline\'s folder, run: pip install ".[eye]"'
        ) from error


def _um(mm: float) -> float | None:
    """Scanners write 0 where they know no scale."""
    return round(float(mm) * _UM_PER_MM, 6) if 0 < mm < math.inf else None


def _spacing(down_mm: float, across_mm: float) -> Spacing | None:
    down, across = _um(down_mm), _um(across_mm)
    return (down, across) if down and across else None


def vol(path: Path, options: ReadOptions) -> Images:
    """Read a .vol header. eyepy's own reader would hold every B-scan, and refuse circles."""
    with _needing_eyepy():
        from construct import Struct
        from eyepy.io.he.vol_reader import bscan_format, vol_format

    def before(layout: Any, field: str) -> Any:
        return Struct(*takewhile(lambda each: each.name != field, layout.subcons))

    size = path.stat().st_size
    if size < _VOL_HEADER_BYTES:
        raise FringelineError("It is cut short, or no Heidelberg .vol file.")
    with path.open("rb") as file:
        header = before(vol_format, "id").parse_stream(file)
        check_layout(shape := (header.size_y, header.size_x), _FLOAT32)
        start = _VOL_HEADER_BYTES + header.size_x_slo * header.size_y_slo
        file.seek(min(start, size))
        between = before(bscan_format, "start_x").parse_stream(file).bscan_hdr_size
    if start + header.n_bscans * (between + math.prod(shape) * _FLOAT32.itemsize) > size:
        raise FringelineError(f"It is cut short: it cannot hold its {header.n_bscans} B-scans.")
    stored = consecutive(
        lambda: path.open("rb"), start + between, header.n_bscans, shape, _FLOAT32, between
    )

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        for scan in stored.read(indexes):
            yield np.where(scan == _VOL_INVALID, np.float32(np.nan), scan)

    spacing = _spacing(header.scale_y, header.scale_x)
    apart = None if header.scan_pattern in (_CIRCLE, _STAR) else _um(header.distance)
    return replace(stored, read=read, pixel_um=lambda _: spacing, bscan_um=lambda _: apart)


class _Bscan(NamedTuple):
    """One of an .e2e file."""

    place: Place
    start: int
    shape: tuple[int, int]
    pixel_um: Spacing | None
    bscan_um: float | None


def e2e(path: Path, options: ReadOptions) -> Images:
    """Read an .e2e index. Each series that has B-scans is a position."""
    with _needing_eyepy():
        from eyepy.io.he.e2e_reader import HeE2eReader

    scans, positions = list[_Bscan](), 0
    with HeE2eReader(path) as reader:
        for series in reader.series:
            found = _e2e_series(series, reader.file_object, positions, path)
            scans, positions = scans + found, positions + bool(found)
    if any(scan.pixel_um for scan in scans):
        log.info("%s states angles, so its lateral scale is that of an average eye.", path)

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        with path.open("rb") as file:
            for scan in (scans[index] for index in indexes):
                file.seek(scan.start)
                codes = np.fromfile(file, "<u2", math.prod(scan.shape))
                yield _e2e_intensity(codes.reshape(scan.shape))

    return Images(
        len(scans),
        read,
        [scan.place for scan in scans],
        pixel_um=lambda index: scans[index].pixel_um,
        bscan_um=lambda index: scans[index].bscan_um,
    )


def _e2e_series(series: Any, file: Any, position: int, path: Path) -> list[_Bscan]:
    from eyepy.io.he.e2e_format import TypesEnum, containerheader_format
    from eyepy.io.he.e2e_reader import MEDIUM_EYE_LENGTH_UM_PER_DEG

    found = []
    for _, each in sorted(series.slices.items()):
        for folder in each.folders.get(TypesEnum.image, ()):
            file.seek(folder.start + containerheader_format.sizeof())
            (header,) = np.frombuffer(file.read(_E2E_IMAGE_HEADER.itemsize), _E2E_IMAGE_HEADER)
            if header["type"] == _E2E_BSCAN:
                check_layout(shape := (int(header["rows"]), int(header["columns"])), _FLOAT32)
                if (start := file.tell()) + 2 * math.prod(shape) > path.stat().st_size:
                    raise FringelineError("It is cut short.")
                meta = each.get_meta() if TypesEnum.bscanmeta in each.folders else None
                found.append((start, shape, meta))
    metas = [meta for *_, meta in found if meta]
    if metas and len(found) < (planned := metas[0]["n_bscans"]):
        log.warning("%s holds %d of a series' %d B-scans.", path, len(found), planned)
    mm_per_degree, apart = MEDIUM_EYE_LENGTH_UM_PER_DEG / _UM_PER_MM, None
    if len(metas) > 1 and metas[0]["scan_pattern"] not in (_CIRCLE, _STAR):
        steps = np.diff([meta["start_pos"] for meta in metas], axis=0)
        apart = _um(np.median(np.hypot(*steps.T)) * mm_per_degree)
    scans = []
    for number, (start, shape, meta) in enumerate(found):
        spacing = None
        if meta and meta["scan_pattern"] != _CIRCLE:
            degrees = math.dist(meta["start_pos"], meta["end_pos"]) / shape[1]
            spacing = _spacing(meta["scale_y"], degrees * mm_per_degree)
        scans.append(_Bscan(Place(position, number), start, shape, spacing, apart))
    return scans


def _e2e_intensity(codes: np.ndarray) -> np.ndarray:
    """eyepy 0.21 reads the mantissa's bits backwards, so that its values do not rise with these."""
    exponent, mantissa = np.divmod(codes.astype(np.int32), 1 << _E2E_MANTISSA_BITS)
    values = np.ldexp(1 + mantissa / (1 << _E2E_MANTISSA_BITS), exponent - _E2E_BIAS)
    return np.where(codes == _E2E_INVALID, np.nan, values).astype(np.float32)


def fda(path: Path, options: ReadOptions) -> Images:
    """Read an .fda file, which eyepy can only do whole. It holds grey values as they are shown."""
    with _needing_eyepy():
        from eyepy.io.import_functions import import_topcon_fda
    try:
        volume = import_topcon_fda(path)
    except ImportError as error:
        raise FringelineError(
            'Reading it needs OCT-Converter. Run: pip install "eyepy[fda]"'
        ) from error
    check_layout(volume.data.shape[1:], volume.data.dtype)
    spacing, apart = _spacing(volume.scale_y, volume.scale_x), _um(volume.scale_z)

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        scans = import_topcon_fda(path).data  # again, or a folder of them would all be in memory
        yield from (scans[index] for index in indexes)

    return Images(len(volume.data), read, pixel_um=lambda _: spacing, bscan_um=lambda _: apart)
