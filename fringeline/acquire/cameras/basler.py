"""Basler cameras, through pypylon."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from fringeline.acquire.cameras.base import CameraSettings, explaining
from fringeline.acquire.cameras.features import Features, configured, dials_of
from fringeline.acquire.cameras.frames import POLL_S, Frames, Grab, counted, wrapping_gap
from fringeline.acquire.cameras.pixels import Layout, decode
from fringeline.common.errors import FringelineError

_GIGE = "BaslerGigE"
_NO_BLOCK_ID = 2**64 - 1  # pylon's mark for a frame number that is not valid


@contextmanager
def stream(which: str, settings: CameraSettings) -> Iterator[Frames]:
    """Open a Basler camera, as `open_camera` describes.

    `which` is empty, a serial number, an IP address, or `demo` for pylon's simulated camera.
    """
    if which == "demo":
        os.environ["PYLON_CAMEMU"] = "1"
    from pypylon import genicam, pylon

    with explaining("Basler", genicam.GenericException), ExitStack() as stack:
        camera = pylon.InstantCamera(_find(pylon, which))
        stack.callback(camera.DestroyDevice)
        # pylon's default configuration would turn every trigger off on opening.
        camera.RegisterConfiguration(None, pylon.RegistrationMode_ReplaceAll, pylon.Cleanup_None)
        camera.Open()
        features = Features(
            camera.GetNodeMap().GetNode,
            genicam.IsReadable,
            str.capitalize,
            genicam.GenericException,
        )
        timing = stack.enter_context(configured(features, settings))
        camera.StartGrabbing(pylon.GrabStrategy_OneByOne)
        stack.callback(camera.StopGrabbing)
        gap = partial(wrapping_gap, skips_zero=camera.GetDeviceInfo().GetDeviceClass() == _GIGE)
        poll = partial(_poll, pylon, camera, settings.channel)
        stop = partial(settings.attend, dials_of(features, timing))
        yield counted(poll, gap, timing, settings.channel, stop)


def _find(pylon: Any, which: str) -> Any:
    """Return the device. Only USB is searched; a GigE camera is called at its address."""
    factory, wanted = pylon.TlFactory.GetInstance(), pylon.DeviceInfo()
    try:
        wanted.SetIpAddress(str(ipaddress.IPv4Address(which)))
    except ValueError:
        pass
    else:
        wanted.SetDeviceClass(_GIGE)
        return factory.CreateTl(_GIGE).CreateDevice(wanted)
    layer = factory.CreateTl("BaslerCamEmu" if os.environ.get("PYLON_CAMEMU") else "BaslerUsb")
    found = layer.EnumerateDevices() if layer else ()
    for device in found:
        if which in ("", "demo", device.GetSerialNumber()):
            return layer.CreateDevice(device)
    serials = ", ".join(device.GetSerialNumber() for device in found) or "none"
    raise FringelineError(
        f"No such Basler camera; on USB there is {serials}. For GigE, give its address."
    )


def _poll(pylon: Any, camera: Any, channel: int | None) -> Grab | None:
    result = camera.RetrieveResult(round(POLL_S * 1e3), pylon.TimeoutHandling_Return)
    if not result.IsValid():
        if camera.IsCameraDeviceRemoved() or not camera.IsGrabbing():
            raise FringelineError("The camera has stopped. Is it still plugged in?")
        return None
    try:
        if not result.GrabSucceeded():
            return Grab(None)
        layout = Layout(result.PixelType & 0xFFFFFFFF, result.Height, result.Width, result.PaddingX)
        number = None if result.BlockID == _NO_BLOCK_ID else result.BlockID
        return Grab(decode(result.GetImageBuffer(), layout, channel), number)
    finally:
        result.Release()
