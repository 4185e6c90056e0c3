"""Write a recording, one frame at a time."""

import logging
import time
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
    EXTRAS,
    FORMAT,
    LOG,
    RAW,
    Entry,
    Filler,
    Line,
    Snapshot,
    array_name,
    checksum,
    copy_name,
)
from fringeline.store.recording.shards import GrowingArray

log = logging.getLogger(__name__)
ANNOUNCE_EVERY_S = 0.4


def _image(name: str, example: np.ndarray, pixel_um: tuple[float, float] | None) -> dict[str, Any]:
    space = {"type": "space"} | ({"unit": "micrometer"} if pixel_um else {})
    scale = {"type": "scale", "scale": [1.0, *(pixel_um or (1.0, 1.0))]}
    multiscale = {
        "name": name,
        "axes": [{"name": "t", "type": "time"}, {"name": "y", **space}, {"name": "x", **space}],
        "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
    }
    layout = {"shape": [0, *example.shape], "data_type": example.dtype.name}
    return {"ome": {"version": "0.5", "multiscales": [multiscale]}, "fringeline": layout}


class Writer:
    """The folder must not exist yet. A frame counts once its line is in the log."""

    def __init__(self, folder: Path, about: dict[str, Any], layout: Layout | None = None) -> None:
        self.folder, self.count = folder, 0
        self._changes, declared = Changes(), (layout or Layout()).as_json
        folder.mkdir()
        with ExitStack() as stack:
            stack.enter_context(using(folder))  # so that --overwrite leaves it alone
            (folder / EXTRAS).mkdir()
            self._group(folder / EXTRAS, {})
            self._group(folder, {"fringeline": {"format": FORMAT, **about}, "layout": declared})
            self._log = stack.enter_context((folder / LOG).open("xb"))
            self._open = stack.pop_all()
        for path in (folder, folder / LOG):
            self._changes.created(path)
        self._arrays: dict[str, GrowingArray] = {}
        self._layouts: dict[str, object] = {}
        self._part = 1
        self._index = self._announced = self._snapshots = 0
        self._announced_at = 0.0

    def write(self, entry: Entry) -> None:
        result = entry.result
        # These have no grid of their own, so storing them would start a new part for nothing.
        fillers = {
            name: Filler(shape=a.shape, value=result.layout.output(name).fill, dtype=a.dtype.name)
            for name, a in result.items()
            if result.is_filler(name)
        }
        stored = {name: array for name, array in result.items() if name not in fillers}
        images = {name: np.atleast_2d(a) for name, a in {RAW: entry.frame.pixels, **stored}.items()}
        scales = {
            name: result.info.get("pixel_um") if image.shape == result.grid else None
            for name, image in images.items()
        } | {RAW: result.info.get("raw_pixel_um")}
        layouts = {name: (image.shape, image.dtype, scales[name]) for name, image in images.items()}
        if any(self._layouts.get(name, layout) != layout for name, layout in layouts.items()):
            self._close_part()
            self._part, self._index, self._layouts = self._part + 1, 0, {}
        for name in layouts.keys() - self._layouts.keys():
            folder = self.folder / array_name(name, self._part)
            absent = 0 if name == RAW else result.layout.output(name).fill
            self._arrays[name] = GrowingArray(folder / "0", images[name], absent, self._changes)
            self._group(folder, _image(name, images[name], scales[name]))
            self._layouts[name], self._announced = layouts[name], 0
        place = {"part": self._part, "index": self._index, **storable(vars(result.stamp))}
        snapshot = self._save(entry.snapshot, place) if entry.snapshot else None
        for name, image in images.items():
            self._arrays[name].write(self._index, image)
        line = Line(
            **place,
            flags=sorted(result.flags),
            info=storable(result.info),
            timings_ms={name: round(ms, 3) for name, ms in result.timings_ms.items()},
            snapshot=snapshot,
            numbers=json_numbers(result.numbers),
            flat=[name for name, array in stored.items() if array.ndim == 1],
            fillers=fillers,
            crc32={name: checksum(image) for name, image in images.items()},
        )
        self._log.write(line.encode())
        self._log.flush()
        self._changes.changed(self.folder / LOG)
        self._index += 1
        self.count += 1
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
        if self._announced != self._index:
            self._announced_at = time.monotonic()
            for array in self._arrays.values():
                array.announce(self._index)
            self._announced = self._index

    def _group(self, folder: Path, attributes: dict[str, Any]) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self._changes.write_json(folder / "zarr.json", group)

    def _save(self, snapshot: Snapshot, start: dict[str, Any]) -> int:
        extras, names = self.folder / EXTRAS, {}
        for setting, content in snapshot.files.items():
            names[setting] = copy_name(setting, content)
            if not (extras / names[setting]).exists():
                (extras / names[setting]).write_bytes(content)
                self._changes.created(extras / names[setting])
        number, self._snapshots = self._snapshots, self._snapshots + 1
        (extras / f"{number}.npz").write_bytes(snapshot.state)
        self._changes.created(extras / f"{number}.npz")
        description = snapshot.about | {"files": names, "start": start}
        self._changes.write_json(extras / f"{number}.json", description)
        return number

    def _close_part(self) -> None:
        try:
            patiently(self._announce)
        except PermissionError as error:
            log.warning(
                "%s is held open elsewhere, so other Zarr readers will not see the last frames.",
                error.filename2 or self.folder,
            )
        finally:
            while self._arrays:
                self._arrays.popitem()[1].close()

    def close(self) -> None:
        with self._open:
            self._close_part()
