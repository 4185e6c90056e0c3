"""Stream frames, and make the keys that protect them."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from fringeline.acquire.options import ReadOptions
from fringeline.cli import options
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)
_HELD_FRAMES = 8  # a loop this short is decoded once


def send(
    source: str,
    /,
    *,
    to: str = options.FRAMES,
    fps: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
    loop: bool = False,
    lossless: options.Lossless = False,
    frames: options.Count = None,
    exposure_ms: options.Positive = None,
    roi: tuple[int, int, int, int] | None = None,
    gain: float | None = None,
    trigger: str | None = None,
    keys: options.KeyFile = None,
    insecure: options.Insecure = False,
    reading: options.FileOptions = None,
) -> None:
    """Stream files, a recording, a camera or the simulator.

    Parameters
    ----------
    source
        A file, folder or recording; simulator:MODE; micromanager:FILE.cfg; basler, with :SERIAL
        or :ADDRESS to choose; or genicam:PRODUCER.cti, with :SERIAL to choose. Any camera with
        :demo is its maker's simulation.
    to
        The endpoint to bind.
    fps
        Frames a second; 0 is no limit. By default 40, but no limit for a camera or --lossless.
    loop
        Start again at the end. The simulator always does.
    frames
        Stop after this many.
    exposure_ms
        The camera's exposure.
    roi
        The camera's region of interest: left, top, width, height.
    gain
        The camera's gain in its own unit, which is dB on most.
    trigger
        The camera's input that starts each frame, such as Line1; or off, to run freely.
    """
    from fringeline.acquire.cameras import KINDS, CameraSettings, open_camera
    from fringeline.acquire.stream.pacing import send_paced, stream_by_stream, thinned
    from fringeline.acquire.stream.sender import Sender

    kind, _, which = source.partition(":")
    camera = kind in KINDS and not Path(source).exists()
    if not camera and (exposure_ms or roi or trigger or gain is not None):
        raise FringelineError("--exposure-ms, --roi, --gain and --trigger are for cameras.")
    stored = () if camera else _stored_frames(source, loop, reading)
    sender = Sender(to, lossless=lossless, keys=keys, insecure=insecure)
    with suppress(KeyboardInterrupt), sender, ExitStack() as stack:
        # A live camera has nothing to lose by starting alone; a file would lose its beginning.
        if (lossless or frames or not camera) and not sender.wait_for_receiver(0.5):
            log.info("Waiting for a receiver on %s.", sender.endpoint)
            sender.wait_for_receiver()
        if camera:
            channel = reading.channel if reading else None
            wanted = CameraSettings(exposure_ms, roi, channel, gain, trigger)
            with options.needs_extra(kind):
                live = stack.enter_context(open_camera(kind, which, wanted))
            send_paced(sender, islice(thinned(sender, live, fps or 0), frames), 0)
        else:
            pixels = stream_by_stream(sender, islice(stored, frames))
            send_paced(sender, pixels, (0 if lossless else 40) if fps is None else fps)
    print(f"Sent {sender.sent} frames.")
    if sender.unacknowledged:
        raise FringelineError("The stream was cut short, and its last frames may be lost.")


def _stored_frames(source: str, loop: bool, reading: ReadOptions | None) -> Iterable[Any]:
    from fringeline.acquire.files import open_source
    from fringeline.acquire.stream.pacing import repeat
    from fringeline.store.recording.reader import Recording

    kind, _, mode = source.partition(":")
    if kind == "simulator":
        from fringeline.modes import DEFAULT
        from fringeline.pipeline.mode import simulated_frames

        return repeat(simulated_frames(mode or DEFAULT))
    stack = open_source(Path(source), reading)
    # A sender has one stream at a time, and each new one starts afresh.
    read: Callable[[], Iterator[Any]] = (
        stack.by_stream if isinstance(stack, Recording) else stack.read
    )
    if len(stack) <= _HELD_FRAMES:
        read = list(read()).__iter__
    return repeat(read) if loop else read()


def keys(path: Path, /) -> None:
    """Make a key file. Copy it to each of your machines, and pass it there with --keys.

    Parameters
    ----------
    path
        The file to write; it is never replaced.
    """
    from fringeline.acquire.stream.access import Keys

    Keys.create(path)
    print(f"Wrote {path}. Anyone who has it can read and steer your streams.")
