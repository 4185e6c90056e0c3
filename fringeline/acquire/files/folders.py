"""Which of the files in a folder are its frames."""

import logging
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fringeline.acquire.files.micromanager import is_sidecar
from fringeline.acquire.files.names import in_order, series_of
from fringeline.acquire.files.readers import IMAGES, NETPBM, READERS, TABLES, VIDEOS, kind_of
from fringeline.acquire.files.tiff import open_tiff
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)
_RANKS = IMAGES, NETPBM, VIDEOS, TABLES  # beside an earlier kind, a later one is a preview or notes
_NAMES_SHOWN = 3


def frames_in(folder: Path, background: Path | None = None) -> list[Path]:
    """Return the files that hold a folder's frames, in order, and log those that are left out."""
    entries = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    files = [path for path in entries if kind_of(path) in READERS and not path.is_dir()]
    if not files:
        inner = next((path for path in entries if path.is_dir()), None)
        hint = f" Name the folders inside it, such as {inner}." if inner else ""
        raise FringelineError(f"{folder} holds no images ({', '.join(READERS)}).{hint}")
    files = without_sidecars(without_background(files, background))
    files = without_outputs(_without(files, _lone_tables(files), "taken for notes"))
    rank = next(rank for rank in _RANKS if any(kind_of(path) in rank for path in files))
    files = _without(files, [p for p in files if kind_of(p) not in rank], "not of the frames' kind")
    if len(kinds := sorted(set(map(kind_of, files)))) > 1:
        raise FringelineError(
            f"{folder} mixes {' and '.join(kinds)} files; a stack is of one kind."
            f" Name the files instead, as in {folder / f'*{files[0].suffix}'}."
        )
    return in_order(files)


def _lone_tables(files: list[Path]) -> list[Path]:
    """Return the tables that are in no numbered series, as logs and notes are."""
    tables = [path for path in files if kind_of(path) in TABLES]
    series = list(zip(map(kind_of, tables), series_of(tables), strict=True))
    sizes = Counter(series)
    return [path for path, name in zip(tables, series, strict=True) if sizes[name] == 1]


def without_sidecars(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` without Micro-Manager's own notes, which `folder/*` matches."""
    return _without(paths, list(filter(is_sidecar, paths)), "Micro-Manager's metadata")


def without_background(paths: Sequence[Path], background: Path | None) -> list[Path]:
    """Return `paths` without the background's file, however its path is spelled."""
    if not (background and background.exists()):
        return list(paths)
    same = [path for path in paths if path.exists() and path.samefile(background)]
    return _without(paths, same, "the background")


def without_outputs(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` without the results that Fringeline wrote."""
    return _without(paths, list(filter(_is_output, paths)), "Fringeline's own results")


def _without(paths: Sequence[Path], unwanted: list[Path], reason: str) -> list[Path]:
    """Leave files out, unless they are all that there is."""
    if len(unwanted) in (0, len(paths)):
        return list(paths)
    names = ", ".join(repr(path.name) for path in unwanted[:_NAMES_SHOWN])
    more = f" and {len(unwanted) - _NAMES_SHOWN} more" if len(unwanted) > _NAMES_SHOWN else ""
    log.info("Left out %s%s: %s.", names, more, reason)
    left_out = set(unwanted)
    return [path for path in paths if path not in left_out]


def _is_output(path: Path) -> bool:
    with suppress(Exception):  # a damaged file is reported when it is read
        if kind_of(path) == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {"metadata.npy", "denoised.npy"} <= set(archive.namelist())
        if kind_of(path) == ".tif":
            with open_tiff(path) as file:
                stated = file.imagej_metadata or {}
                return "denoised" in stated.get("Labels", ()) and '"mode"' in stated["Info"]
    return False
