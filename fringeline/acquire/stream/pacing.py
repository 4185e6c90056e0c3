"""Send stored frames at a camera's steady rate."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from fringeline.acquire.stream.sender import Sender
from fringeline.common.messages import Frame

_Item = TypeVar("_Item")


def repeat(frames: Iterable[_Item] | Callable[[], Iterable[_Item]]) -> Iterator[_Item]:
    """Go through `frames` again and again, without keeping them as itertools.cycle would.

    A function is called for each round, to read them afresh.
    """
    while True:
        yield from frames() if callable(frames) else frames


def send_paced(
    sender: Sender,
    frames: Iterable[np.ndarray],
    fps: float,
    stop: Callable[[], bool] = lambda: False,
) -> None:
    """Send frames at `fps` until they end or `stop` returns True.

    The frames are not copied, so they must never change. An `fps` of 0 is no limit; lateness
    causes no burst.
    """
    due = time.perf_counter()
    for frame in frames:
        if stop():
            return
        time.sleep(max(due - time.perf_counter(), 0))
        sender.send(frame, copy=False)
        if fps:
            due = max(due + 1 / fps, time.perf_counter() + 0.5 / fps)


def stream_by_stream(sender: Sender, frames: Iterable[np.ndarray | Frame]) -> Iterator[np.ndarray]:
    """Yield each frame's pixels, and restart the sender where a recording changes stream."""
    stream = None
    for frame in frames:
        if isinstance(frame, Frame):
            if stream not in (None, frame.stamp.stream):
                sender.restart()
            stream = frame.stamp.stream
        yield np.asarray(frame)


def thinned(
    sender: Sender, camera: Iterable[tuple[np.ndarray, int]], fps: float
) -> Iterator[np.ndarray]:
    """Yield a camera's frames at up to `fps`, and tell the sender of those that it lost.

    A camera sets its own pace; an `fps` under it leaves frames out, which counts as no loss.
    """
    due = 0.0
    for frame, lost in camera:
        sender.skip(lost)
        if (now := time.perf_counter()) >= due:
            due = max(due + 1 / fps, now + 0.5 / fps) if fps else 0
            yield frame
