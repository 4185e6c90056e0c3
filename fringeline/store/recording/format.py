"""The parts of a recording that its writer and its reader must agree on."""

import hashlib
import re
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from fringeline.common.messages import Frame, Result

FORMAT = 1
LOG = "frames.jsonl"
EXTRAS = "replay"  # the folder of snapshots, and of the files that settings name
RAW = "raw"
PHASES = "wrapped", "denoised", "unwrapped"  # NaN where there are no fringes; the rest is 0
RESULTS = "amplitude", "wrapped", "bscan", "cleaned", "denoised", "unwrapped", "confidence"
SUFFIXES = {"background": ".npy", "calibration": ".json", "denoise": ".onnx"}  # of the copies
DAMAGE_LOGGER = "fringeline.store.damage"  # gets a warning for each loss that a reader finds
_PHASE, _SCAN = (*PHASES, "confidence"), ("bscan", "cleaned", "denoised")
# The arrays that every result of a mode has.
RESULTS_OF = {"holo": ("amplitude", *_PHASE), "phase": _PHASE, "oct": _SCAN, "spectra": _SCAN}
_CHECKED_LINE = re.compile(rb'(.*),"check":(\d{1,10})}\s*')


@dataclass(frozen=True)
class Snapshot:
    """A pipeline just before a frame: its description, and its stream's state as an .npz file."""

    about: dict[str, Any]
    state: bytes
    files: dict[str, bytes]  # by setting: the background, calibration or model that it names
    whole: bool = True  # False if it was read with parts lost; a lost state is empty


@dataclass(frozen=True)
class Entry:
    frame: Frame
    result: Result
    snapshot: Snapshot | None = None  # wherever the frames before do not lead to this one's state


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
    blank: tuple[PositiveInt, PositiveInt] | None = None  # the shape of results that are not stored
    crc32: dict[str, int] = {}  # of each stored array; older recordings have none
    lost: bool = Field(default=False, exclude=True)  # the reader made it up for a lost line

    def encode(self) -> bytes:
        """Return the line as JSON, with a last key that is the CRC-32 of the text before it."""
        text = self.model_dump_json().encode().removesuffix(b"}")
        return b'%s,"check":%d}\n' % (text, zlib.crc32(text))

    @classmethod
    def decode(cls, text: bytes) -> Self:
        """Parse a line, and raise ValueError if it is garbled."""
        if (match := _CHECKED_LINE.fullmatch(text)) and zlib.crc32(match[1]) != int(match[2]):
            raise ValueError("The line's checksum is wrong.")
        return cls.model_validate_json(text)

    def arrays(self, mode: str | None) -> tuple[str, ...]:
        """Return the names of the arrays that are known to have been stored for this frame."""
        if self.crc32:
            return tuple(name for name in (RAW, *RESULTS) if name in self.crc32)
        return (RAW,) if self.blank or self.lost else (RAW, *RESULTS_OF.get(mode or "", ()))


def checksum(image: np.ndarray) -> int:
    """Return the CRC-32 of an image's layout and of its pixels as they are stored."""
    stored = np.ascontiguousarray(image, image.dtype.newbyteorder("<"))
    return zlib.crc32(stored.data, zlib.crc32(f"{stored.shape} {stored.dtype.str}".encode()))


def fill_value(name: str) -> float:
    """Return an array's value in a frame that has no result."""
    return np.nan if name in PHASES else 0


def copy_name(setting: str, content: bytes) -> str:
    """Return the name of a recording's copy of the file that a setting names."""
    return hashlib.sha256(content).hexdigest()[:16] + SUFFIXES[setting]


def array_name(name: str, part: int) -> str:
    """A change of size starts a new part, whose arrays end in _2, _3 and so on."""
    return name if part == 1 else f"{name}_{part}"
