"""send, run and view: the three ends of a live stream."""

import json
import logging
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fringeline.atomic import check_writable, replacing
from fringeline.cli import options
from fringeline.errors import FringelineError
from fringeline.pipeline.settings import MODES, Mode

log = logging.getLogger(__name__)
_HELD_FRAMES = 8  # a loop this short is decoded once


def send(
    source: str,
    /,
    *,
    to: str = options.FRAMES,
    fps: options.Rate = 40,
    loop: bool = False,
    frames: options.Count = None,
    insecure: options.Insecure = False,
    reading: options.FileOptions = None,
) -> None:
    """Stream a file, a folder or the simulator.

    Parameters
    ----------
    source
        A file, a folder, or simulator:MODE.
    to
        The endpoint to bind.
    fps
        Frames a second; 0 is as fast as possible.
    loop
        Start again at the end. The simulator always does.
    frames
        Stop after this many.
    """
    from fringeline.acquire.files import open_stack
    from fringeline.acquire.pacing import repeat, send_paced
    from fringeline.acquire.sender import Sender

    images: Iterable[Any]
    kind, _, mode = source.partition(":")
    if kind == "simulator":
        from fringeline.simulate.streams import simulated_frames

        if mode and mode not in MODES:
            raise FringelineError(f"The simulator has {', '.join(MODES)}, not {mode!r}.")
        images = repeat(simulated_frames(mode or "holo"))
    else:
        stack = open_stack(Path(source), reading)
        images = list(stack) if len(stack) <= _HELD_FRAMES else stack
        images = repeat(images) if loop else images
    with Sender(to, insecure=insecure) as sender, suppress(KeyboardInterrupt):
        if not sender.wait_for_receiver(0.5):
            log.info("Waiting for a receiver on %s.", sender.endpoint)
            sender.wait_for_receiver()
        send_paced(sender, islice(images, frames), fps)
    print(f"Sent {sender.sent} frames.")


def run(
    mode: Mode,
    /,
    *,
    source: Annotated[str, Parameter(name="--from")] = options.FRAMES,
    publish: str | None = None,
    frames: options.Count = None,
    report: Path | None = None,
    overwrite: options.Overwrite = False,
    insecure: options.Insecure = False,
    config: options.Config = None,
    settings: options.SettingOptions = None,
) -> None:
    """Process a stream, always taking its newest frame.

    Parameters
    ----------
    mode
        What the frames are.
    source
        The sender's endpoint.
    publish
        The endpoint to bind for results, such as tcp://127.0.0.1:5556.
    frames
        Stop after this many processed frames.
    report
        Write the run's counts and latencies to this JSON file.
    """
    from fringeline.acquire.receiver import Receiver
    from fringeline.acquire.sender import Publisher
    from fringeline.pipeline.core import Pipeline
    from fringeline.pipeline.live import LiveRun

    if report:
        check_writable(report, overwrite)
    with ExitStack() as stack:
        pipeline = stack.enter_context(Pipeline(mode, **options.gather(settings, config)))
        publisher = stack.enter_context(Publisher(publish, insecure=insecure)) if publish else None
        pipeline.warm_up()
        live = LiveRun(pipeline, stack.enter_context(Receiver(source)), publisher)
        with suppress(KeyboardInterrupt):
            live.run(until=lambda processed: processed == frames)
    conclude(live.report(), report)


def conclude(report: dict[str, Any], path: Path | None) -> None:
    line = "Processed {processed} frames on {backend}; {dropped} dropped, {rejected} rejected."
    if report["processed"]:
        line += " Send to result: p50 {latency_ms[p50]:.1f} ms, p99 {latency_ms[p99]:.1f} ms."
    print(line.format(**report))
    if path:
        with replacing(path) as partial:
            partial.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


def view(
    endpoint: str = options.RESULTS,
    /,
    *,
    screenshot: Path | None = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show a pipeline's results.

    Parameters
    ----------
    endpoint
        Where the pipeline publishes.
    screenshot
        Save the window to this PNG file once it shows results, and quit. Needs no display.
    """
    from fringeline.viewer.launch import show

    if screenshot:
        check_writable(screenshot, overwrite)
    show(endpoint, screenshot)
