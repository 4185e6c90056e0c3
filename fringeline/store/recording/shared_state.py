"""Store a large array of a stream's state, such as its reference hologram, only once.

A state is an .npz file. In place of the members that an earlier snapshot has, a stored one has a
table that says where they are.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

_TABLE = "shared.json"
_SHARED_FROM_BYTES = 4096  # a smaller member saves less than a block of the disk
_REMEMBERED = 256  # members, which is enough for many cameras that take turns


def _members(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _archive(members: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class StatePacker:
    """Remembers which snapshot holds each large member that was used of late."""

    def __init__(self) -> None:
        self._holders: dict[bytes, tuple[int, str]] = {}

    def pack(self, state: bytes, number: int) -> bytes:
        """Return what to store as the state of the snapshot with this number."""
        if not zipfile.is_zipfile(io.BytesIO(state)):
            return state
        members, table = _members(state), {}
        for name in [name for name in members if len(members[name]) >= _SHARED_FROM_BYTES]:
            digest = hashlib.sha256(members[name]).digest()
            self._holders[digest] = holder = self._holders.pop(digest, (number, name))
            if holder != (number, name):
                table[name] = holder
                del members[name]
        while len(self._holders) > _REMEMBERED:
            del self._holders[next(iter(self._holders))]
        return _archive(members | {_TABLE: json.dumps(table).encode()}) if table else state


def unpack(folder: Path, number: int) -> bytes:
    """Return a snapshot's whole state. Raise if it is garbled, or a member that it shares is."""
    members = _members(state := (folder / f"{number}.npz").read_bytes())
    if _TABLE not in members:
        return state
    for name, (holder, member) in json.loads(members.pop(_TABLE)).items():
        with zipfile.ZipFile(folder / f"{holder:d}.npz") as archive:
            members[name] = archive.read(member)
    return _archive(members)
