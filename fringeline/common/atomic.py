"""Write a file whole or not at all, and never over one that the user did not give up."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from fringeline.common.errors import FringelineError
from fringeline.common.scratch import clear_leftovers, scratch


class NameTaken(FringelineError):
    """Something else took an output's name, so the finished output has another one."""


def check_writable(path: Path, overwrite: bool) -> None:
    """Fail before the work, not after it. `saving` checks again when the work is done."""
    if os.path.lexists(path) and not overwrite:
        raise FringelineError(f"{path} exists. Choose another name, or pass --overwrite.")
    if not path.parent.is_dir():
        raise FringelineError(f"Cannot write {path}: the folder {path.parent} does not exist.")


@contextmanager
def saving(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Write an output under a temporary path, and give it its name if the block succeeds.

    Parameters
    ----------
    path
        The output's name.
    overwrite
        Whether files of that name may be replaced. Folders never are.

    Yields
    ------
    Path
        Where to write. Files made beside it with the same stem, such as its
        ``with_suffix(".png")``, are saved with it.

    Raises
    ------
    NameTaken
        If a name is taken by then. The files are kept under a free one, which the message gives.
    """
    with drafting(path) as draft:
        yield draft
        publish(draft, path, overwrite)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Like `saving`, but always replace `path`. This is for caches and checkpoints, not outputs."""
    with drafting(path) as draft:
        yield draft
        draft.replace(path)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a path with the name of `path`, in a scratch folder on the same file system."""
    clear_leftovers(path.parent)
    with scratch(path.parent) as folder:
        yield folder / path.name


def publish(
    draft: Path,
    path: Path,
    overwrite: bool,
    parts_of: Callable[[Path], list[Path]] = lambda path: [],
) -> None:
    """Move a finished draft from `drafting`, and the files beside it, to their names.

    Parameters
    ----------
    draft, path
        The file or folder, and its name.
    overwrite
        Whether to replace what is there. Only a folder replaces a folder.
    parts_of
        Lists the existing files that would pass for parts of an output with a given name.

    Raises
    ------
    NameTaken
        If the output had to be given another name.
    """
    # The main file goes last, so that whoever waits for it finds the others too.
    drafts = sorted(draft.parent.iterdir(), key=lambda each: each == draft)

    def moves(name: Path) -> dict[Path, Path]:
        return {d: name.with_name(name.stem + d.name.removeprefix(path.stem)) for d in drafts}

    if overwrite and draft.is_dir():
        path.rename(draft.with_name(f"old {draft.name}"[:64]))
    elif overwrite and not any(target.is_dir() for target in moves(path).values()):
        for stale in set(parts_of(path)) - set(moves(path).values()):
            stale.unlink()
        for source, target in moves(path).items():
            source.replace(target)
        return
    kept = next(name for name in _numbered(path) if not parts_of(name) and _claim(moves(name)))
    if kept != path:
        raise NameTaken(
            f"Something else has taken the name {path} meanwhile, and is not replaced."
            f" The output is saved as {kept} instead."
        )


def _claim(moves: dict[Path, Path]) -> bool:
    """Make all the moves or, if a target exists, none."""
    done = []
    try:
        for source, target in moves.items():
            _move_to_new(source, target)
            done.append(source)
    except FileExistsError:
        for source in done:
            moves[source].replace(source)
        return False
    return True


def _move_to_new(source: Path, target: Path) -> None:
    """Rename, or raise FileExistsError. The test and the claim of the name are one step."""
    if sys.platform == "win32":
        source.rename(target)
    elif source.is_dir():
        target.mkdir()
        source.replace(target)
    else:
        try:
            os.link(source, target)
        except OSError:  # the name is taken, or there are no hard links, as on exFAT
            target.touch(exist_ok=False)
            source.replace(target)
        source.unlink(missing_ok=True)


def _numbered(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}-{n}") if n else path for n in count())


def unused_name(folder: Path, *suffixes: str) -> Path:
    """Return a name from the time of day that is free with all these suffixes; it has the first."""
    names = _numbered(folder / time.strftime(f"fringeline-%Y%m%d-%H%M%S{suffixes[0]}"))
    return next(name for name in names if not any(name.with_suffix(s).exists() for s in suffixes))
