"""The parts of a recording that its writer and its reader must agree on."""

import hashlib
import re
import zlib
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, StrictInt

from fringeline.common.messages import Frame, Result

FORMAT = 2
LOG = "frames.jsonl"
EXTRAS = "replay"  # the folder of snapshots, and of the files that settings name
ABOUT = "about.json"  # a copy of what must outlast a zarr.json, which is rewritten all the time
RAW = "raw"
VOLUMES = "volumes"  # the group of arrays with the axes t, z, y and x
COORDINATES = "t", "time", "sequence", "y", "x", "y_raw", "x_raw"
Compression = Literal["none", "lz4", "zstd"]
SUFFIXES = {"background": ".npy", "calibration": ".json", "denoise": ".onnx"}  # of the copies
DAMAGE_LOGGER = "fringeline.store.damage"  # gets a warning for each loss that a reader finds
# Format 1 does not say which arrays it has. These are all that it can, and those of each mode.
_PHASE, _SCAN = ("wrapped", "denoised", "unwrapped", "confidence"), ("bscan", "cleaned", "denoised")
FORMAT_1_ARRAYS = "amplitude", "wrapped", "bscan", "cleaned", "denoised", "unwrapped", "confidence"
_FORMAT_1_MODES = {"holo": ("amplitude", *_PHASE), "phase": _PHASE, "oct": _SCAN, "spectra": _SCAN}
_FORMAT_1_BLANK = dict.fromkeys(_FORMAT_1_MODES["holo"]) | {"amplitude": 0, "confidence": 0}
_ArrayName = Annotated[str, Field(pattern=r"^\w[\w. -]*$")]  # of a folder in the recording
_ENTRY_BYTES = 8192  # roughly, what an entry takes besides its arrays
_CHECKED_LINE = re.compile(rb'(.*),"check":(\d{1,10})}\s*')


class Choices(BaseModel, frozen=True):
    """What a recording keeps: the settings that begin with `record_`."""

    arrays: tuple[str, ...] | None = None
    every: PositiveInt = 1
    compression: Compression = "none"
    around_alarm_s: float | None = None

    @classmethod
    def of(cls, about: dict[str, Any]) -> Self:
        """Return the choices in a pipeline's description."""
        return cls.model_validate(about.get("record", {}))

    def keeps(self, array: str) -> bool:
        return self.arrays is None or array in self.arrays


@dataclass(frozen=True)
class Snapshot:
    """A pipeline just before a frame: its description, and its stream's state as an .npz file."""

    about: dict[str, Any]
    state: bytes
    files: dict[str, bytes]  # by setting: the background, calibration or model that it names
    whole: bool = True  # False if it is an earlier frame's, or parts are lost; a lost state is b""


@dataclass(frozen=True)
class Entry:
    frame: Frame
    result: Result  # without arrays, for a frame of a set that gives none
    snapshot: Snapshot | None = None  # wherever the frames before do not lead to this one's state
    skipped: int = 0  # frames just before it that were processed, and are not recorded
    withheld: bool = False  # it gave no result, as opposed to one whose arrays are not kept

    @property
    def nbytes(self) -> int:
        arrays = self.frame.pixels, *self.result.values()
        files = [self.snapshot.state, *self.snapshot.files.values()] if self.snapshot else []
        return _ENTRY_BYTES + sum(array.nbytes for array in arrays) + sum(map(len, files))


class Filler(BaseModel):
    """An array that is empty, or all one value since its frame held nothing to measure."""

    shape: tuple[NonNegativeInt, ...]
    value: float | None  # as `Output.fill`
    dtype: Annotated[
        str, Field(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128))$")
    ] = "float32"


class Line(BaseModel):
    """One frame in the log."""

    part: PositiveInt
    index: NonNegativeInt  # in the arrays of that part
    stream: str
    sequence: int
    time_ns: int
    flags: list[str]
    info: dict[str, Any]
    timings_ms: dict[str, float]
    snapshot: NonNegativeInt | None = None
    skipped: NonNegativeInt = 0  # these two as in `Entry`
    withheld: bool = False
    numbers: dict[str, StrictInt | float | Literal["nan", "inf", "-inf"]] = {}
    crc32: dict[_ArrayName, int] | None = None  # of each stored array; format 1 has none
    flat: list[str] = []  # arrays that are 1-D, and stored as one row
    fillers: dict[str, Filler] = {}  # arrays that are not stored
    blank: tuple[PositiveInt, PositiveInt] | None = None  # format 1's fillers all have this shape
    lost: bool = Field(default=False, exclude=True)  # the reader made it up for a lost line

    def encode(self) -> bytes:
        """Return the line as JSON, with a last key that is the CRC-32 of the text before it."""
        text = self.model_dump_json(exclude_defaults=True).encode().removesuffix(b"}")
        return b'%s,"check":%d}\n' % (text, zlib.crc32(text))

    @classmethod
    def decode(cls, text: bytes) -> Self:
        """Parse a line, and raise ValueError if it is garbled."""
        if (match := _CHECKED_LINE.fullmatch(text)) and zlib.crc32(match[1]) != int(match[2]):
            raise ValueError("The line's checksum is wrong.")
        return cls.model_validate_json(text)

    def arrays(self, mode: str | None) -> tuple[str, ...]:
        """Return the names of the arrays that are known to have been stored for this frame."""
        if self.crc32 is not None:
            return tuple(self.crc32)
        return (RAW,) if self.blank or self.lost else (RAW, *_FORMAT_1_MODES.get(mode or "", ()))

    def unstored(self) -> dict[str, Filler]:
        if self.blank:
            return {n: Filler(shape=self.blank, value=fill) for n, fill in _FORMAT_1_BLANK.items()}
        return self.fillers


def checksum(image: np.ndarray) -> int:
    """Return the CRC-32 of an image's layout and of its pixels as they are stored."""
    stored = np.ascontiguousarray(image, image.dtype.newbyteorder("<"))
    return zlib.crc32(stored.data, zlib.crc32(f"{stored.shape} {stored.dtype.str}".encode()))


def copy_name(setting: str, content: bytes) -> str:
    """Return the name of a recording's copy of the file that a setting names."""
    return hashlib.sha256(content).hexdigest()[:16] + SUFFIXES.get(setting, ".bin")


def array_name(name: str, part: int) -> str:
    """A change of size starts a new part, whose arrays end in _2, _3 and so on."""
    return name if part == 1 else f"{name}_{part}"


def folder_name(name: str, part: int) -> str:
    """Return where a result's values are. They give way to a coordinate, and to the volumes."""
    taken = re.sub(r"_\d+$", "", name).casefold() in (*COORDINATES, VOLUMES)
    return "_" * taken + array_name(name, part)
