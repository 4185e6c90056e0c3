"""What flows through the product: frames in, results out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fringeline.common.errors import FrameError

MAX_SIDE = 8192
FLAGS = {
    "no_fringes": "No fringes: a beam may be blocked",
    "saturated": "Saturated: lower the exposure",
    "carrier_moved": "The carrier moved and was found again",
    "band_widened": "A steeper sample came into view; the band was widened",
    "reference_taken": "This frame is now the reference",
    "background_mismatch": "The background has another carrier and is not subtracted",
    "size_changed": "The frame size changed; the stream starts afresh",
    "stream_restarted": "The sender restarted; the stream starts afresh",
    "unexplained": "Pix2Pix's result does not explain the frame",
    "non_finite": "The network's output was not finite and is withheld",
    "recording_gap": "The disk is too slow: frames are not being recorded",
    "recording_failed": "The recording has failed: frames are not being recorded",
}


def pixels_of(frame: Any) -> np.ndarray:
    """Any array-like as an array, with NaN where it is masked."""
    pixels = np.asarray(frame)
    if np.ma.is_masked(frame):
        return np.where(np.ma.getmask(frame), np.float32(np.nan), pixels)
    return pixels


def check_layout(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse what cannot be a frame, before any memory is spent on it."""
    if dtype.kind not in "uifc":
        raise FrameError(f"A frame holds numbers, not {dtype}.")
    if len(shape) != 2 or min(shape) < 1:
        raise FrameError(f"A frame is one 2-D grey image, not an array of shape {shape}.")
    if max(shape) > MAX_SIDE:
        raise FrameError(
            f"Frame is {shape[0]}x{shape[1]}; the limit is {MAX_SIDE} a side."
            " Crop it at the camera."
        )


@dataclass(frozen=True)
class Stamp:
    """Which frame of which stream, and when it was sent (Unix time, by the sender's clock)."""

    stream: str = ""
    sequence: int = 0
    time_ns: int = 0


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: np.ndarray
    stamp: Stamp = Stamp()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype, copy=copy)


@dataclass(eq=False)
class Result(Mapping[str, np.ndarray]):
    """The arrays of one processed frame, by name. They belong to the caller."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    info: dict[str, Any] = field(default_factory=dict)
    timings_ms: dict[str, float] = field(default_factory=dict)
    stamp: Stamp = field(default_factory=Stamp)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)
