"""One reader for each file format. Each checks a frame's size before it reads the pixels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fringeline.acquire.files import containers, dicom, eye, flat, pictures, tables, tiff, video
from fringeline.acquire.files.layout import Images
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError

_Readers = dict[str, Callable[[Path, ReadOptions], Images]]
ARRAYS: _Readers = {  # these do not say what their axes mean
    ".npy": flat.npy,
    ".npz": flat.npz,
    ".mat": containers.matlab,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), containers.hdf5),
}
PICTURES: _Readers = dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), pictures.picture)
IMAGES: _Readers = {
    **PICTURES,
    **dict.fromkeys((".tif", ".tiff"), tiff.tiff),
    **dict.fromkeys((".dcm", ".dicom"), dicom.dicom),
    ".holo": flat.holo,
    **dict.fromkeys((".raw", ".bin"), flat.headerless),
    **ARRAYS,
}
EYES: _Readers = {".vol": eye.vol, ".e2e": eye.e2e, ".fda": eye.fda}
NETPBM: _Readers = {".pgm": pictures.pgm}
VIDEOS: _Readers = dict.fromkeys((".avi", ".mp4", ".mov", ".mkv"), video.video)
TABLES: _Readers = dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".asc"), tables.table)
READERS = IMAGES | EYES | NETPBM | VIDEOS | TABLES
_SPELLINGS = {".jpeg": ".jpg", ".tiff": ".tif"}


def kind_of(path: Path) -> str:
    """Return the file's suffix in its usual spelling."""
    return _SPELLINGS.get(path.suffix.lower(), path.suffix.lower())


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name into any error, since decoders fail in many ways on a damaged file."""
    try:
        yield
    except FringelineError as error:
        raise FringelineError(f"{path}: {error}") from error
    except Exception as error:
        reason = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        raise FringelineError(f"Cannot read {path}: {reason}.") from error


def open_images(path: Path, options: ReadOptions) -> Images:
    """Read a file's header with the reader for its suffix."""
    if not path.exists():
        raise FringelineError(f"{path} does not exist.")
    with naming(path):
        kind = kind_of(path)
        if options.shape and kind not in IMAGES:  # a .dat file may be binary
            kind = ".raw"
        if kind not in READERS:
            raise FringelineError(f"The file type is not one of {', '.join(READERS)}.")
        images = READERS[kind](path, options)
        if images.count < 1:
            raise FringelineError("It holds no frames.")
    return images
