"""Track what a recording has changed, so that only that is flushed to the disk."""

import errno
import json
import os
import sys
from pathlib import Path
from typing import Any

from fringeline.atomic import replacing

# Some network and FUSE file systems cannot sync a folder, and say so with one of these.
_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP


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

    def write_json(self, path: Path, content: Any) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(content, indent=1), encoding="utf-8")
            if self._promised:  # or a power cut could swap a synced file for an empty one
                _sync(partial)
        self.changed(path.parent)
        if not self._promised:
            self.changed(path)

    def sync(self, last: Path) -> None:
        """Flush every change, with the file `last` after the others."""
        self._promised = True
        for path in sorted(self._paths, key=lambda path: path == last):
            _sync(path)
        self._paths.clear()
