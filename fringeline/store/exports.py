"""Turn spooled results into NPZ and TIFF files."""

import warnings
import zipfile
from itertools import chain
from pathlib import Path

import numpy as np
import tifffile

from fringeline.store.recording.format import array_name
from fringeline.store.spool import DTYPE, Part, Spool, scale


def write_npz(path: Path, spool: Spool, metadata: str) -> None:
    """Write each array of each part as (frames, rows, columns). This uses up the spool."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in spool.files.items():
            for number, part in enumerate(spool.parts, 1):
                if name not in part.starts:
                    continue
                shape = part.count, *part.shape
                header = {"descr": DTYPE.str, "fortran_order": False, "shape": shape}
                with archive.open(f"{array_name(name, number)}.npy", "w", force_zip64=True) as npy:
                    np.lib.format.write_array_header_1_0(npy, header)
                    npy.writelines(plane.tobytes() for plane in spool.planes(part, name))
            file.close()  # frees its share of the disk for the next array
        with archive.open("metadata.npy", "w") as npy:
            np.save(npy, np.array(metadata))


def write_tiff(path: Path, spool: Spool, part: Part, metadata: str) -> None:
    """Write one part as an ImageJ hyperstack, with a channel for each array."""
    channels = (spool.planes(part, name) for name in part.starts)
    down, across = scale(part.info)
    with warnings.catch_warnings(action="ignore"):  # past 4 GB it has one header, as Fiji's own do
        tifffile.imwrite(
            path,
            chain.from_iterable(zip(*channels, strict=True)),
            shape=(part.count, len(part.starts), *part.shape),
            dtype=DTYPE,
            imagej=True,
            resolution=(1 / across, 1 / down),
            metadata={
                "axes": "TCYX",
                "unit": "um" if "pixel_um" in part.info else "pixel",
                "mode": "grayscale",
                "Labels": list(part.starts) * part.count,
                "Info": metadata,
            },
        )
