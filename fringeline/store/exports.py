"""Turn spooled results into NPZ and TIFF files."""

import warnings
import zipfile
from itertools import chain
from pathlib import Path

import numpy as np
import tifffile

from fringeline.store.recording.format import array_name
from fringeline.store.spool import Part, Spool, scale

OWN_FILE = ".array-"  # between a TIFF's name and that of an array which is no channel of it


def write_npz(path: Path, spool: Spool, metadata: str) -> None:
    """Write each array of each part as (frames, ...), and each number as (frames,)."""
    with zipfile.ZipFile(path, "w") as archive:
        for part in spool.parts:
            for name, (shape, dtype) in part.arrays().items():
                stack = len(part.offsets), *shape
                header = {"descr": dtype.str, "fortran_order": False, "shape": stack}
                member = f"{array_name(name, part.number)}.npy"
                with archive.open(member, "w", force_zip64=True) as npy:
                    np.lib.format.write_array_header_1_0(npy, header)
                    npy.writelines(plane.tobytes() for plane in spool.planes(part, name))
        for name, array in (spool.numbers() | {"metadata": np.array(metadata)}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as npy:
                np.save(npy, array)


def write_tiff(path: Path, spool: Spool, part: Part, metadata: str) -> None:
    """Write one part as an ImageJ hyperstack, with a channel for each array.

    An array of another shape, or whose values float32 cannot stand for, gets a file of its own.
    """
    count, channels = len(part.offsets), []
    for name, (shape, dtype) in part.arrays().items():
        fits = dtype.kind == "f" or np.can_cast(dtype, np.float32)
        if fits and len(shape) == 2 and shape == part.grid:
            channels.append(name)
        elif all(shape):
            stack = count, *(1, *shape)[-2:]
            stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype
            planes = (plane.astype(stored).reshape(stack[1:]) for plane in spool.planes(part, name))
            own = path.with_stem(f"{path.stem}{OWN_FILE}{name}")
            tifffile.imwrite(own, planes, shape=stack, dtype=stored, photometric="minisblack")
    frames = zip(*(spool.planes(part, name) for name in channels), strict=True)
    down, across = scale(part.info)
    with warnings.catch_warnings(action="ignore"):  # past 4 GB it has one header, as Fiji's own do
        tifffile.imwrite(
            path,
            (plane.astype("<f4", copy=False) for plane in chain.from_iterable(frames)),
            shape=(count, len(channels), *part.grid),
            dtype="<f4",
            imagej=True,
            resolution=(1 / across, 1 / down),
            metadata={
                "axes": "TCYX",
                "unit": "um" if "pixel_um" in part.info else "pixel",
                "mode": "grayscale",
                "Labels": channels * count,
                "Info": metadata,
            },
        )
