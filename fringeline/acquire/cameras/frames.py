"""Wait for a camera's frames, and count those that it loses."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fringeline.acquire.colour import to_grey
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)

# Each frame comes with the number that the camera lost just before it.
Frames = Iterator[tuple[np.ndarray, int]]
POLL_S = 0.1  # the longest wait inside a library, where Ctrl-C is not seen
PATIENCE_S = 10.0  # how late a frame may be; far more than any readout or transfer takes
_COUNTER_BITS = 16, 32, 64  # the sizes of frame counter that transports use


@dataclass(frozen=True)
class Grab:
    """One buffer from a camera."""

    pixels: np.ndarray | None  # (rows, columns) or (rows, columns, RGB); None if incomplete
    number: int | None = None  # by the camera's counter, where it has one


@dataclass
class Timing:
    """When a camera's next frame is due."""

    period_s: float = 0.0  # of its exposure or its frame rate, whichever is longer
    triggered: bool = False  # if so, no frame is ever late


def wrapping_gap(last: int, number: int, skips_zero: bool = False) -> int | None:
    """Count the frames between two readings of a counter that wraps around.

    Parameters
    ----------
    last, number
        The earlier and the later reading.
    skips_zero
        Whether the counter goes on at 1 after its highest value, as in GigE Vision.

    Returns
    -------
    int or None
        The frames in between, or None if the counter was reset.
    """
    if number >= last:
        return max(number - last - 1, 0)  # a camera without a counter repeats one value
    span = next(1 << bits for bits in _COUNTER_BITS if last < 1 << bits)
    gap = span - last - 1 + max(number - skips_zero, 0)
    return gap if gap < 1 << (_COUNTER_BITS[0] - 1) else None


def counted(
    poll: Callable[[], Grab | None],
    gap: Callable[[int, int], int | None],
    timing: Timing,
    channel: int | None,
    stop: Callable[[], bool] = bool,
) -> Frames:
    """Yield a camera's whole frames, each with the number lost just before it.

    Parameters
    ----------
    poll
        Returns the next buffer, or None after waiting `POLL_S` at most.
    gap
        Gives the frames between two frame numbers, or None where it cannot tell.
    timing
        How long to wait for a frame.
    channel
        The colour to keep. By default it is the strongest, if the light has only one.
    stop
        Is asked before each poll, and ends the frames.

    Raises
    ------
    FringelineError
        If a camera that runs freely falls silent, or sends only incomplete frames.
    """
    last, told = None, False
    while True:
        incomplete, since = 0, time.monotonic()
        while True:
            if stop():
                return
            if (grab := poll()) and grab.pixels is not None:
                break
            incomplete += grab is not None
            if time.monotonic() < since + timing.period_s + PATIENCE_S:
                continue
            if not timing.triggered:
                raise FringelineError(_silence(incomplete))
            if not told:
                log.warning("%s Still waiting for its trigger.", _silence(incomplete))
                told = True
        missed = 0 if last is None or grab.number is None else gap(last, grab.number)
        if missed is None:
            log.warning("The camera's frame counter began again; this counts as one lost frame.")
            missed = 1
        last = grab.number
        # An incomplete frame leaves a gap in the numbers too, so the two are not added.
        yield _one_channel(grab.pixels, channel), max(missed, incomplete)


def _silence(incomplete: int) -> str:
    if incomplete:
        return f"The camera's last {incomplete} frames were incomplete: check its link's bandwidth."
    return "The camera sends no frames."


def _one_channel(pixels: np.ndarray, channel: int | None) -> np.ndarray:
    if channel and channel >= (pixels.shape[2] if pixels.ndim == 3 else 1):
        raise FringelineError(f"This camera's frames have no channel {channel}.")
    return to_grey(pixels, channel)
