"""Turn spooled results into NPZ and TIFF files."""

import math
import warnings
import zipfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fringeline.store.recording.format import array_name
from fringeline.store.spool import Part, Spool, scale
from fringeline.store.volumes import Steps, first_row, steps_um

OWN_FILE = ".array-"  # between a TIFF's name and that of an array which is no channel of it


def write_npz(path: Path, spool: Spool, metadata: str) -> None:
    """Write each array of each part as (frames, ...), and each number as (frames,).

    A projection is kept once for each volume.
    """
    last_part = {name: part for part in spool.parts for name in part.arrays()}
    with zipfile.ZipFile(path, "w") as archive:
        for part in spool.parts:
            for name, (shape, dtype) in part.arrays().items():
                stack = part.length(name), *shape
                header = {"descr": dtype.str, "fortran_order": False, "shape": stack}
                member = f"{array_name(name, part.number)}.npy"
                with archive.open(member, "w", force_zip64=True) as npy:
                    np.lib.format.write_array_header_1_0(npy, header)
                    npy.writelines(plane.tobytes() for plane in spool.planes(part, name))
                if part is last_part[name]:
                    spool.release(name)
        for name, array in (spool.numbers() | {"metadata": np.array(metadata)}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as npy:
                np.save(npy, array)


def write_tiff(path: Path, spool: Spool, part: Part, metadata: str) -> None:
    """Write one part as an ImageJ hyperstack, with a channel for each array.

    An array of another shape, or whose values float32 cannot stand for, gets a file of its own.
    The B-scans of volumes are Z slices.
    """
    count, channels, geometry = len(part.offsets), [], part.geometry
    for name, (shape, dtype) in part.arrays().items():
        fits = len(shape) == 2 and (dtype.kind == "f" or np.can_cast(dtype, np.float32))
        own = path.with_stem(f"{path.stem}{OWN_FILE}{name}")
        if fits and all(shape) and geometry and part.is_projection(name):
            sides, scaled = (part.length(name), *shape), _scaled((None, *geometry.projected_um))
            _write_imagej(own, spool.planes(part, name), sides, {"axes": "TYX", **scaled})
        elif fits and shape == part.grid:
            channels.append(name)
        elif all(shape):
            stack = part.length(name), *(1, *shape)[-2:]
            stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype
            planes = (plane.astype(stored).reshape(stack[1:]) for plane in spool.planes(part, name))
            tifffile.imwrite(own, planes, shape=stack, dtype=stored, photometric="minisblack")
    if geometry:
        outer, read = [len(part.volumes), geometry.slices], spool.slices
        about = {"axes": "TZCYX", **_scaled(geometry.steps_um)}
    else:
        outer, read, unit = [count], spool.planes, "um" if "pixel_um" in part.info else "pixel"
        about = {"axes": "TCYX", "unit": unit, "pitch": scale(part.info)}
        if unit != "um" and any(steps := steps_um(part.info)):  # one axis alone has a scale
            scaled = _scaled((None, *steps))
            about |= {key: scaled[key] for key in ("yunit", "unit", "pitch")}
    if cut := first_row(part.info):
        about["yorigin"] = -cut  # the row at which ImageJ's y is 0
    frames = zip(*(read(part, name) for name in channels), strict=True)
    about |= {"mode": "grayscale", "Labels": channels * math.prod(outer), "Info": metadata}
    _write_imagej(path, chain.from_iterable(frames), (*outer, len(channels), *part.grid), about)


def _scaled(steps_um: Steps) -> dict[str, Any]:
    """Return ImageJ's keys for steps along z, y and x. It has a unit for each axis."""
    units = ("um" if step else "pixel" for step in steps_um)
    spacing, *pitch = (step or 1.0 for step in steps_um)
    named = dict(zip(("zunit", "yunit", "unit"), units, strict=True))
    return named | {"spacing": spacing, "pitch": pitch}


def _write_imagej(
    path: Path, planes: Iterable[np.ndarray], shape: tuple[int, ...], about: dict[str, Any]
) -> None:
    """Write planes as float32. `about` has ImageJ's keys, and a pixel's size as `pitch`."""
    down, across = about["pitch"]
    # With no axis of samples, tifffile would take the columns for it where there is only one.
    shape, about = (*shape, 1), about | {"axes": about["axes"] + "S"}
    with warnings.catch_warnings(action="ignore"):  # past 4 GB it has one header, as Fiji's own do
        tifffile.imwrite(
            path,
            (plane.astype("<f4", copy=False) for plane in planes),
            shape=shape,
            dtype="<f4",
            imagej=True,
            resolution=(1 / across, 1 / down),
            metadata={key: value for key, value in about.items() if key != "pitch"},
        )
