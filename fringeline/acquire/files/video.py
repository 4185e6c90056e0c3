"""AVI, MP4, QuickTime and Matroska video."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.acquire.files.layout import Images
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import check_layout

log = logging.getLogger(__name__)
# FFmpeg goes by a file's content, and a playlist would send it to other files or to the network.
_THIS_FILE_ONLY = {"format_whitelist": "avi,mov,matroska", "protocol_whitelist": "none"}
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_BLACK, _WHITE = 16, 235  # 8-bit luma in video's usual, limited range
_GREY_CHROMA = 2  # 8-bit counts: how far lossy coding moves grey's chroma from neutral


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    with path.open("rb") as file:
        try:
            container = av.open(file, "r", container_options=dict(_THIS_FILE_ONLY))
        except (av.FFmpegError, OSError) as error:
            raise FringelineError(
                "It is no AVI, MP4, MOV or MKV video, or its recording was not finished."
            ) from error
        with container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise FringelineError("It holds no video in a known codec.")
            stream = container.streams.video[0]
            check_layout(
                (stream.codec_context.height, stream.codec_context.width), np.dtype(np.uint8)
            )
            yield container, stream


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    return (packet for packet in container.demux(stream) if packet.size and not packet.is_corrupt)


def _decoded(path: Path) -> Iterator[Any]:
    with _opened(path) as (container, stream):
        for packet in _packets(container, stream):
            yield from stream.decode(packet)
        yield from stream.decode(None)


def video(path: Path, options: ReadOptions) -> Images:
    """Count a video's frames. The count in its header may be stale or missing."""
    with _opened(path) as (container, stream):
        packets = [(p.is_keyframe, p.pts, p.is_discard) for p in _packets(container, stream)]
        stated, codec = stream.frames, stream.codec_context.name
        timed = container.format.name != "avi" and all(pts is not None for _, pts, _ in packets)
    # A packet gives no frame if it is predicted from one that was cut off. That is ruled out
    # where the first frame shown is a key frame; otherwise only decoding tells.
    whole = timed and packets and packets[0][0] and packets[0][1] == min(p[1] for p in packets)
    if whole or codec == "ffv1" or all(key for key, _, _ in packets):
        count = sum(not discarded for _, _, discarded in packets)
    else:
        count = sum(1 for _ in _decoded(path))
    if len(packets) < stated:
        log.warning("%s holds %d of the %d frames that its header states.", path, count, stated)

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        # Video frames have no places, so all of them are read, in order.
        frames = _decoded(path)
        for index in indexes:
            if (frame := next(frames, None)) is None:
                raise FringelineError(f"It is damaged: frame {index} cannot be decoded.")
            yield _pixels(frame, options.channel is not None)

    return Images(count, read)


def _pixels(frame: Any, in_colour: bool) -> np.ndarray:
    """Return grey as it is stored, and anything else as RGB."""
    check_layout((frame.height, frame.width), np.dtype(np.uint8))
    name, bits = frame.format.name, frame.format.components[0].bits
    top_down = frame.planes[0].line_size > 0
    if name.startswith("gray"):
        return np.array(_plane(frame, 0) if top_down else frame.to_ndarray(), order="C")
    planar = name.startswith("yuv") and frame.format.is_planar and top_down
    if planar and not in_colour and _is_grey(frame):
        luma = _plane(frame, 0)
        full = name.startswith("yuvj") or frame.color_range == _FULL_RANGE
        return np.array(luma, order="C") if full else _full_range(bits).take(luma, mode="clip")
    return frame.to_ndarray(format="rgb48le" if bits > 8 else "rgb24")


def _plane(frame: Any, number: int) -> np.ndarray:
    plane, bits = frame.planes[number], frame.format.components[number].bits
    kind = "f4" if frame.format.name.startswith("grayf32") else f"u{(bits + 7) // 8}"
    dtype = np.dtype((">" if frame.format.is_big_endian else "<") + kind)
    return np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]


def _is_grey(frame: Any) -> bool:
    count = 1 << (frame.format.components[0].bits - 8)
    low, high = (128 - _GREY_CHROMA) * count, (128 + _GREY_CHROMA) * count
    return all(low <= c.min() and c.max() <= high for c in (_plane(frame, 1), _plane(frame, 2)))


@cache
def _full_range(bits: int) -> np.ndarray:
    """Return the table from limited-range luma back to the grey values that were encoded."""
    share = (np.arange(1 << bits) / (1 << (bits - 8)) - _BLACK) / (_WHITE - _BLACK)
    return np.rint(share.clip(0, 1) * ((1 << bits) - 1)).astype("u1" if bits == 8 else "u2")
