"""Process a stream, and view its results."""

import json
import logging
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fringeline.acquire.options import ReadOptions
from fringeline.cli import options
from fringeline.common.atomic import check_writable, saving
from fringeline.common.errors import FringelineError
from fringeline.pipeline.settings import Mode

log = logging.getLogger(__name__)


def run(
    mode: Mode,
    /,
    *,
    source: Annotated[str, Parameter(name="--from")] = options.FRAMES,
    publish: str | None = None,
    record: Path | None = None,
    record_folder: Path = Path(),
    lossless: options.Lossless = False,
    hub: bool = False,
    channel: Literal[0, 1, 2] | None = None,
    frames: options.Count = None,
    report: Path | None = None,
    overwrite: options.Overwrite = False,
    keys: options.KeyFile = None,
    insecure: options.Insecure = False,
    config: options.Config = None,
    settings: options.SettingOptions = None,
) -> None:
    """Process a stream: always its newest frame or, with --lossless, every frame.

    Parameters
    ----------
    mode
        What the frames are.
    source
        The sender's endpoint.
    publish
        The endpoint to bind for results, such as tcp://127.0.0.1:5556.
    record
        Record raw frames and results to this new .zarr folder.
    record_folder
        Where recordings go that are started from the viewer.
    hub
        Bind --from and answer each frame, as an imagezmq REQ/REP sender expects.
    channel
        Which channel of colour frames to use.
    frames
        Stop after this many processed frames.
    report
        Write the run's counts and latencies to this JSON file.
    """
    from fringeline.acquire.stream.access import Access
    from fringeline.acquire.stream.control import ControlServer
    from fringeline.acquire.stream.receiver import Receiver
    from fringeline.acquire.stream.sender import Publisher
    from fringeline.pipeline.core import Pipeline
    from fringeline.run.live import LiveRun

    if record and record.exists():
        raise FringelineError(f"{record} exists, and a live recording never replaces anything.")
    for path in filter(None, (report, record)):
        check_writable(path, overwrite)
    access = Access.of(keys, insecure)
    with ExitStack() as stack:
        publisher = control = None
        if publish:
            publisher = stack.enter_context(Publisher(publish, access))
            control = stack.enter_context(closing(ControlServer(publisher.endpoint, access)))
        pipeline = stack.enter_context(
            Pipeline(mode, reading=ReadOptions(channel=channel), **options.gather(settings, config))
        )
        pipeline.warm_up()
        receiver = Receiver(
            source, lossless=lossless, hub=hub, channel=channel, keys=keys, insecure=insecure
        )
        live = LiveRun(pipeline, stack.enter_context(receiver), publisher, control, record_folder)
        with suppress(KeyboardInterrupt):
            if record:
                live.taping.start(record)
            live.run(until=lambda processed: processed == frames)
    figures = live.report()
    if lossless and not hub and figures["first_sequence"]:
        log.warning(
            "This run joined the stream at frame %d. An earlier receiver had the frames before it.",
            figures["first_sequence"],
        )
    conclude(figures, report, overwrite)
    if receiver.source_failed:
        raise FringelineError(
            "The sender failed, so the stream is incomplete. Its message says why."
        )
    if lossless and receiver.counts.rejected:
        raise FringelineError(
            f"{receiver.counts.rejected} frames were unusable, and not processed."
        )
    if lossless and receiver.counts.dropped:
        raise FringelineError(
            f"{receiver.counts.dropped} frames are missing: their sender left them out, or gave"
            " them to another receiver while this one was silent."
        )


def conclude(report: dict[str, Any], path: Path | None, overwrite: bool = False) -> None:
    line = "Processed {processed} frames on {backend}; {dropped} dropped, {rejected} rejected."
    if report["processed"]:
        line += " Send to result: p50 {latency_ms[p50]:.1f} ms, p99 {latency_ms[p99]:.1f} ms."
    print(line.format(**report))
    if path:
        write_report(path, report, overwrite)
    for recording in report["recordings"]:
        told = "Recorded {frames} frames to {path}." if recording["frames"] else "Recorded nothing."
        print(told.format(**recording))
    for recording in report["recordings"]:
        if recording["failure"] or recording["missed"]:
            slow = "The disk was too slow: {path} lacks {missed} processed frames."
            raise FringelineError(recording["failure"] or slow.format(**recording))


def write_report(path: Path, report: dict[str, Any], overwrite: bool = False) -> None:
    with saving(path, overwrite) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


def view(
    source: str = options.RESULTS,
    /,
    *,
    screenshot: Path | None = None,
    overwrite: options.Overwrite = False,
    keys: options.KeyFile = None,
) -> None:
    """Show a pipeline's results, or a recording.

    Parameters
    ----------
    source
        The endpoint where the pipeline publishes, or a recording.
    screenshot
        Save the window to this PNG file once it shows results, and quit. Needs no display.
    """
    from fringeline.viewer.launch import show

    if screenshot:
        check_writable(screenshot, overwrite)
    show(source, screenshot, keys, overwrite)
