"""Read a recording's snapshots, and the copies of files that they name."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from fringeline.store.recording.format import EXTRAS, SUFFIXES, Snapshot, copy_name
from fringeline.store.recording.shared_state import unpack


class _Model(BaseModel):
    name: str
    sha256: str


class _About(BaseModel):
    """The keys of a pipeline's description that a replay relies on."""

    mode: str
    settings: dict[str, Any]
    precision: str
    model: _Model | None


class Start(BaseModel):
    """The frame that a snapshot precedes, for when the log no longer tells."""

    part: int
    index: int
    stream: str
    sequence: int


_Description = tuple[dict[str, Any], dict[str, str], Start | None]
_NAMES = TypeAdapter(dict[str, str])


class Snapshots:
    """The snapshots of the recording in `folder`. `report` is given a sentence for each loss."""

    def __init__(self, folder: Path, report: Callable[[str], None]) -> None:
        self._folder, self._report = folder / EXTRAS, report

    def numbers(self) -> list[int]:
        """Return the numbers of the snapshots whose descriptions exist."""
        stems = (path.stem for path in self._folder.glob("*.json"))
        return sorted(int(stem) for stem in stems if stem.isdecimal() and len(stem) < 16)

    def description(self, number: int) -> _Description | None:
        """Return a snapshot's description, its files' names and its start; None if it is lost."""
        try:
            about = json.loads((self._folder / f"{number}.json").read_bytes())
            _About.model_validate(about)
            start = about.pop("start", None)
            return about, _NAMES.validate_python(about.pop("files")), start and Start(**start)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def check_present(self, number: int) -> None:
        """Report those of a snapshot's two files that do not exist."""
        for name in (f"{number}.json", f"{number}.npz"):
            if not (self._folder / name).is_file():
                self._lost(name)

    def read(self, number: int, root: dict[str, Any]) -> tuple[Snapshot, dict[str, Path]]:
        """Return a snapshot and its files. Lost settings are the last known ones, or `root`'s."""
        described = self.description(number)
        whole = described is not None
        if not whole:
            self._lost(f"{number}.json")
            earlier = (self.description(n) for n in reversed(self.numbers()) if n < number)
            described = next(filter(None, earlier), None)
        about, names, _ = described or self._guess(root)
        whole &= bool(about.pop("whole", True))
        files = {setting: self._copy(setting, name) for setting, name in names.items()}
        state = self._state(number)
        snapshot = Snapshot(about, state, {}, whole and bool(state) and all(files.values()))
        return snapshot, {setting: path for setting, path in files.items() if path}

    def _guess(self, root: dict[str, Any]) -> _Description:
        """Describe the recording's start from its root, with the only copy of each kind of file."""
        about: dict[str, Any] = {"settings": {}, "precision": None, "model": None, **root}
        names = {}
        for setting in SUFFIXES.keys() & about["settings"].keys():
            copies = list(self._folder.glob("[0-9a-f]" * 16 + SUFFIXES[setting]))
            if len(copies) == 1:
                names[setting] = copies[0].name
        return about, names, None

    def _state(self, number: int) -> bytes:
        try:
            return unpack(self._folder, number)
        except Exception:  # zipfile fails in many ways on garbled bytes
            self._lost(f"{number}.npz")
            return b""

    def _copy(self, setting: str, name: str) -> Path | None:
        path = self._folder / Path(name).name
        try:
            if path.name == copy_name(setting, path.read_bytes()):
                return path
        except (OSError, ValueError, KeyError):
            pass
        self._report(f"Its copy of the {setting} file is lost. Give your own with --{setting}.")
        return None

    def _lost(self, name: str) -> None:
        held = "settings" if name.endswith(".json") else "stream's state"
        self._report(f"{EXTRAS}/{name} is lost, which held the {held} for a replay.")
