"""Read a recording, finished or not."""

import json
import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.errors import FringelineError
from fringeline.messages import Frame, Result, Stamp, check_layout
from fringeline.recording.format import EXTRAS, FORMAT, LOG, PHASES, RAW, Line, Snapshot, array_name
from fringeline.recording.shards import read_frame

_ARRAYS = "amplitude", "wrapped", "bscan", "cleaned", "denoised", "unwrapped", "confidence"


def is_recording(path: Path) -> bool:
    return (path / "zarr.json").is_file() and (path / LOG).is_file()


class Recording:
    """Frames and results by their place in the recording, from 0 to len() - 1."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not is_recording(self.folder):
            raise FringelineError(f"{folder} is not a Fringeline recording.")
        with self._explaining():
            root = json.loads((self.folder / "zarr.json").read_bytes())
            self.about: dict[str, Any] = root["attributes"]["fringeline"]
            if self.about["format"] > FORMAT:
                raise FringelineError(
                    f"{folder} has format {self.about['format']}; upgrade Fringeline."
                )
            self._starts = array("Q", [0])
            with (self.folder / LOG).open("rb") as log:
                for line in log:
                    if line.endswith(b"\n"):  # a kill may have cut the last one short
                        self._starts.append(self._starts[-1] + len(line))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except FringelineError:
            raise
        except (ValueError, KeyError, TypeError, OSError, struct.error) as error:
            raise FringelineError(
                f"{self.folder} is damaged: {str(error).splitlines()[0]}"
            ) from error

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __iter__(self) -> Iterator[Frame]:
        return map(self.frame, range(len(self)))

    def line(self, place: int) -> Line:
        with self._explaining(), (self.folder / LOG).open("rb") as log:
            log.seek(self._starts[range(len(self))[place]])
            return Line.model_validate_json(log.readline())

    def _array(self, name: str, line: Line) -> np.ndarray:
        with self._explaining():
            return read_frame(self.folder / array_name(name, line.part) / "0", line.index)

    def frame(self, place: int) -> Frame:
        line = self.line(place)
        return Frame(self._array(RAW, line), Stamp(line.stream, line.sequence, line.time_ns))

    def result(self, place: int) -> Result:
        line = self.line(place)
        if line.blank:
            check_layout(line.blank, np.dtype(np.float32))
            fills = {
                name: np.nan if name in PHASES else 0
                for name in ("amplitude", *PHASES, "confidence")
            }
            arrays = {name: np.full(line.blank, fill, np.float32) for name, fill in fills.items()}
        else:
            stored = (n for n in _ARRAYS if (self.folder / array_name(n, line.part)).is_dir())
            arrays = {name: self._array(name, line) for name in stored}
        stamp = Stamp(line.stream, line.sequence, line.time_ns)
        return Result(arrays, set(line.flags), line.info, line.timings_ms, stamp)

    def snapshot(self, number: int) -> tuple[Snapshot, dict[str, Path]]:
        """Also, for each setting that named a file, the recording's own copy of it."""
        extras = self.folder / EXTRAS
        with self._explaining():
            about = json.loads((extras / f"{number}.json").read_bytes())
            files = {
                setting: extras / Path(name).name for setting, name in about.pop("files").items()
            }
            return Snapshot(about, (extras / f"{number}.npz").read_bytes(), {}), files


def open_recording(folder: str | Path) -> Recording:
    """One that has frames to give."""
    if not len(recording := Recording(folder)):
        raise FringelineError(f"{folder} holds no frames.")
    return recording
