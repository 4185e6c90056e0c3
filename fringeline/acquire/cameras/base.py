"""What can be asked of any camera, and how a refusal is worded."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fringeline.common.errors import FringelineError

Region = tuple[int, int, int, int]  # left, top, width, height
# Sets an open camera's exposure in ms and its gain, unless None, and returns what it has by name.
Dials = Callable[[float | None, float | None], dict[str, float | None]]


@dataclass(frozen=True)
class CameraSettings:
    """What the user asks of a camera. None leaves a setting as the camera has it.

    Attributes
    ----------
    exposure_ms
        The exposure time.
    roi
        The region of the sensor: left, top, width and height in pixels.
    channel
        The colour to measure: 0 is red, 1 green and 2 blue.
    gain
        The gain in the camera's own unit, which is dB on most.
    trigger
        The camera's name for the input that starts each frame, or `off` to run freely.
    attend
        Is called before each look for a frame, and ends the frames by returning True.
    """

    exposure_ms: float | None = None
    roi: Region | None = None
    channel: int | None = None
    gain: float | None = None
    trigger: str | None = None
    attend: Callable[[Dials], bool] = lambda dials: False


@contextmanager
def explaining(subject: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's `errors` into a one-line FringelineError about `subject`."""
    try:
        yield
    except FringelineError:
        raise
    except SystemError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # Ctrl-C inside a SWIG binding
            raise error.__cause__ from None
        raise
    except errors as error:
        raise FringelineError(f"{subject}: {' '.join(str(error).split())}") from error


def check_roi(roi: Region, columns: int, rows: int) -> None:
    """Refuse a region that does not lie on a sensor of this size."""
    left, top, width, height = roi
    if (
        min(left, top) < 0
        or min(width, height) < 1
        or left + width > columns
        or top + height > rows
    ):
        raise FringelineError(f"The region {roi} does not lie on the sensor of {columns} x {rows}.")


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a value outside a camera's limits, where some would clip it without a word."""
    if not low <= value <= high:
        raise FringelineError(f"The camera's {name} goes from {low:g} to {high:g}, not {value:g}.")


def choose_trigger(wanted: str, offered: Iterable[str]) -> str:
    """Return the camera's own spelling of a trigger, or refuse it and list those that it has."""
    # A software trigger would never fire, since this process holds the camera and sends none.
    usable = {name.lower(): name for name in offered if name.lower() != "software"}
    if not usable:
        raise FringelineError("This camera has no trigger input.")
    if wanted.lower() not in usable:
        raise FringelineError(f"--trigger takes {', '.join(usable.values())}, not {wanted!r}.")
    return usable[wanted.lower()]
