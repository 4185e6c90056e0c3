"""The parts of a recording that its writer and its reader must agree on."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from fringeline.messages import Frame, Result

FORMAT = 1
LOG = "frames.jsonl"
EXTRAS = "replay"  # the folder of snapshots, and of the files that settings name
RAW = "raw"
PHASES = "wrapped", "denoised", "unwrapped"  # NaN where there are no fringes; the rest is 0


@dataclass(frozen=True)
class Snapshot:
    """A pipeline just before a frame: its description, and its stream's state as an .npz file."""

    about: dict[str, Any]
    state: bytes
    files: dict[str, bytes]  # by setting: the background, calibration or model that it names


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


def array_name(name: str, part: int) -> str:
    """A change of size starts a new part, whose arrays end in _2, _3 and so on."""
    return name if part == 1 else f"{name}_{part}"
