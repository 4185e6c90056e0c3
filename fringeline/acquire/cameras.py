"""Cameras as sources of frames."""

import ipaddress
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.acquire.colour import to_grey
from fringeline.errors import FringelineError

# Each frame comes with the number that the camera lost just before it.
Frames = Iterator[tuple[np.ndarray, int]]
_PATIENCE_S = 10.0


@dataclass(frozen=True)
class CameraSettings:
    exposure_ms: float | None = None
    roi: tuple[int, int, int, int] | None = None  # left, top, width, height
    channel: int | None = None

    def deadline(self) -> float:
        return time.monotonic() + _PATIENCE_S + (self.exposure_ms or 0) / 1e3


def open_camera(kind: str, which: str, settings: CameraSettings) -> AbstractContextManager[Frames]:
    return {"micromanager": _micromanager, "basler": _basler}[kind](which, settings)


@contextmanager
def _explaining(camera: str, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except FringelineError:
        raise
    except errors as error:
        raise FringelineError(f"{camera}: {' '.join(str(error).split())}") from error


def _overdue(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise FringelineError("The camera sends no frames. Is it waiting for a trigger?")


@contextmanager
def _micromanager(configuration: str, settings: CameraSettings) -> Iterator[Frames]:
    """`configuration` is a Micro-Manager .cfg file, or `demo` for its simulated camera."""
    os.environ.setdefault("PYMM_SIGNALS_BACKEND", "psygnal")  # its events must not start Qt
    from pymmcore_plus import CMMCorePlus

    if configuration != "demo" and not Path(configuration).is_file():
        raise FringelineError(
            f"Give micromanager:FILE.cfg or micromanager:demo, not {configuration!r}."
        )
    with _explaining("Micro-Manager", (RuntimeError, OSError, ValueError)):
        core = CMMCorePlus()
        try:
            core.loadSystemConfiguration(*([] if configuration == "demo" else [configuration]))
            if settings.exposure_ms:
                core.setExposure(settings.exposure_ms)
            if settings.roi:
                core.clearROI()
                _check_roi(settings.roi, core.getImageWidth(), core.getImageHeight())
                core.setROI(*settings.roi)
            # Stopping on overflow makes a loss an error; otherwise the buffer is cleared unseen.
            core.startSequenceAcquisition(2**31 - 1, 0, True)
            yield _micromanager_frames(core, settings)
        finally:
            if core.getCameraDevice() and core.isSequenceRunning():
                core.stopSequenceAcquisition()
            core.unloadAllDevices()


def _micromanager_frames(core: Any, settings: CameraSettings) -> Frames:
    while True:
        deadline = settings.deadline()
        while not core.getRemainingImageCount():
            if core.isBufferOverflowed():
                raise FringelineError("The camera's buffer overflowed: the receiver is too slow.")
            _overdue(deadline)
            time.sleep(0.0005)
        yield to_grey(core.popNextImage(), settings.channel), 0


def _check_roi(roi: tuple[int, int, int, int], columns: int, rows: int) -> None:
    left, top, width, height = roi
    if (
        min(left, top) < 0
        or min(width, height) < 1
        or left + width > columns
        or top + height > rows
    ):
        raise FringelineError(f"The region {roi} does not lie on the sensor of {columns} x {rows}.")


def _find_basler(pylon: Any, which: str) -> Any:
    """Only USB is searched. A GigE camera is called at its address, with no broadcast."""
    factory, wanted = pylon.TlFactory.GetInstance(), pylon.DeviceInfo()
    try:
        wanted.SetIpAddress(str(ipaddress.IPv4Address(which)))
    except ValueError:
        pass
    else:
        wanted.SetDeviceClass("BaslerGigE")
        return factory.CreateTl("BaslerGigE").CreateDevice(wanted)
    layer = factory.CreateTl("BaslerCamEmu" if os.environ.get("PYLON_CAMEMU") else "BaslerUsb")
    found = layer.EnumerateDevices() if layer else ()
    for device in found:
        if which in ("", "demo", device.GetSerialNumber()):
            return layer.CreateDevice(device)
    serials = ", ".join(device.GetSerialNumber() for device in found) or "none"
    raise FringelineError(
        f"No such Basler camera; on USB there is {serials}. For GigE, give its address."
    )


@contextmanager
def _basler(which: str, settings: CameraSettings) -> Iterator[Frames]:
    """`which` is empty, a serial number, an IP address, or `demo` for pylon's simulated camera."""
    if which == "demo":
        os.environ["PYLON_CAMEMU"] = "1"
    from pypylon import genicam, pylon

    with _explaining("Basler", (genicam.GenericException,)):
        camera = pylon.InstantCamera(_find_basler(pylon, which))
        try:
            camera.Open()
            if settings.exposure_ms:
                name = "ExposureTime" if hasattr(camera, "ExposureTime") else "ExposureTimeAbs"
                getattr(camera, name).Value = settings.exposure_ms * 1e3
            if settings.roi:
                camera.OffsetX.Value = camera.OffsetY.Value = 0
                _check_roi(settings.roi, camera.Width.Max, camera.Height.Max)
                camera.Width.Value, camera.Height.Value = settings.roi[2:]
                camera.OffsetX.Value, camera.OffsetY.Value = settings.roi[:2]
            camera.StartGrabbing(pylon.GrabStrategy_OneByOne)
            yield _basler_frames(camera, pylon, settings)
        finally:
            camera.DestroyDevice()


def _basler_frames(camera: Any, pylon: Any, settings: CameraSettings) -> Frames:
    last, failed, deadline = None, 0, settings.deadline()
    while True:
        _overdue(deadline)
        grab = camera.RetrieveResult(100, pylon.TimeoutHandling_Return)
        if not grab.IsValid():
            continue
        block, pixels = grab.BlockID, grab.Array if grab.GrabSucceeded() else None
        grab.Release()
        if pixels is None:
            failed += 1
            continue
        lost = max(block - last - 1, failed) if last is not None else failed
        yield to_grey(pixels, settings.channel), lost
        last, failed, deadline = block, 0, settings.deadline()
