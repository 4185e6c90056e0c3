"""Write results to a file without holding them in memory."""

import json
import logging
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count, islice, takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from fringeline.atomic import check_writable, replacing
from fringeline.errors import FringelineError
from fringeline.messages import Result
from fringeline.recording.format import Entry, array_name
from fringeline.recording.reader import is_recording
from fringeline.recording.writer import Writer

log = logging.getLogger(__name__)
FORMAT = 1


@dataclass
class _Part:
    """Consecutive frames of one size, spooled to a temporary file for each array."""

    shape: tuple[int, ...]
    files: dict[str, IO[bytes]]
    info: dict[str, Any] = field(default_factory=dict)
    count: int = 0


@dataclass
class _Spool:
    folder: Path
    open_files: ExitStack
    one_scale: bool  # a file that has one scale for all its frames
    parts: list[_Part] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)

    def add(self, result: Result, shape: tuple[int, ...]) -> None:
        last = self.parts[-1] if self.parts else None
        rescaled = (
            last
            and last.info
            and "no_fringes" not in result.flags
            and _scale(last.info) != _scale(result.info)
        )
        if not last or last.shape != shape or (self.one_scale and rescaled):
            self.parts.append(_Part(shape, {name: self._temporary() for name in result}))
        part = self.parts[-1]
        for name, array in result.items():
            whole = array if array.shape == shape else np.full(shape, array.flat[0])
            part.files[name].write(np.ascontiguousarray(whole, "<f4").data)
        part.count += 1
        if "no_fringes" not in result.flags:
            part.info = result.info
        place = {"part": len(self.parts), **vars(result.stamp)}
        self.frames.append(place | {"flags": sorted(result.flags), "info": result.info})

    def _temporary(self) -> IO[bytes]:
        return self.open_files.enter_context(tempfile.TemporaryFile(dir=self.folder))

    def fill(self, results: Iterable[Result]) -> None:
        """A frame without fringes has no grid of its own, so it takes its neighbours'."""
        blank: list[tuple[Result, tuple[int, ...]]] = []
        for result in results:
            shape = next(iter(result.values())).shape
            if "no_fringes" in result.flags:
                if not self.parts:
                    result.arrays = {name: array[:1, :1].copy() for name, array in result.items()}
                    blank.append((result, shape))
                    continue
                shape = self.parts[-1].shape
            while blank:
                self.add(blank.pop(0)[0], shape)
            self.add(result, shape)
        for result, shape in blank:
            self.add(result, shape)


def _scale(info: dict[str, Any]) -> tuple[float, ...]:
    return tuple(info.get("pixel_um") or info.get("pitch_px", (1, 1)))


def _later_parts(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}.part{n}") for n in count(2))


def _written_parts(path: Path) -> list[Path]:
    tiff = path.suffix.lower() in (".tif", ".tiff")
    return list(takewhile(Path.exists, _later_parts(path))) if tiff else []


def check_output(path: Path, overwrite: bool, inputs: Iterable[str | Path]) -> None:
    target = path.resolve()
    for source in (Path(each).resolve() for each in inputs):
        part = source.parent == target.parent and source.name.startswith(f"{target.stem}.part")
        if source.is_relative_to(target) or target.parent == source or part:
            raise FringelineError(f"{path} would get mixed up with the input {source.name}.")
    if path.suffix.lower() not in (".npz", ".tif", ".tiff", ".zarr"):
        raise FringelineError(f"The output must be .npz, .tif or .zarr, not {path.name}.")
    for each in (path, *_written_parts(path)):
        check_writable(each, overwrite)
    if path.is_dir() and not (is_recording(path) and path.suffix.lower() == ".zarr"):
        raise FringelineError(f"{path} is a folder, and no recording, so it is not replaced.")


def write_results(
    path: Path, entries: Iterable[Entry], about: dict[str, Any], overwrite: bool
) -> None:
    """After a change of size, arrays end in _2, _3 and so on, and TIFF files in .part2.tif."""
    if path.suffix.lower() == ".zarr":
        return _write_recording(path, entries, about)
    with ExitStack() as open_files:
        spool = _Spool(path.parent, open_files, one_scale=path.suffix.lower() != ".npz")
        changes: dict[int, dict[str, Any]] = {}
        spool.fill(_noting_changes(entries, about, changes))
        for place, changed in changes.items():
            spool.frames[place]["from_here"] = changed
        if len(spool.parts) > 1:
            sizes = ", ".join("x".join(map(str, part.shape)) for part in spool.parts)
            log.warning(
                "The results differ in size or scale (%s), so they are in numbered parts.", sizes
            )
        metadata = json.dumps({"format": FORMAT, **about, "frames": spool.frames})
        if path.suffix.lower() == ".npz":
            with replacing(path) as partial:
                return _write_npz(partial, spool.parts, metadata)
        paths = [path, *islice(_later_parts(path), len(spool.parts) - 1)]
        for each in paths:
            check_writable(each, overwrite)
        for each, part in zip(paths, spool.parts, strict=True):
            with replacing(each) as partial:
                _write_tiff(partial, part, metadata)
        for stale in _written_parts(path)[len(paths) - 1 :] if overwrite else ():
            stale.unlink()  # it would pass for a part of this run


def _noting_changes(
    entries: Iterable[Entry], about: dict[str, Any], changes: dict[int, dict[str, Any]]
) -> Iterator[Result]:
    """The results. A recording brings its own settings, and may change them on its way."""
    for place, entry in enumerate(entries):
        if entry.snapshot and entry.snapshot.about != about:
            changes[place] = about = entry.snapshot.about
        yield entry.result


def _write_recording(path: Path, entries: Iterable[Entry], about: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory(".partial", f".{path.stem}.", path.parent) as scratch:
        writer = Writer(Path(scratch) / "new", about)
        try:
            for entry in entries:
                writer.write(entry)
        finally:
            writer.close()
        if path.exists():
            path.rename(Path(scratch) / "old")
        writer.folder.rename(path)


def _write_npz(path: Path, parts: list[_Part], metadata: str) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number, part in enumerate(parts, 1):
            header = {"descr": "<f4", "fortran_order": False, "shape": (part.count, *part.shape)}
            for name, file in part.files.items():
                with archive.open(
                    f"{array_name(name, number)}.npy", "w", force_zip64=True
                ) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    file.seek(0)
                    shutil.copyfileobj(file, member, 1 << 20)
                file.close()
        with archive.open("metadata.npy", "w") as member:
            np.save(member, np.array(metadata))


def _write_tiff(path: Path, part: _Part, metadata: str) -> None:
    """An ImageJ hyperstack, with a channel for each array."""
    size = 4 * part.shape[0] * part.shape[1]

    def planes() -> Iterator[np.ndarray]:
        for index in range(part.count):
            for file in part.files.values():
                file.seek(index * size)
                yield np.frombuffer(file.read(size), "<f4").reshape(part.shape)

    down, across = _scale(part.info)
    unit = "um" if "pixel_um" in part.info else "pixel"
    labels = list(part.files) * part.count
    with warnings.catch_warnings(action="ignore"):  # past 4 GB it has one header, as Fiji's own do
        tifffile.imwrite(
            path,
            planes(),
            shape=(part.count, len(part.files), *part.shape),
            dtype="<f4",
            imagej=True,
            resolution=(1 / across, 1 / down),
            metadata={
                "axes": "TCYX",
                "unit": unit,
                "mode": "grayscale",
                "Labels": labels,
                "Info": metadata,
            },
        )
