"""Set up a camera through GenICam's standard features, whichever library reaches it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from fringeline.acquire.cameras.base import (
    CameraSettings,
    Dials,
    Region,
    check_range,
    check_roi,
    choose_trigger,
    explaining,
)
from fringeline.acquire.cameras.frames import Timing
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)

# Today's name for a feature comes first, then those of older cameras.
_EXPOSURE_US = "ExposureTime", "ExposureTimeAbs"
_GAIN = "Gain", "GainAbs", "GainRaw"
_FRAME_RATE_HZ = (
    *("ResultingFrameRate", "ResultingFrameRateAbs"),
    *("AcquisitionFrameRate", "AcquisitionFrameRateAbs"),
)
_FRAME_TRIGGER = "FrameStart", "ExposureStart", "AcquisitionStart"


class Features:
    """A camera's features by name. Each change is noted in `undo`, which takes it back.

    Parameters
    ----------
    lookup
        Returns a feature's node, or raises `error`.
    readable
        Whether a node can be read now.
    spell
        Turns `value`, `min` and the like into the library's name for that attribute of a node.
    error
        The base of the library's exceptions.
    """

    def __init__(
        self,
        lookup: Callable[[str], Any],
        readable: Callable[[Any], bool],
        spell: Callable[[str], str],
        error: type[Exception],
    ) -> None:
        self._lookup, self._readable, self._spell, self._error = lookup, readable, spell, error
        self.undo = ExitStack()

    def find(self, *names: str) -> str | None:
        """Return the first of these features that the camera has."""
        for name in names:
            with suppress(self._error):
                node = self._lookup(name)
                if node is not None and self._readable(node):
                    return name
        return None

    def get(self, name: str | None, aspect: str = "value", default: Any = None) -> Any:
        """Return a feature's `value`, `min`, `max`, `inc` or `symbolics`, if the camera has it."""
        if name is None or not self.find(name):
            return default
        return getattr(self._lookup(name), self._spell(aspect))

    def set(self, name: str, value: float | str) -> None:
        """Write a feature, or say which values it takes."""
        before = self.get(name)
        if before is None:
            raise FringelineError(f"This camera has no {name} to set.")
        if value == before:
            return
        if not isinstance(value, str):
            low = self.get(name, "min")
            check_range(name, value, low, self.get(name, "max"))
            if isinstance(before, int):
                if (value - low) % (step := self.get(name, "inc")):
                    raise FringelineError(
                        f"The camera's {name} goes in steps of {step} from {low}, not {value:g}."
                    )
                value = int(value)
        with explaining(f"The camera's {name} cannot be set to {value}", self._error):
            setattr(self._lookup(name), self._spell("value"), value)
        self.undo.callback(self._restore, name, before)

    def set_if_present(self, name: str, value: float | str) -> None:
        """Write a feature that only some cameras have."""
        if self.find(name):
            self.set(name, value)

    def _restore(self, name: str, value: float | str) -> None:
        with suppress(self._error):  # an unplugged camera must not hide the first error
            setattr(self._lookup(name), self._spell("value"), value)


@contextmanager
def configured(features: Features, settings: CameraSettings) -> Iterator[Timing]:
    """Apply the settings, and keep the camera in continuous mode while the block lasts.

    Parameters
    ----------
    features
        Those of an open camera that is not acquiring.
    settings
        What the user asked for. It stays in the camera afterwards.

    Yields
    ------
    Timing
        When the camera's frames are due.

    Raises
    ------
    FringelineError
        If a setting is refused. The camera is then left as it was found.
    """
    with features.undo:
        if features.get("ImageCompressionMode", default="Off") != "Off":
            raise FringelineError("The camera compresses its frames. Turn its compression off.")
        if settings.roi:
            _set_region(features, settings.roi)
        _expose(features, settings.exposure_ms, settings.gain)
        if settings.trigger:
            _set_trigger(features, settings.trigger)
        features.undo.pop_all()
        features.set_if_present("AcquisitionMode", "Continuous")
        yield _timing(features)


def _expose(features: Features, exposure_ms: float | None, gain: float | None) -> None:
    if exposure_ms:
        features.set_if_present("ExposureMode", "Timed")
        _set_by_hand(features, "ExposureAuto", _EXPOSURE_US, exposure_ms * 1e3)
    if gain is not None:
        _set_by_hand(features, "GainAuto", _GAIN, gain)


def dials_of(features: Features, timing: Timing) -> Dials:
    """Return the dials of a camera that is acquiring. What they set stays in it afterwards."""

    def turn(exposure_ms: float | None, gain: float | None) -> dict[str, float | None]:
        kept, features.undo = features.undo, ExitStack()
        try:
            with features.undo:
                _expose(features, exposure_ms, gain)
                features.undo.pop_all()
        finally:
            features.undo = kept
        us = features.get(features.find(*_EXPOSURE_US))
        timing.period_s = max(timing.period_s, (us or 0) / 1e6)
        return {
            "exposure_ms": us / 1e3 if us else None,
            "gain": features.get(features.find(*_GAIN)),
        }

    return turn


def _set_region(features: Features, roi: Region) -> None:
    for name in ("OffsetX", "OffsetY"):  # an offset limits the size
        features.set_if_present(name, features.get(name, "min"))
    check_roi(roi, features.get("Width", "max"), features.get("Height", "max"))
    left, top, width, height = roi
    for name, value in {"Width": width, "Height": height, "OffsetX": left, "OffsetY": top}.items():
        if value != features.get(name, default=0):
            features.set(name, value)


def _set_by_hand(features: Features, automatic: str, names: tuple[str, ...], value: float) -> None:
    features.set_if_present(automatic, "Off")
    name = features.find(*names) or names[0]
    features.set(name, value)
    log.info("The camera's %s is %g.", name, features.get(name))  # cameras round


def _each_trigger(features: Features) -> Iterator[str]:
    """Select each of the camera's triggers in turn, and then the one that was selected."""
    selected = features.get("TriggerSelector")
    for name in features.get("TriggerSelector", "symbolics", _FRAME_TRIGGER[:1]):
        features.set_if_present("TriggerSelector", name)
        yield name
    features.set_if_present("TriggerSelector", selected)


def _set_trigger(features: Features, wanted: str) -> None:
    if wanted.lower() == "off":
        for _ in _each_trigger(features):
            features.set_if_present("TriggerMode", "Off")
        return
    offered = list(_each_trigger(features))
    starts_frame = next((name for name in _FRAME_TRIGGER if name in offered), None)
    if starts_frame is None:
        raise FringelineError("This camera has no trigger that starts a frame.")
    for name in _each_trigger(features):
        if name == starts_frame:
            source = choose_trigger(wanted, features.get("TriggerSource", "symbolics", ()))
            features.set("TriggerMode", "Off")  # some cameras lock the source while it is on
            features.set("TriggerSource", source)
            features.set("TriggerMode", "On")


def _timing(features: Features) -> Timing:
    armed = [
        f"{name} on {features.get('TriggerSource')}"
        for name in _each_trigger(features)
        if features.get("TriggerMode") == "On"
    ]
    if armed:
        log.info("The camera waits for a trigger (%s); --trigger off frees it.", ", ".join(armed))
    exposure_s = features.get(features.find(*_EXPOSURE_US), default=0) / 1e6
    rate_hz = features.get(features.find(*_FRAME_RATE_HZ))
    return Timing(max(exposure_s, 1 / rate_hz if rate_hz else 0), bool(armed))
