"""Track what a recording has changed, so that only that is flushed to the disk."""

import errno
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fringeline.common.text import storable

# Some network and FUSE file systems cannot sync a folder, and say so with one of these.
_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP
_PATIENCE_S = 1.0  # a reader or a virus scanner holds a small file for far less
_Value = TypeVar("_Value")


def patiently(action: Callable[[], _Value]) -> _Value:
    """Retry an action that Windows refuses while another process has the file open."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PATIENCE_S / 100)


def _sync(path: Path) -> None:
    is_folder = path.is_dir()
    if is_folder and sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not is_folder or error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


class Changes:
    """The files and folders that were written since the last `sync`."""

    def __init__(self) -> None:
        self._paths: set[Path] = set()
        self._promised = False

    def changed(self, path: Path) -> None:
        self._paths.add(path)

    def created(self, path: Path) -> None:
        self._paths |= {path, path.parent}

    def make_folder(self, path: Path) -> None:
        path.mkdir()
        self.created(path)

    def write_json(self, path: Path, content: Any) -> None:
        """Write or replace a JSON file in one step."""
        partial = path.with_suffix(".partial")
        if "\\ud" in (text := json.dumps(content)):  # a surrogate; the search for them is slow
            text = json.dumps(storable(content))
        try:
            partial.write_text(text, encoding="utf-8")
            if self._promised:  # or a power cut could swap a synced file for an empty one
                _sync(partial)
            if path.exists():
                partial.replace(path)
            else:  # a new file cannot be left for later
                patiently(lambda: partial.replace(path))
        finally:
            partial.unlink(missing_ok=True)
        self.changed(path.parent)
        if not self._promised:
            self.changed(path)

    def sync(self, last: Path) -> None:
        """Flush every change, with the file `last` after the others."""
        self._promised = True
        for path in sorted(self._paths, key=lambda path: path == last):
            _sync(path)
        self._paths.clear()
