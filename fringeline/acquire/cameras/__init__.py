"""Cameras as sources of frames. Each kind has a module, and an extra, of its own name."""

from contextlib import AbstractContextManager

from fringeline.acquire.cameras import basler, genicam, micromanager
from fringeline.acquire.cameras.base import CameraSettings
from fringeline.acquire.cameras.frames import Frames

__all__ = ["KINDS", "CameraSettings", "open_camera"]

KINDS = {"micromanager": micromanager.stream, "basler": basler.stream, "genicam": genicam.stream}


def open_camera(kind: str, which: str, settings: CameraSettings) -> AbstractContextManager[Frames]:
    """Open a camera and start it, for as long as a `with` block lasts.

    Parameters
    ----------
    kind
        One of `KINDS`.
    which
        The camera, as its kind names it. `demo` is the maker's simulation.
    settings
        What to change. Everything else stays as the camera has it.

    Returns
    -------
    context manager
        It gives endless pairs of a (rows, columns) frame and the number lost just before it.

    Raises
    ------
    FringelineError
        If the camera is missing, refuses a setting, or stops.
    ModuleNotFoundError
        If the kind's extra is not installed.
    """
    return KINDS[kind](which, settings)
