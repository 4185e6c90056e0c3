"""Any camera that Micro-Manager drives, through pymmcore-plus."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fringeline.acquire.cameras.base import (
    CameraSettings,
    check_range,
    check_roi,
    choose_trigger,
    explaining,
)
from fringeline.acquire.cameras.frames import Frames, Grab, Timing, counted
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)
_IDLE_S = 0.0005  # Micro-Manager has no call that waits for a frame; this adds little latency
_UNTIL_STOPPED = 2**31 - 1  # frames
_ERRORS = RuntimeError, OSError, ValueError
_GAIN = "Gain", "GaindB"


@contextmanager
def stream(configuration: str, settings: CameraSettings) -> Iterator[Frames]:
    """Open Micro-Manager's current camera, as `open_camera` describes.

    `configuration` is a Micro-Manager .cfg file, or `demo` for its simulated camera.
    """
    _prepare_import()
    from pymmcore_plus import CMMCorePlus

    if configuration != "demo" and not Path(configuration).is_file():
        raise FringelineError(
            f"Give micromanager:FILE.cfg or micromanager:demo, not {configuration!r}."
        )
    with explaining("Micro-Manager", *_ERRORS):
        core = CMMCorePlus()
        _stop_notifications(core)
        try:
            core.loadSystemConfiguration(*([] if configuration == "demo" else [configuration]))
            _configure(core, settings)
            # A full buffer is emptied and the camera goes on; the frame numbers show the loss.
            core.startSequenceAcquisition(_UNTIL_STOPPED, 0, False)
            # Adapters have no common way to tell of a trigger, so any of them may be waiting.
            timing = Timing(core.getExposure() / 1e3, triggered=True)
            stop = partial(settings.attend, partial(_turn, core))
            yield counted(partial(_poll, core), _gap, timing, settings.channel, stop)
        finally:
            if core.getCameraDevice() and core.isSequenceRunning():
                core.stopSequenceAcquisition()
            core.unloadAllDevices()


def _prepare_import() -> None:
    """Keep pymmcore-plus from starting Qt, and from failing for want of a log file."""
    from platformdirs import user_data_path

    os.environ.setdefault("PYMM_SIGNALS_BACKEND", "psygnal")
    logs = user_data_path("pymmcore-plus") / "logs"
    if not os.access(next(p for p in (logs, *logs.parents) if os.access(p, os.F_OK)), os.W_OK):
        os.environ.setdefault("PYMM_LOG_FILE", os.devnull)


def _stop_notifications(core: Any) -> None:
    """The core's own thread reports events, and aborts the process if Python is exiting by then."""
    super(type(core), core).registerCallback(None)  # pymmcore-plus forbids its own method


def _configure(core: Any, settings: CameraSettings) -> None:
    if not core.getCameraDevice():
        raise FringelineError("This Micro-Manager configuration has no camera.")
    if core.getNumberOfCameraChannels() > 1:
        raise FringelineError(
            f"{core.getCameraDevice()} would mix several cameras' frames in one stream."
            " Make one of them the configuration's default camera."
        )
    if settings.exposure_ms:
        core.setExposure(settings.exposure_ms)
        log.info("The camera's exposure is %g ms.", core.getExposure())
    if settings.roi:
        core.clearROI()
        check_roi(settings.roi, core.getImageWidth(), core.getImageHeight())
        core.setROI(*settings.roi)
    if settings.gain is not None:
        _set_gain(core, settings.gain)
    if settings.trigger:
        _set_trigger(core, settings.trigger)


def _turn(core: Any, exposure_ms: float | None, gain: float | None) -> dict[str, float | None]:
    """The camera's `Dials`. Many adapters take no change while they acquire."""
    if exposure_ms or gain is not None:
        core.stopSequenceAcquisition()
        try:
            with explaining("Micro-Manager", *_ERRORS):
                _configure(core, CameraSettings(exposure_ms=exposure_ms, gain=gain))
        finally:
            core.startSequenceAcquisition(_UNTIL_STOPPED, 0, False)
    has: dict[str, float | None] = {"exposure_ms": core.getExposure()}
    with suppress(IndexError, ValueError):  # it has no gain, or one with names for values
        has["gain"] = float(core.getProperty(core.getCameraDevice(), _properties(core, *_GAIN)[0]))
    return has


def _properties(core: Any, *names: str) -> list[str]:
    """Return those of these properties that can be set, in this adapter's own spelling."""
    camera = core.getCameraDevice()
    spelled = {
        re.sub(r"\W|_", "", name).lower(): name
        for name in core.getDevicePropertyNames(camera)
        if not core.isPropertyReadOnly(camera, name)
    }
    return [spelled[name.lower()] for name in names if name.lower() in spelled]


def _set_gain(core: Any, gain: float) -> None:
    camera, names = core.getCameraDevice(), _properties(core, *_GAIN)
    if not names:
        raise FringelineError("This camera has no Gain to set. Set its own property in the .cfg.")
    for automatic in _properties(core, "GainAuto"):
        core.setProperty(camera, automatic, "Off")
    target = camera, names[0]
    if core.hasPropertyLimits(*target):
        limits = core.getPropertyLowerLimit(*target), core.getPropertyUpperLimit(*target)
        check_range(names[0], gain, *limits)
    core.setProperty(*target, f"{gain:g}")
    log.info("The camera's %s is %s.", names[0], core.getProperty(*target))  # adapters round


def _set_trigger(core: Any, wanted: str) -> None:
    """Set whichever trigger property takes this value. Some have a switch beside the source."""
    camera = core.getCameraDevice()
    owners = {
        value: name
        for name in _properties(core, "Trigger", "TriggerSource", "TriggerMode")
        for value in core.getAllowedPropertyValues(camera, name)
    }
    if wanted.lower() == "off":
        if not owners:
            return
        free = (value for value in sorted(owners) if value.lower().startswith("internal"))
        wanted = "Off" if "Off" in owners else next(free, wanted)
    value = choose_trigger(wanted, owners)
    core.setProperty(camera, owners[value], value)
    if "On" in owners and owners["On"] != owners[value]:
        core.setProperty(camera, owners["On"], "On")


def _gap(last: int, number: int) -> int | None:
    """Count the frames in between. Older cores count from 0 again after emptying their buffer."""
    return number - last - 1 if number > last else None


def _poll(core: Any) -> Grab | None:
    running = core.isSequenceRunning()  # asked first, so that the last frames are still read
    if core.getRemainingImageCount():
        with suppress(IndexError):  # the buffer was emptied in between
            pixels, tags = core.popNextImageAndMD()
            return Grab(pixels, int(tags["ImageNumber"]) if "ImageNumber" in tags else None)
    elif not running:
        overflow = ": its buffer overflowed" if core.isBufferOverflowed() else ""
        raise FringelineError(f"The camera has stopped{overflow}.")
    time.sleep(_IDLE_S)
    return None
