"""Process a stream."""

import json
import logging
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fringeline.acquire.options import ReadOptions
from fringeline.cli import interrupt, options
from fringeline.cli.pipeline_options import (
    Config,
    Mode,
    SettingOptions,
    Stages,
    gather,
    load_stages,
)
from fringeline.common.atomic import check_writable, saving
from fringeline.common.errors import FringelineError
from fringeline.pipeline.flags import STAGE_FAILED

log = logging.getLogger(__name__)


def run(
    mode: Mode,
    /,
    *,
    source: Annotated[str, Parameter(name="--from")] = options.FRAMES,
    publish: str | None = None,
    control: str | None = None,
    record: Path | None = None,
    record_folder: Path = Path(),
    log_path: options.LogFile = None,
    lossless: options.Lossless = False,
    hub: bool = False,
    channel: Literal[0, 1, 2] | None = None,
    frames: options.Count = None,
    report: Path | None = None,
    overwrite: options.Overwrite = False,
    keys: options.KeyFile = None,
    insecure: options.Insecure = False,
    stage: Stages = None,
    config: Config = None,
    settings: SettingOptions = None,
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
    control
        The endpoint to bind for commands. By default it is a free port beside --publish.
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
    from fringeline.store.log import Log

    check_outputs(overwrite, report, log_path, record=record)
    access = Access.of(keys, insecure)
    with ExitStack() as stack:
        publisher, server = (
            stack.enter_context(Publisher(publish, access)) if publish else None,
            None,
        )
        if beside := publisher.endpoint if publisher else control:
            server = stack.enter_context(closing(ControlServer(beside, access, control)))
        given, reading = gather(settings, config), ReadOptions(channel=channel)
        pipeline = stack.enter_context(
            Pipeline(mode, stages=load_stages(stage), reading=reading, **given)
        )
        pipeline.warm_up()
        receiver = Receiver(
            source, lossless=lossless, hub=hub, channel=channel, keys=keys, insecure=insecure
        )
        stack.enter_context(receiver)
        rows = Log(log_path, overwrite=overwrite, lossless=lossless) if log_path else None
        live = LiveRun(pipeline, receiver, publisher, server, record_folder, rows)
        stack.callback(live.close)
        with suppress(KeyboardInterrupt):
            if record:
                live.recordings.start(record)
            live.run(until=lambda processed: processed == frames or interrupt.noticed.is_set())
    figures = live.report()
    if lossless and not hub and figures["first_sequence"]:
        log.warning(
            "This run joined the stream at frame %d. An earlier receiver had the frames before it.",
            figures["first_sequence"],
        )
    failed = "The sender failed, so the stream is incomplete. Its message says why."
    faults = [failed] * receiver.source_failed
    if lossless and receiver.counts.rejected:
        faults.append(f"{receiver.counts.rejected} frames were unusable, and not processed.")
    if lossless and receiver.counts.dropped:
        faults.append(
            f"{receiver.counts.dropped} frames are missing: their sender left them out, or gave"
            " them to another receiver while this one was silent."
        )
    conclude(figures, report, overwrite, faults)


def check_outputs(overwrite: bool, *paths: Path | None, record: Path | None = None) -> None:
    """Refuse a live run's outputs before it begins, unless all can be written."""
    if record and record.exists():
        raise FringelineError(f"{record} exists, and a live recording never replaces anything.")
    outputs = list(filter(None, (*paths, record)))
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise FringelineError("--log, --record and --report each need a name of their own.")
    for path in outputs:
        check_writable(path, overwrite)


def conclude(
    report: dict[str, Any], path: Path | None, overwrite: bool, faults: Iterable[str] = ()
) -> None:
    """Print and save a run's figures, and raise all that went wrong in it."""
    line, faults = (
        "Processed {processed} frames on {backend}; {dropped} dropped, {rejected} rejected.",
        list(faults),
    )
    if report["latency_ms"]["p50"] is not None:
        line += " Send to result: p50 {latency_ms[p50]:.1f} ms, p99 {latency_ms[p99]:.1f} ms."
    print(line.format(**report))
    for recording in report["recordings"]:
        told = "Recorded {frames} frames to {path}." if recording["frames"] else "Recorded nothing."
        print(told.format(**recording))
        if recording["failure"] or recording["missed"]:
            slow = "The disk was too slow: {path} lacks {missed} processed frames."
            faults.append(recording["failure"] or slow.format(**recording))
    if logged := report.get("log"):
        print("Logged {rows} rows to {path}.".format(**logged))
        faults += filter(None, [logged["failure"]])
    if failures := report["flags"].get(STAGE_FAILED.name):
        faults.append(f"Your own stage failed on {failures} frames, which lack its values.")
    try:
        if path:
            write_report(path, report, overwrite)
    except FringelineError as error:
        faults.append(str(error))
    if faults:
        raise FringelineError(" ".join(faults))


def write_report(path: Path, report: dict[str, Any], overwrite: bool = False) -> None:
    with saving(path, overwrite) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
