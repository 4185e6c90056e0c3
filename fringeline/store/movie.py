"""Encode pictures as an MP4 movie."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

DEFAULT_RATE = 25  # frames/s
_RATES = 1, 120  # frames/s; slower is a slide show, and faster is more than players can show
_PAUSE = 10  # usual intervals; a longer one is a break in the stream, and no part of its rate
_QUALITY = {"crf": "18", "preset": "veryfast"}  # the losses of crf 18 are hard to see
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M, which it converts to; players would guess by size


def frame_rate(times_ns: Sequence[int]) -> Fraction:
    """Return the frames' own rate, or `DEFAULT_RATE` if that is unknown or unfit to watch."""
    intervals = np.diff(np.array([time for time in times_ns if time], float)) / 1e9
    if len(intervals := intervals[intervals > 0]):
        rate = round(1 / intervals[intervals <= _PAUSE * np.median(intervals)].mean(), 2)
        if _RATES[0] <= rate <= _RATES[1]:
            return Fraction(rate).limit_denominator(100)
    return Fraction(DEFAULT_RATE)


def write_movie(
    path: Path, pictures: Iterable[Image.Image], size: tuple[int, int], rate: Fraction
) -> None:
    """Write RGB pictures of one even size as H.264, in the form that every player takes."""
    # FFmpeg would take the start of a relative name such as "12:30/a.mp4" for a protocol.
    with av.open(str(path.absolute()), "w", "mp4", options={"movflags": "faststart"}) as movie:
        stream = movie.add_stream("h264", rate, _QUALITY)
        codec = stream.codec_context
        (codec.width, codec.height), codec.pix_fmt, codec.colorspace = size, "yuv420p", _BT601
        for picture in pictures:
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        movie.mux(stream.encode(None))
