"""Write a recording, one frame at a time."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.layout import Layout
from fringeline.common.messages import json_numbers
from fringeline.common.scratch import using
from fringeline.common.text import storable
from fringeline.store.recording.durable import Changes, patiently
from fringeline.store.recording.format import (
    ABOUT,
    EXTRAS,
    FORMAT,
    LOG,
    RAW,
    Choices,
    Entry,
    Filler,
    Line,
    Snapshot,
    checksum,
    copy_name,
)
from fringeline.store.recording.metadata import group_metadata, root_metadata
from fringeline.store.recording.part import Part
from fringeline.store.recording.shared_state import StatePacker
from fringeline.store.recording.volume_groups import VolumeGroups

log = logging.getLogger(__name__)
ANNOUNCE_EVERY_S = 0.4
PARTS_LISTED = 32  # in the root, which is rewritten all the time and so must stay small


class Writer:
    """The folder must not exist yet. A frame counts once its line is in the log.

    It writes every entry that it is given; choosing among them is the `Selector`'s job.
    """

    def __init__(self, folder: Path, about: dict[str, Any], layout: Layout | None = None) -> None:
        self.folder, self.count = folder, 0
        self._changes, self._choices = Changes(), Choices.of(about)
        declared = (layout or Layout()).as_json
        self._attributes = {"fringeline": {"format": FORMAT, **about}, "layout": declared}
        self._part = Part(folder, self._choices.compression, self._changes)
        self._listed, self._states = [self._part], StatePacker()
        self._volumes = VolumeGroups(folder, self._choices.compression, self._changes)
        self._announced = self._snapshots = 0
        self._announced_at = 0.0
        self._changes.make_folder(folder)
        with ExitStack() as stack:
            stack.enter_context(using(folder))  # so that --overwrite leaves it alone
            (folder / EXTRAS).mkdir()
            self._changes.write_json(folder / EXTRAS / "zarr.json", group_metadata({}))
            self._changes.write_json(folder / EXTRAS / ABOUT, group_metadata(self._attributes))
            self._write_root()
            self._log = stack.enter_context((folder / LOG).open("xb"))
            stack.callback(self._volumes.close)
            self._open = stack.pop_all()
        self._changes.created(folder / LOG)

    def write(self, entry: Entry) -> None:
        result = entry.result
        # These have no grid of their own, so storing them would start a new part for nothing.
        fillers = {
            name: Filler(shape=a.shape, value=result.layout.output(name).fill, dtype=a.dtype.name)
            for name, a in result.items()
            if result.is_filler(name)
        }
        stored = {name: array for name, array in result.items() if name not in fillers}
        raw = {RAW: entry.frame.pixels} if self._choices.keeps(RAW) else {}
        images = {name: np.atleast_2d(array) for name, array in (raw | stored).items()}
        if not self._part.fits(images, result):
            self._close_part()
            self._part = self._part.following()
            self._listed += [self._part] * (len(self._listed) < PARTS_LISTED)
        part = self._part
        place = {"part": part.number, "index": part.count, **storable(vars(result.stamp))}
        snapshot = self._save(entry.snapshot, place) if entry.snapshot else None
        part.write(images, result)
        self._volumes.write(result)
        line = Line(
            **place,
            flags=sorted(result.flags),
            info=storable(result.info),
            timings_ms={name: round(ms, 3) for name, ms in result.timings_ms.items()},
            snapshot=snapshot,
            skipped=entry.skipped,
            withheld=entry.withheld,
            numbers=json_numbers(result.numbers),
            flat=[name for name, array in stored.items() if array.ndim == 1],
            fillers=fillers,
            crc32={name: checksum(image) for name, image in images.items()},
        )
        self._log.write(line.encode())
        self._log.flush()
        self._changes.changed(self.folder / LOG)
        self.count += 1
        part.count_in(line)
        if time.monotonic() - self._announced_at > ANNOUNCE_EVERY_S:
            self.announce()

    def sync(self) -> None:
        """Make every frame written so far survive a power cut.

        Only what changed since the last call is touched. Call it from the thread that writes.

        Raises
        ------
        OSError
            If the disk did not take the data. The frames must then be counted as not stored.
        """
        self._changes.sync(last=self.folder / LOG)

    def announce(self) -> None:
        """Tell other Zarr readers how many frames there are."""
        # Windows replaces no file that a reader has open. The next call makes up for it.
        with suppress(PermissionError):
            self._announce()

    def _announce(self) -> None:
        if self._announced != self.count:
            self._announced_at = time.monotonic()
            self._part.announce()
            self._volumes.announce()
            self._write_root()
            self._announced = self.count

    def _write_root(self) -> None:
        """The root lists all arrays in one file, so a reader never sees them differ in length."""
        listings = self._volumes.listings(PARTS_LISTED) + [part.listing() for part in self._listed]
        root = root_metadata(self._attributes | {"parts": self._part.number}, listings)
        self._changes.write_json(self.folder / "zarr.json", root)

    def _save(self, snapshot: Snapshot, start: dict[str, Any]) -> int:
        extras, names = self.folder / EXTRAS, {}
        for setting, content in snapshot.files.items():
            names[setting] = copy_name(setting, content)
            if not (extras / names[setting]).exists():
                (extras / names[setting]).write_bytes(content)
                self._changes.created(extras / names[setting])
        number, self._snapshots = self._snapshots, self._snapshots + 1
        (extras / f"{number}.npz").write_bytes(self._states.pack(snapshot.state, number))
        self._changes.created(extras / f"{number}.npz")
        description = snapshot.about | {"files": names, "start": start, "whole": snapshot.whole}
        self._changes.write_json(extras / f"{number}.json", description)
        return number

    def _close_part(self) -> None:
        try:
            self._insist(lambda: self._part.announce(final=True))
        finally:
            self._part.close()

    def _insist(self, announce: Callable[[], None]) -> None:
        try:
            patiently(announce)
        except PermissionError as error:
            log.warning(
                "%s is held open elsewhere, so other Zarr readers will not see the last frames.",
                error.filename2 or self.folder,
            )

    def close(self) -> None:
        with self._open:
            self._close_part()
            self._insist(lambda: self._volumes.announce(final=True))
            self._insist(self._write_root)
