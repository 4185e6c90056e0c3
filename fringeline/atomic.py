"""Write a file whole or not at all."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from fringeline.errors import FringelineError


def check_writable(path: Path, overwrite: bool) -> None:
    """Fail before the work, not after it."""
    if path.exists() and not overwrite:
        raise FringelineError(f"{path} exists. Choose another name, or pass --overwrite.")
    if not path.parent.is_dir():
        raise FringelineError(f"Cannot write {path}: the folder {path.parent} does not exist.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary neighbour of `path` that takes its place if the block succeeds."""
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def unused_name(folder: Path, *suffixes: str) -> Path:
    """A name from the time of day that is free with all these suffixes; it has the first."""
    stem = time.strftime("fringeline-%Y%m%d-%H%M%S")
    names = (folder / f"{stem}{f'-{n}' if n else ''}{suffixes[0]}" for n in count())
    return next(name for name in names if not any(name.with_suffix(s).exists() for s in suffixes))
