"""The cache of TensorRT plans. A plan is executable code, so only this user's own are loaded."""

import hashlib
import json
import logging
import os
import platform
from pathlib import Path

from fringeline.common.atomic import replacing

log = logging.getLogger(__name__)
FORMAT = 1


def default_folder() -> Path | None:
    """Return the user's own folder for plans, or None for a user with no home."""
    from platformdirs import user_cache_path

    try:
        folder = user_cache_path("fringeline", appauthor=False) / "plans"
    except RuntimeError:
        return None
    return folder if folder.is_absolute() else None  # older platformdirs leave the "~" in


def _private(status: os.stat_result) -> bool:
    """Return whether the file is this user's own and nobody else can write to it.

    On Windows the answer is always True, since the profile's access lists do this job.
    """
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


class PlanCache:
    """A folder of TensorRT plans. Each file is a checksum of its key and plan, then the plan."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder or default_folder()

    @staticmethod
    def key(**facts: object) -> str:
        everything = facts | {"format": FORMAT, "system": [platform.system(), platform.machine()]}
        return hashlib.sha256(json.dumps(everything, sort_keys=True).encode()).hexdigest()

    def load(self, key: str) -> bytes | None:
        if self._folder is None:
            return None
        try:
            with (self._folder / f"{key}.plan").open("rb") as file:
                if not (_private(self._folder.stat()) and _private(os.fstat(file.fileno()))):
                    return None
                checksum, plan = file.read(32), file.read()
        except OSError:
            return None
        return plan if checksum == _checksum(key, plan) else None

    def store(self, key: str, plan: bytes) -> None:
        if self._folder is None:
            log.warning("The TensorRT plan is not cached: this user has no home folder.")
            return
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            if not _private(self._folder.stat()):
                raise PermissionError("other users can write there")
            with replacing(self._folder / f"{key}.plan") as partial:
                partial.touch(0o600)
                partial.write_bytes(_checksum(key, plan) + plan)
        except OSError as error:
            log.warning("The TensorRT plan is not cached in %s: %s.", self._folder, error)


def _checksum(key: str, plan: bytes) -> bytes:
    return hashlib.sha256(key.encode() + plan).digest()
