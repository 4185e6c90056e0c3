"""Any GenICam camera, through harvesters and the GenTL producer that its maker supplies."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from fringeline.acquire.cameras.base import CameraSettings, explaining
from fringeline.acquire.cameras.features import Features, configured, dials_of
from fringeline.acquire.cameras.frames import POLL_S, Frames, Grab, counted, wrapping_gap
from fringeline.acquire.cameras.pixels import Layout, decode
from fringeline.common.errors import FringelineError

_BUFFERS = 10  # as in pylon; harvesters' 3 would lose frames at every short stall
_KEPT_WARNINGS = 100  # enough for opening a producer, and a bound for a long run
_IMAGE, _IMAGE_WITH_CHUNKS, _MULTI_PART = 1, 4, 10  # GenTL's payload types
_BIG_ENDIAN = 2  # in GenTL's PIXELENDIANNESS_IDS


@contextmanager
def stream(which: str, settings: CameraSettings) -> Iterator[Frames]:
    """Open a GenICam camera, as `open_camera` describes.

    `which` is a producer's .cti file, or `demo` for the simulated one in the genicam package.
    Either may be followed by a colon and a serial number. No other producer is loaded.
    """
    from genicam import genapi, gentl

    producer, serial = _parse(which, Path(gentl.__file__).with_name("viky.cti"))
    errors = genapi.GenericException, gentl.GenericException, NotImplementedError
    with explaining("GenICam", *errors), ExitStack() as stack:
        camera = _connect(stack, producer, serial)
        nodes = camera.remote_device.node_map
        features = Features(nodes.get_node, genapi.is_readable, str.lower, genapi.GenericException)
        timing = stack.enter_context(configured(features, settings))
        camera.num_buffers = max(camera.num_buffers, _BUFFERS)
        reader = _Reader(camera, features, settings.channel, gentl.GenericException)
        camera.start()
        stack.callback(camera.stop)
        gap = partial(wrapping_gap, skips_zero=camera.device.tl_type == "GEV")
        stop = partial(settings.attend, dials_of(features, timing))
        yield counted(reader.poll, gap, timing, settings.channel, stop)


def _parse(which: str, demo: Path) -> tuple[Path, str | None]:
    """Return the producer's file and the serial number. A Windows path has a colon too."""
    match = re.fullmatch(r"(demo|.+?\.(?i:cti))(?::(.+))?", which)
    if not match:
        raise FringelineError(
            "Give genicam:PRODUCER.cti, genicam:PRODUCER.cti:SERIAL or genicam:demo."
            " The .cti file comes with the camera maker's software."
        )
    name, serial = match.groups()
    producer, serial = (demo, serial or "0") if name == "demo" else (Path(name), serial)
    if not producer.expanduser().is_file():
        raise FringelineError(f"The producer {producer} does not exist.")
    # A bare name would be looked for among the system's libraries.
    return producer.expanduser().absolute(), serial


def _connect(stack: ExitStack, producer: Path, serial: str | None) -> Any:
    """Return harvesters' ImageAcquirer for the camera, which `stack` closes."""
    from harvesters.core import Harvester, ParameterKey, ParameterSet

    # harvesters only logs why a producer does not load, and does so with a traceback.
    logger = logging.Logger("harvesters", logging.WARNING)
    warnings = BufferingHandler(_KEPT_WARNINGS)
    logger.addHandler(warnings)
    harvester = stack.enter_context(Harvester(config=ParameterSet({ParameterKey.LOGGER: logger})))
    harvester.add_file(str(producer))
    harvester.update()
    serials = [device.property_dict["serial_number"] for device in harvester.device_info_list]
    if not serials:
        said = [word for record in warnings.buffer[:1] for word in record.getMessage().split()]
        raise FringelineError(" ".join([f"{producer.name} finds no camera.", *said]))
    if serial not in serials and (serial or len(serials) > 1):
        raise FringelineError(
            f"{producer.name} has the serial numbers {', '.join(map(str, serials))}."
            " Choose one, as in genicam:PRODUCER.cti:SERIAL."
        )
    handler = signal.getsignal(signal.SIGINT)
    try:
        no_chunks = ParameterSet({ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False})
        camera = harvester.create(serials.index(serial) if serial else 0, config=no_chunks)
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:  # harvesters' own would swallow Ctrl-C
            signal.signal(signal.SIGINT, handler)
    if len(camera.data_streams) != 1:
        raise FringelineError("Only a camera with one data stream can be read.")
    return camera


class _Reader:
    """Takes buffers from a camera that is acquiring, and gives them back at once."""

    def __init__(
        self, camera: Any, features: Features, channel: int | None, error: type[Exception]
    ) -> None:
        from harvesters.core import Callback

        self._camera, self._channel, self._error = camera, channel, error
        # For producers whose buffers do not describe themselves.
        self._rows, self._columns = features.get("Height"), features.get("Width")
        self._code = camera.remote_device.node_map.PixelFormat.get_int_value()
        # harvesters discards an incomplete buffer, and tells only a callback.
        self._discarded: list[Grab] = []
        notice = Callback()
        notice.emit = lambda context: self._discarded.append(Grab(None))
        camera.add_callback(camera.Events.INCOMPLETE_BUFFER, notice)

    def poll(self) -> Grab | None:
        buffer = self._camera.try_fetch(timeout=POLL_S, is_raw=True)
        if buffer is None:
            return self._discarded.pop() if self._discarded else None
        try:
            start, layout = self._locate(buffer)
            pixels = decode(memoryview(buffer.raw_buffer)[start:], layout, self._channel)
            return Grab(pixels, self._ask(buffer, "frame_id", None))
        finally:
            buffer.parent.queue_buffer(buffer)

    def _locate(self, buffer: Any) -> tuple[int, Layout]:
        """Return where the buffer's image starts, and its layout."""
        ask = partial(self._ask, buffer)
        kind, big_endian = ask("payload_type", _IMAGE), ask("pixel_endianness", 0) == _BIG_ENDIAN
        if kind == _MULTI_PART:
            part = buffer.parts[0]
            padding = self._ask(part, "x_padding", 0)
            layout = Layout(part.data_format, part.height, part.width, padding, big_endian)
            return part.data_offset, layout
        if kind not in (_IMAGE, _IMAGE_WITH_CHUNKS):
            raise FringelineError(
                f"The camera sends no plain images (GenTL payload type {kind})."
                " Turn its compression and GenDC streaming off."
            )
        rows = ask("delivered_image_height", 0) or ask("height", 0) or self._rows
        columns, code = ask("width", 0) or self._columns, ask("pixel_format", 0) or self._code
        return ask("image_offset", 0), Layout(code, rows, columns, ask("padding_x", 0), big_endian)

    def _ask(self, holder: Any, name: str, default: Any) -> Any:
        """Return a fact that a producer need not supply."""
        try:
            return getattr(holder, name)
        except self._error:
            return default
