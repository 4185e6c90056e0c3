"""Stream frames, and make the keys that protect them."""

import logging
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from fringeline.cli import options
from fringeline.common.errors import FringelineError, needs_extra

log = logging.getLogger(__name__)


def send(
    source: options.Source,
    /,
    *,
    to: str = options.FRAMES,
    fps: options.Rate = None,
    loop: options.Loop = False,
    lossless: options.Lossless = False,
    frames: options.Count = None,
    camera: options.CameraOptions = options.AS_IT_IS,
    keys: options.KeyFile = None,
    insecure: options.Insecure = False,
    reading: options.FileOptions = None,
) -> None:
    """Stream files, a recording, a camera or the simulator.

    Parameters
    ----------
    to
        The endpoint to bind.
    fps
        Frames a second; 0 is no limit. By default 40, but no limit for a camera or --lossless.
    frames
        Stop after this many.
    """
    from fringeline.acquire.cameras import open_camera
    from fringeline.acquire.stream.pacing import send_paced, stream_by_stream, thinned
    from fringeline.acquire.stream.sender import Sender
    from fringeline.run.player import FPS, stored_frames

    (kind, _, which), wanted = source.partition(":"), camera.of(source, reading)
    stored = () if wanted else stored_frames(source, loop, reading)
    sender = Sender(to, lossless=lossless, keys=keys, insecure=insecure)
    with suppress(KeyboardInterrupt), sender, ExitStack() as stack:
        # A live camera has nothing to lose by starting alone; a file would lose its beginning.
        if (lossless or frames or not wanted) and not sender.wait_for_receiver(0.5):
            log.info("Waiting for a receiver on %s.", sender.endpoint)
            sender.wait_for_receiver()
        if wanted:
            with needs_extra(kind):
                live = stack.enter_context(open_camera(kind, which, wanted))
            send_paced(sender, islice(thinned(sender, live, fps or 0), frames), 0)
        else:
            pixels = stream_by_stream(sender, islice(stored, frames))
            send_paced(sender, pixels, (0 if lossless else FPS) if fps is None else fps)
    print(f"Sent {sender.sent} frames.")
    if sender.unacknowledged:
        raise FringelineError("The stream was cut short, and its last frames may be lost.")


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
