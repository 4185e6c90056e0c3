"""Write results to a file without holding them in memory."""

import json
import logging
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from fringeline.atomic import replacing
from fringeline.messages import Result

log = logging.getLogger(__name__)
FORMAT = 1


@dataclass
class _Part:
    """Consecutive frames of one size, spooled to a temporary file for each array."""

    shape: tuple[int, ...]
    files: dict[str, IO[bytes]]
    count: int = 0


@dataclass
class _Spool:
    folder: Path
    open_files: ExitStack
    parts: list[_Part] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)

    def add(self, result: Result, shape: tuple[int, ...]) -> None:
        if not self.parts or self.parts[-1].shape != shape:
            files = {name: self._temporary() for name in result}
            self.parts.append(_Part(shape, files))
        part = self.parts[-1]
        for name, array in result.items():
            whole = array if array.shape == shape else np.full(shape, array.flat[0])
            part.files[name].write(np.ascontiguousarray(whole, "<f4").data)
        part.count += 1
        self.frames.append(
            {
                "source": result.stamp.stream,
                "index": result.stamp.sequence,
                "part": len(self.parts),
                "flags": sorted(result.flags),
                "info": result.info,
            }
        )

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


def write_results(path: Path, results: Iterable[Result], about: dict[str, Any]) -> None:
    """Each array as (frames, rows, columns). After a change of size, names end in _2, _3, ..."""
    with ExitStack() as open_files:
        spool = _Spool(path.parent, open_files)
        spool.fill(results)
        if len(spool.parts) > 1:
            sizes = ", ".join("x".join(map(str, part.shape)) for part in spool.parts)
            log.warning("The results differ in size (%s); later sizes end in _2, _3, ...", sizes)
        metadata = json.dumps({"format": FORMAT, **about, "frames": spool.frames})
        with replacing(path) as partial:
            _write_npz(partial, spool.parts, metadata)


def _write_npz(path: Path, parts: list[_Part], metadata: str) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number, part in enumerate(parts, 1):
            header = {"descr": "<f4", "fortran_order": False, "shape": (part.count, *part.shape)}
            for name, file in part.files.items():
                key = name if number == 1 else f"{name}_{number}"
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    file.seek(0)
                    shutil.copyfileobj(file, member, 1 << 20)
                file.close()
        with archive.open("metadata.npy", "w") as member:
            np.save(member, np.array(metadata))
