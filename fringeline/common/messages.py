"""What flows through the product: frames in, results out."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fringeline.common.errors import FrameError
from fringeline.common.layout import Layout

MAX_SIDE = 8192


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


def check_array(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse what cannot be one of a result's arrays."""
    if dtype.kind not in "buifc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise FrameError(f"An array holds numbers of up to 64 bits or booleans, not {dtype}.")
    if len(shape) not in (1, 2) or max(math.prod(shape), *shape) > MAX_SIDE**2:
        raise FrameError(
            f"An array is 1-D or 2-D, with up to {MAX_SIDE}x{MAX_SIDE} values, not {shape}."
        )


def json_numbers(numbers: Mapping[str, float]) -> dict[str, Any]:
    """Return numbers as strict JSON has them, in which "nan" and "inf" are texts."""
    plain = {name: np.asarray(value).item() for name, value in numbers.items()}
    return {name: value if math.isfinite(value) else str(value) for name, value in plain.items()}


@dataclass(frozen=True)
class Stamp:
    """Which frame of which stream, and when it was sent.

    Parameters
    ----------
    stream
        Names one run of a source. A pipeline keeps a state for each stream.
    sequence
        Counts the stream's frames from 0, including any that were lost.
    time_ns
        Unix time in nanoseconds, by the sender's clock; 0 if it is unknown.
    """

    stream: str = ""
    sequence: int = 0
    time_ns: int = 0


@dataclass(frozen=True)
class Sets:
    """How a stream's frames fall into sets, of which one begins at the number `start`."""

    size: int = 1
    start: int = 0

    def place(self, sequence: int) -> tuple[int, int]:
        """Return a frame's set, and its place in that."""
        return divmod(int(sequence) - self.start, self.size)


@dataclass(frozen=True, eq=False)
class Frame:
    """One image from a camera or a file. It can stand wherever an array can.

    Parameters
    ----------
    pixels : (rows, columns) array of numbers
    stamp
        Its place in its stream.

    Examples
    --------
    >>> Frame(np.zeros((4, 4)), Stamp("left camera", 7)).stamp.sequence
    7
    """

    pixels: np.ndarray
    stamp: Stamp = Stamp()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype, copy=copy)


@dataclass(eq=False)
class Result(Mapping[str, np.ndarray]):
    """The arrays of one processed frame, by name. They belong to the caller.

    Attributes
    ----------
    flags
        What is unusual about it, such as "saturated".
    info
        What the stages found and used, such as the carrier and the pixel size.
    timings_ms
        How long each stage took.
    stamp
        Its frame's stamp.
    numbers
        Single values by name, such as those that your own stages return.
    layout
        The units of the arrays, and the meanings of the flags.
    """

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    info: dict[str, Any] = field(default_factory=dict)
    timings_ms: dict[str, float] = field(default_factory=dict)
    stamp: Stamp = field(default_factory=Stamp)
    numbers: dict[str, float] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout, repr=False)

    @property
    def blank(self) -> bool:
        """Whether the frame held nothing to measure, so that its outputs are only fill values."""
        return any(flag.blank and flag.name in self.flags for flag in self.layout.flags)

    @property
    def measured(self) -> str | None:
        """The name of the array that is its measurement."""
        return next((name for name in (*self.layout.measured, *self) if name in self), None)

    @property
    def grid(self) -> tuple[int, ...] | None:
        """The shape of the arrays that `info["pixel_um"]` is the scale of."""
        return self[name].shape if (name := self.measured) else None

    def is_filler(self, name: str) -> bool:
        """Return whether an array says nothing: it is empty, or a blank result's fill value."""
        if not (self.blank and self[name].size):
            return not self[name].size
        filled = self.layout.output(name).filled(self[name].shape, self[name].dtype)
        return np.array_equal(self[name], filled, equal_nan=True)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)
