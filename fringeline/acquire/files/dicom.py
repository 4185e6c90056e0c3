"""DICOM files, classic and enhanced."""

import mmap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.acquire.files.layout import Images, Instance, Spacing
from fringeline.acquire.files.planes import Place
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import check_layout

_UM_PER_MM = 1000


def dicom(path: Path, options: ReadOptions) -> Images:
    """Read a DICOM header. Frames come with their palette or rescaling applied."""
    import pydicom
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
    from pydicom.pixels.utils import iter_pixels

    # A mapping, since reading from a file would allocate whatever a damaged length asks for.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        mapped: Any = data
        header = pydicom.dcmread(mapped, stop_before_pixels=True)
    if "Rows" not in header:
        raise FringelineError("It holds no image.")
    check_layout((header.Rows, header.Columns), np.dtype(np.uint16))
    if header.SamplesPerPixel > 4 or header.BitsAllocated > 64:
        raise FringelineError("Its pixels are no grey or colour values.")
    deflated = header.file_meta.TransferSyntaxUID == pydicom.uid.DeflatedExplicitVRLittleEndian

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        # DICOM frames have no places, so all of them are read, in order.
        frames = iter_pixels(pydicom.dcmread(path) if deflated else path)
        for index, frame in zip(indexes, frames, strict=False):
            if header.PhotometricInterpretation == "PALETTE COLOR":
                yield apply_color_lut(frame, header)
            else:
                rescaling = _group(header, index, "PixelValueTransformationSequence")
                yield apply_modality_lut(frame, rescaling)

    count = int(header.get("NumberOfFrames") or 1)
    instance = Instance(
        str(header.get("SeriesInstanceUID") or ""),
        _whole(header, "SeriesNumber"),
        _whole(header, "InstanceNumber"),
    )
    return Images(count, read, pixel_um=lambda index: _spacing(header, index), instance=instance)


def places_from_instances(
    files: Mapping[Path, Images], labelled: Mapping[Path, list[Place]]
) -> dict[Path, list[Place]]:
    """Return the places of DICOM files that are sorted by name, or none if they state none.

    Each series is a position. Scanners name their files freely, so InstanceNumber gives the order.
    Channels and z planes stay as `labelled` has them from the names.
    """
    series: dict[str, dict[Path, Instance]] = {}
    for path, images in files.items():
        if images.instance:
            series.setdefault(images.instance.series, {})[path] = images.instance
    groups = list(series.values())
    if len(groups) == len(files):  # scripts often make up a new series for each slice
        groups = [{path: instance for group in groups for path, instance in group.items()}]
    groups.sort(key=lambda group: next(iter(group.values())).series_number or 0)
    if len(groups) < 2 and not any(map(_is_numbered, groups)):
        return {}
    one_time = len(labelled) == len(files) and not any(p[0].time for p in labelled.values())
    places = {}
    for position, group in enumerate(groups):
        numbered = _is_numbered(group)
        for by_name, (path, instance) in enumerate(group.items()):
            time = (instance.number or 0) if numbered else by_name
            place = labelled.get(path, [Place()])[0]
            place = place._replace(position=position if len(groups) > 1 else place.position)
            # Labelled z planes of one time must not pass for several times.
            place = place if one_time else place._replace(time=time)
            places[path] = [place] * files[path].count
    return places


def _is_numbered(group: dict[Path, Instance]) -> bool:
    """Numbers that are missing or repeated give no order."""
    return len({instance.number for instance in group.values()} - {None}) == len(group) > 1


def _whole(header: Any, name: str) -> int | None:
    try:
        return int(header.get(name))
    except (TypeError, ValueError):  # it may be absent or empty
        return None


def _group(header: Any, index: int, name: str) -> Any:
    """Return a functional group: the frame's own, the shared one, or else the classic header."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
    for groups in (*own, *(header.get("SharedFunctionalGroupsSequence") or [])):
        if groups.get(name):
            return groups.get(name)[0]
    return header


def _spacing(header: Any, index: int) -> Spacing | None:
    stated = _group(header, index, "PixelMeasuresSequence").get("PixelSpacing")
    try:
        down, across = (round(float(mm) * _UM_PER_MM, 9) for mm in stated)
    except (TypeError, ValueError):  # scanners leave it empty where they know no scale
        return None
    return (down, across) if 0 < down < np.inf and 0 < across < np.inf else None
