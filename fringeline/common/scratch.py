"""Tell folders that a live process uses from those that a dead one left, and clear the latter.

A process marks a folder with a locked file. The system drops the lock however the process ends.
"""

import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_MARK = "in-use-{}.lock"
_SCRATCH = ".fringeline-{}.partial"
_WORK = "work"
_MARKING_S = 60  # far longer than it takes to mark a new folder, even on a busy machine
RESUME_DAYS = 14  # an interrupted run can still be resumed after a holiday

if sys.platform == "win32":
    import msvcrt

    def _lock(file: IO[bytes], probe: bool) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if probe else msvcrt.LK_LOCK, 1)

else:
    import fcntl

    def _lock(file: IO[bytes], probe: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB if probe else fcntl.LOCK_EX)


@contextmanager
def using(folder: Path) -> Iterator[Path]:
    """Mark `folder` as in use during the block, and yield the file that marks it."""
    mark = folder / _MARK.format(secrets.token_hex(4))
    try:
        with mark.open("xb") as file:
            with suppress(OSError):  # on a file system without locks, the file alone is the mark
                _lock(file, probe=False)
            yield mark
    finally:
        with suppress(OSError):
            mark.unlink()


def in_use(folder: Path) -> bool:
    """Return whether a live process has marked `folder`, or True if that cannot be told."""
    for mark in folder.glob(_MARK.format("*")):
        try:
            with mark.open("rb") as file:
                _lock(file, probe=True)
        except FileNotFoundError:
            continue
        except OSError:
            return True
    return False


def discard(folder: Path) -> None:
    """Delete `folder` if it exists and no live process uses it."""
    if not in_use(folder):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """Yield an empty hidden folder under `parent`, which is deleted after the block."""
    folder = parent / _SCRATCH.format(secrets.token_hex(8))
    folder.mkdir()
    try:
        with using(folder):
            (folder / _WORK).mkdir()
            yield folder / _WORK
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def resume_folder(output: Path) -> Path:
    """Return the folder where a cluster run keeps its finished frames for `output`."""
    return output.with_name(f".{output.name}.resume")


def clear_leftovers(parent: Path) -> None:
    """Delete the scratch folders of dead processes in `parent`, and long unused resume folders."""
    for folder in parent.glob(_SCRATCH.format("*")):
        # The work folder is made after the mark, so without it the owner may just be starting.
        with suppress(OSError):
            if (folder / _WORK).exists() or _idle_s(folder) > _MARKING_S:
                discard(folder)
    for suffix in ("npz", "tif", "tiff", "zarr", "csv", "png", "mp4"):
        for folder in parent.glob(resume_folder(Path(f"*.{suffix}")).name):
            with suppress(OSError):
                if _idle_s(folder) > RESUME_DAYS * 24 * 3600:
                    discard(folder)


def _idle_s(folder: Path) -> float:
    return time.time() - folder.stat().st_mtime
