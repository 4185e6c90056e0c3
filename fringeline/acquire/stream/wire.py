"""Frames and results as ZeroMQ messages: a JSON header, then one part for each array."""

import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, StrictInt, ValidationError

from fringeline.acquire.colour import to_grey
from fringeline.common.clock import now_ns
from fringeline.common.errors import FrameError
from fringeline.common.layout import Layout
from fringeline.common.messages import Frame, Result, Stamp, check_array, check_layout, json_numbers

VERSION = 1
BEAT = b"\0fringeline beat"  # the first part of a beat; no header begins like this
MAX_PART_BYTES = 512 << 20
MAX_MESSAGE_BYTES = 2 << 30
_MAX_HEADER_BYTES = 1 << 18
_Count = Annotated[StrictInt, Field(ge=0, lt=2**63)]


class _Array(BaseModel):
    dtype: Annotated[
        str, Field(pattern=r"^([<>=|]?[uifc]\d\d?|(u?int|float|complex)\d{1,3}|bool)$")
    ]
    shape: Annotated[list[_Count], Field(max_length=4)]


class _NamedArray(_Array):
    name: str


class _Stamped(BaseModel):
    """A header's stamp. Its keys are optional, so that a plain imagezmq header is valid."""

    fringeline: StrictInt = VERSION
    stream: str = ""
    sequence: _Count | None = None
    time_ns: _Count | None = None


class _ResultHeader(BaseModel):
    arrays: list[_NamedArray]
    flags: set[str]
    info: dict[str, Any]
    timings_ms: dict[str, float]
    numbers: dict[str, StrictInt | float] = {}
    layout: Layout = Layout()


class _AreaDetector(BaseModel):
    """ADZMQ's header. Its time stamp has the detector's own epoch, so it is not used."""

    htype: Literal["array-1.0"]
    frame: _Count | None = None


@dataclass(frozen=True)
class End:
    """The message that closes a lossless stream."""

    stamp: Stamp
    failed: bool = False


BeatState = Literal["open", "closed", "taken", "released"]


class _BeatHeader(BaseModel):
    stream: str
    sequence: _Count
    state: BeatState


@dataclass(frozen=True)
class Beat:
    """A sender's sign of life, with the place of its next message.

    It is "closed" when no more will follow, "taken" when it serves another receiver, and
    "released" when it has the last report of a receiver that is leaving.
    """

    stamp: Stamp
    state: BeatState = "open"


class Malformed(FrameError):
    """A message could not be decoded. `stamp` is its place, if the header got that far."""

    stamp: Stamp | None = None


Message = Frame | Result | End | Beat | Malformed
# Completes a stamp, given the sender's `msg` and whether the sequence number is the sender's own.
Stamper = Callable[[str, Stamp, bool], Stamp]


def _stamp_keys(stamp: Stamp) -> dict[str, Any]:
    return {"fringeline": VERSION, **vars(stamp)}


def _layout(array: np.ndarray) -> dict[str, Any]:
    return {"dtype": str(array.dtype), "shape": array.shape}


def encode_frame(frame: Frame, name: str) -> list[Any]:
    header = {"msg": name, **_layout(frame.pixels), **_stamp_keys(frame.stamp)}
    return [json.dumps(header).encode(), np.ascontiguousarray(frame.pixels)]


def encode_end(stamp: Stamp, failed: bool) -> list[Any]:
    return [json.dumps({"end": True, "failed": failed, **_stamp_keys(stamp)}).encode()]


def encode_beat(following: Stamp, state: BeatState = "open") -> list[Any]:
    return [BEAT, json.dumps({"state": state, **_stamp_keys(following)}).encode()]


def encode_result(result: Result) -> list[Any]:
    header = _stamp_keys(result.stamp) | {
        "arrays": [{"name": name, **_layout(array)} for name, array in result.items()],
        "flags": sorted(result.flags),
        "info": result.info,
        "timings_ms": result.timings_ms,
        "numbers": json_numbers(result.numbers),
        "layout": result.layout.as_json,
    }
    return [json.dumps(header).encode(), *map(np.ascontiguousarray, result.values())]


def decode(
    parts: Sequence[memoryview],
    channel: int | None = None,
    stamper: Stamper = lambda name, stamp, numbered: stamp,
) -> Frame | Result | End | Beat:
    """Return the message, whose arrays share the parts' memory, or raise `Malformed`."""
    stamp = None
    try:
        if len(parts) == 2 and parts[0] == BEAT:
            beat = _BeatHeader.model_validate_json(bytes(parts[1]))
            return Beat(Stamp(beat.stream, beat.sequence), beat.state)
        if parts[0].nbytes > _MAX_HEADER_BYTES:
            raise FrameError(f"its header is over {_MAX_HEADER_BYTES} bytes")
        header = json.loads(bytes(parts[0]))
        keys = _Stamped.model_validate(header)
        if "htype" in header:
            keys.sequence = _AreaDetector.model_validate(header).frame
            header["dtype"] = header.get("type")
        given = Stamp(keys.stream, keys.sequence or 0, keys.time_ns or now_ns())
        stamp = stamper(str(header.get("msg", "")), given, keys.sequence is not None)
        if keys.fringeline > VERSION:
            raise FrameError(f"it has format {keys.fringeline}; upgrade Fringeline")
        if sum(part.nbytes for part in parts) > MAX_MESSAGE_BYTES:
            raise FrameError(f"it is over {MAX_MESSAGE_BYTES >> 20} MiB")
        if header.get("encoding") not in (None, "", "none"):
            raise FrameError("it is compressed; turn the detector's codec off")
        if header.get("end") is True:
            return End(stamp, header.get("failed") is True)
        if header.keys() == {"msg"} and len(parts) == 2:
            return Frame(to_grey(_from_jpeg(parts[1]), channel), stamp)
        if "arrays" not in header:
            pixels = _arrays([_Array.model_validate(header)], parts, _check_frame)[0]
            return Frame(to_grey(pixels, channel), stamp)
        body = _ResultHeader.model_validate(header)
        arrays = zip(
            (a.name for a in body.arrays), _arrays(body.arrays, parts, check_array), strict=True
        )
        info, numbers = _tuples(body.info), dict[str, float](body.numbers)
        return Result(dict(arrays), body.flags, info, body.timings_ms, stamp, numbers, body.layout)
    except (ValueError, TypeError, RecursionError) as error:
        malformed = Malformed(f"Malformed message: {_reason(error).rstrip('.')}.")
        malformed.stamp = stamp
        raise malformed from error


def _from_jpeg(data: memoryview) -> np.ndarray:
    from PIL import Image, JpegImagePlugin

    try:
        # The plain class, since Image.open has a size check of its own that only warns.
        with JpegImagePlugin.JpegImageFile(io.BytesIO(data)) as image:
            check_layout((image.height, image.width), np.dtype(np.uint8))
            return np.array(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise FrameError(f"it is no readable JPEG ({error})") from error


def _tuples(info: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in info.items()}


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'])) or 'header'}: {first['msg']}"
    return str(error) if isinstance(error, FrameError) else f"unreadable header ({error})"


def _check_frame(shape: tuple[int, ...], dtype: np.dtype) -> None:
    check_layout(shape[:2] if shape[2:] in ((1,), (3,), (4,)) else shape, dtype)


def _arrays(
    layouts: Sequence[_Array],
    parts: Sequence[memoryview],
    check: Callable[[tuple[int, ...], np.dtype], None],
) -> list[np.ndarray]:
    if len(parts) != len(layouts) + 1:
        raise FrameError(f"it has {len(parts)} parts, not {len(layouts) + 1}")
    arrays = []
    for layout, part in zip(layouts, parts[1:], strict=True):
        dtype, shape = np.dtype(layout.dtype), tuple(layout.shape)
        check(shape, dtype)
        if part.nbytes != math.prod(shape) * dtype.itemsize:
            raise FrameError(f"{part.nbytes} bytes are not {shape} of {dtype}")
        arrays.append(np.frombuffer(part, dtype).reshape(shape))
    return arrays
