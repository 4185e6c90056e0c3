"""Feed a `fringeline run` process by the clock, and note when each result comes out."""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from fringeline.acquire.stream.endpoints import ANY_PORT, free_endpoint
from fringeline.acquire.stream.receiver import Receiver
from fringeline.acquire.stream.sender import Sender
from fringeline.common.clock import now_ns
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Result
from fringeline.pipeline.settings import write_config

_COMMAND = [sys.executable, "-m", "fringeline"]
_START_S = 900  # TensorRT may have plans to build


@dataclass(frozen=True)
class Outcome:
    """One result. Latency runs from when its frame was due to when it was handed to the socket."""

    sequence: int
    latency_ms: float
    timings_ms: dict[str, float]


class Session:
    """A pipeline process under test. Call `start`, then `burst` any number of times."""

    def __init__(
        self,
        frames: Sequence[np.ndarray],
        sender: Sender,
        receiver: Receiver,
        process: psutil.Popen,
        folder: Path,
        in_set: int = 1,
    ) -> None:
        self._frames, self._sender, self._receiver = frames, sender, receiver
        self._process, self._folder, self._in_set = process, folder, in_set
        self.peak_bytes = self.rejected = 0
        self.about: dict[str, Any] = {}

    def _said(self) -> str:
        last = (self._folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
        return last.removeprefix("fringeline: ")

    def _check(self) -> None:
        if self._process.poll() is not None:
            raise FringelineError(self._said() or "The pipeline died.")
        self.peak_bytes = max(self.peak_bytes, self._process.memory_info().rss)

    def _send(self, time_ns: int | None = None) -> None:
        self._sender.send(self._frames[self._sender.sent % len(self._frames)], time_ns, copy=False)

    def _collect(self, outcomes: list[Outcome], timeout_s: float = 0) -> None:
        while isinstance(result := self._receiver.receive(timeout_s), Result):
            place = result.stamp.sequence // self._in_set
            outcomes.append(Outcome(place, result.info["latency_ms"], result.timings_ms))
            self.about, self.rejected, timeout_s = result.info["engine"], result.info["rejected"], 0

    def start(self, launched: float) -> float:
        """Send frames until a result comes, and return the seconds since `launched`."""
        outcomes: list[Outcome] = []
        while not outcomes:
            self._check()
            if time.monotonic() - launched > _START_S:
                raise FringelineError("The pipeline gave no result.")
            if self._sender.wait_for_receiver(0.02):
                for _ in range(self._in_set):
                    self._send()
                self._collect(outcomes, 0.05)
                if not outcomes and "Skipped" in (said := self._said()):
                    raise FringelineError(said)
        return time.monotonic() - launched

    def switch(self, frames: Sequence[np.ndarray]) -> None:
        """Go on with other frames, once the pipeline has got ready for them."""
        self._frames = frames
        self.start(time.monotonic())
        self.burst(3, 10)

    def burst(self, count: int, fps: float) -> list[Outcome]:
        """Send `count` frames or sets at `fps`, and return their results, waiting up to 60 s.

        Sequence numbers count from the burst's first frame.
        """
        outcomes: list[Outcome] = []
        first, began_ns = self._sender.sent // self._in_set, now_ns() + 20_000_000
        for index in range(count * self._in_set):
            due_ns = began_ns + round(index * 1e9 / fps / self._in_set)
            time.sleep(max(due_ns - now_ns(), 0) / 1e9)
            self._send(due_ns)  # a sender that is itself late is counted too
            self._collect(outcomes)
            if index % 40 == 0:
                self._check()
        deadline = time.monotonic() + 60
        while (
            not (outcomes and outcomes[-1].sequence == first + count - 1)
            and time.monotonic() < deadline
        ):
            self._check()
            self._collect(outcomes, 0.1)
        return [
            Outcome(o.sequence - first, o.latency_ms, o.timings_ms)
            for o in outcomes
            if o.sequence >= first
        ]


@contextmanager
def open_session(
    mode: str,
    settings: dict[str, Any],
    frames: Sequence[np.ndarray],
    viewer: bool,
    record: bool,
    stages: Sequence[str] = (),
    in_set: int = 1,
) -> Iterator[tuple[Session, float]]:
    """Launch a pipeline, and yield its running session and its start-up time in seconds."""
    results = free_endpoint()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_config(folder / "settings.toml", settings)
        sender, receiver = (
            stack.enter_context(Sender(ANY_PORT)),
            stack.enter_context(Receiver(results, keep=64)),
        )
        log = stack.enter_context((folder / "log").open("wb"))

        def launch(*arguments: object) -> psutil.Popen:
            process = stack.enter_context(
                psutil.Popen([*_COMMAND, *map(str, arguments)], stdout=log, stderr=log)
            )
            stack.callback(lambda: process.poll() is None and process.kill())
            return process

        options = [
            "--from",
            sender.endpoint,
            "--publish",
            results,
            "--config",
            folder / "settings.toml",
        ]
        options += ["--record", folder / "timed.zarr"] if record else []
        options += [f"--stage={stage}" for stage in stages]
        launched = time.monotonic()
        session = Session(frames, sender, receiver, launch("run", mode, *options), folder, in_set)
        start_s = session.start(launched)
        if viewer:
            launch("view", results)
            session.burst(100, 25)  # while its window opens
        yield session, start_s
