"""The simulator, a pipeline and the viewer together."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from fringeline.cli import options
from fringeline.cli.pipeline_options import (
    Config,
    DemoName,
    SettingOptions,
    Stages,
    gather,
    load_stages,
)
from fringeline.cli.run import conclude
from fringeline.common.atomic import check_writable
from fringeline.common.errors import FringelineError
from fringeline.modes import DEFAULT
from fringeline.viewer.launch import has_display

log = logging.getLogger(__name__)
_HEADLESS_FRAMES = 200


def demo(
    name: DemoName = DEFAULT,
    /,
    *,
    headless: bool = False,
    frames: options.Count = None,
    screenshot: Path | None = None,
    report: Path | None = None,
    log_path: options.LogFile = None,
    overwrite: options.Overwrite = False,
    stage: Stages = None,
    config: Config = None,
    settings: SettingOptions = None,
) -> None:
    """Run the simulator, the pipeline and the viewer together.

    Parameters
    ----------
    name
        What to simulate: a mode's usual frames, a rough plate's deformation, or an OCT volume.
    headless
        Open no window.
    frames
        Stop after this many. By default: when the window closes, or after 200 without one.
    screenshot
        Save the viewer's window to this PNG file.
    report
        Write the run's counts and latencies to this JSON file.
    """
    from fringeline.acquire.stream.access import Access
    from fringeline.acquire.stream.control import ControlServer
    from fringeline.acquire.stream.endpoints import ANY_PORT
    from fringeline.acquire.stream.receiver import Receiver
    from fringeline.acquire.stream.sender import Publisher
    from fringeline.pipeline.core import Pipeline
    from fringeline.pipeline.mode import demos
    from fringeline.run.live import LiveRun
    from fringeline.store.log import Log

    for path in filter(None, (screenshot, report, log_path)):
        check_writable(path, overwrite)
    if not headless and not has_display():
        log.info("No display was found, so the demo runs headless.")
        headless = True
    frames = frames or (_HEADLESS_FRAMES if headless else None)
    mode, shown = demos()[name]
    given = dict(shown.settings) | gather(settings, config)
    with ExitStack() as stack:
        pipeline = stack.enter_context(Pipeline(mode, stages=load_stages(stage), **given))
        publisher = stack.enter_context(Publisher(ANY_PORT))
        control = stack.enter_context(closing(ControlServer(publisher.endpoint, Access())))
        viewer = None
        if screenshot or not headless:
            viewer = stack.enter_context(
                _viewer(publisher.endpoint, screenshot, headless, overwrite)
            )
        pipeline.warm_up()
        receiver = stack.enter_context(Receiver(stack.enter_context(_simulator(shown.frames()))))
        rows = Log(log_path, overwrite=overwrite, lossless=False) if log_path else None
        live = LiveRun(pipeline, receiver, publisher, control, rows=rows)
        stack.callback(live.close)

        def finished(processed: int) -> bool:
            closed = viewer is not None and viewer.poll() is not None
            enough = frames is not None and processed >= frames
            return closed and (enough or not frames) if screenshot else closed or enough

        with suppress(KeyboardInterrupt):
            live.run(finished)
        if viewer and viewer.poll():
            raise FringelineError("The viewer failed. To run without it, pass --headless.")
    conclude(live.report(), report, overwrite)


@contextmanager
def _simulator(frames: list[np.ndarray]) -> Iterator[str]:
    from fringeline.acquire.stream.endpoints import ANY_PORT
    from fringeline.acquire.stream.pacing import repeat, send_paced
    from fringeline.acquire.stream.sender import Sender

    stop = threading.Event()
    with Sender(ANY_PORT) as sender:
        arguments = sender, repeat(frames), 40, stop.is_set
        thread = threading.Thread(target=send_paced, args=arguments)
        thread.start()
        try:
            yield sender.endpoint
        finally:
            stop.set()
            thread.join()


@contextmanager
def _viewer(
    endpoint: str, screenshot: Path | None, headless: bool, overwrite: bool
) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-m", "fringeline", "view", endpoint]
    if screenshot:
        command += [f"--screenshot={screenshot}", *["--overwrite"] * overwrite]
    environment = os.environ | ({"QT_QPA_PLATFORM": "offscreen"} if headless else {})
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()
