"""A source, a pipeline and the viewer, from their start until one of them ends."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fringeline.acquire.cameras.process import CameraProcess
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.control import ControlServer
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.receiver import Receiver
from fringeline.acquire.stream.sender import Publisher
from fringeline.common.errors import FringelineError
from fringeline.pipeline.core import Pipeline
from fringeline.run.live import LiveRun
from fringeline.run.player import Player
from fringeline.store.log import Log

log = logging.getLogger(__name__)
_CLOSING_S = 60  # for the viewer to finish a movie


@dataclass(frozen=True)
class Together:
    """The options of `live` and `demo`, as their help describes them."""

    headless: bool
    frames: int | None
    screenshot: Path | None
    log_path: Path | None
    overwrite: bool
    record: Path | None = None
    record_folder: Path = Path()
    layout: str | None = None
    title: str = "the simulator"

    def run(self, pipeline: Pipeline, source: Player | CameraProcess) -> dict[str, Any]:
        """Return the run's report. All sockets are on this machine alone."""
        with ExitStack() as stack:
            publisher = stack.enter_context(Publisher(ANY_PORT))
            control = stack.enter_context(closing(ControlServer(publisher.endpoint, Access())))
            viewer = None
            if self.screenshot or not self.headless:
                viewer = stack.enter_context(self._viewer(publisher.endpoint))
            pipeline.warm_up()
            # A short file would be over before the window is open.
            while viewer and viewer.poll() is None and not publisher.wait_for_receiver(0.1):
                pass
            receiver = stack.enter_context(Receiver(stack.enter_context(closing(source)).start()))
            path, camera = self.log_path, source if isinstance(source, CameraProcess) else None
            rows = Log(path, overwrite=self.overwrite, lossless=False) if path else None
            live = LiveRun(pipeline, receiver, publisher, control, self.record_folder, rows, camera)
            live.asks_for_frames = False  # its hint is about senders that the user starts
            stack.callback(live.close)

            def finished(processed: int) -> bool:
                counts = receiver.counts
                spent = source.is_spent(processed + counts.rejected + counts.dropped)
                closed = viewer is not None and viewer.poll() is not None
                enough = self.frames is not None and processed >= self.frames
                if spent and not processed:
                    raise FringelineError("No frame of the source could be processed.")
                if self.screenshot:
                    return closed and (enough or spent or not self.frames)
                return closed or enough or (spent and not viewer)

            with suppress(KeyboardInterrupt):
                if self.record:
                    live.recordings.start(self.record)
                live.run(finished)
            if viewer and viewer.poll():
                raise FringelineError("The viewer failed. To run without it, pass --headless.")
            return live.report()  # frames that come while it all closes are not missed

    @contextmanager
    def _viewer(self, endpoint: str) -> Iterator["subprocess.Popen[bytes]"]:
        command = [sys.executable, "-m", "fringeline", "view", endpoint, f"--title={self.title}"]
        command += [f"--layout={self.layout}"] * bool(self.layout)
        if self.screenshot:
            command += [f"--screenshot={self.screenshot}", *["--overwrite"] * self.overwrite]
        environment = os.environ | ({"QT_QPA_PLATFORM": "offscreen"} if self.headless else {})
        with subprocess.Popen(command, env=environment) as process:
            try:
                yield process
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                    process.wait(_CLOSING_S)
                process.kill()
