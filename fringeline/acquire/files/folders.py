"""Which of the files in a folder are its frames."""

import logging
import zipfile
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from fringeline.acquire.files.micromanager import is_sidecar
from fringeline.acquire.files.names import in_order, series_of
from fringeline.acquire.files.readers import (
    EYES,
    IMAGES,
    NETPBM,
    PICTURES,
    READERS,
    TABLES,
    VIDEOS,
    kind_of,
)
from fringeline.acquire.files.tiff import open_tiff
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)
# Beside an earlier kind, a later one is a preview or notes, or the source of exported images.
_RANKS = IMAGES, EYES, NETPBM, VIDEOS, TABLES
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
    files = without_outputs(_without(files, _lone(files, TABLES), "taken for notes"))
    files = _without(files, _previews(files), "taken for previews")
    rank = next(rank for rank in _RANKS if any(kind_of(path) in rank for path in files))
    files = _without(files, [p for p in files if kind_of(p) not in rank], "not of the frames' kind")
    if len(kinds := sorted(set(map(kind_of, files)))) > 1:
        raise FringelineError(
            f"{folder} mixes {' and '.join(kinds)} files; a stack is of one kind."
            f" Name the files instead, as in {folder / f'*{files[0].suffix}'}."
        )
    return in_order(files)


def _lone(files: list[Path], kinds: Collection[str]) -> list[Path]:
    """Return the files of these kinds that are in no numbered series, as logs and notes are."""
    paths = [path for path in files if kind_of(path) in kinds]
    series = list(zip(map(kind_of, paths), series_of(paths), strict=True))
    sizes = Counter(series)
    return [path for path, name in zip(paths, series, strict=True) if sizes[name] == 1]


def _previews(files: list[Path]) -> list[Path]:
    """Return the lone pictures, such as plots, that numbered files of another kind outnumber."""
    if len(set(map(kind_of, files))) == 1:
        return []
    lone = set(_lone(files, READERS))
    numbered = Counter(kind_of(path) for path in files if path not in lone)
    pictures = [p for p in files if kind_of(p) in PICTURES and kind_of(p) not in numbered]
    # Numbered videos are as likely to be previews themselves.
    frames = sum(count for kind, count in numbered.items() if kind not in VIDEOS)
    return pictures if frames > len(pictures) else []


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
