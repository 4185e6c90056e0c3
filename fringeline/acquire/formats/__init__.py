"""One reader for each file format. Each checks the size in the header before it reads pixels."""

from collections.abc import Callable
from pathlib import Path

from fringeline.acquire.formats import containers, flat, pictures
from fringeline.acquire.formats.layout import Images
from fringeline.acquire.options import ReadOptions

_Readers = dict[str, Callable[[Path, ReadOptions], Images]]
ARRAYS: _Readers = {  # these do not say what their axes mean
    ".npy": flat.npy,
    ".npz": flat.npz,
    ".mat": containers.matlab,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), containers.hdf5),
}
READERS: _Readers = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), pictures.picture),
    **dict.fromkeys((".tif", ".tiff"), pictures.tiff),
    **dict.fromkeys((".dcm", ".dicom"), pictures.dicom),
    ".holo": flat.holo,
    **dict.fromkeys((".raw", ".bin"), flat.headerless),
    **ARRAYS,
}
