"""The one Pipeline behind live runs, batch runs, benchmarks and library calls."""

import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fringeline.acquire.files import open_stack
from fringeline.errors import FringelineError
from fringeline.messages import Frame, Result, check_layout
from fringeline.pipeline.holo import Demodulate
from fringeline.pipeline.network import Network
from fringeline.pipeline.phase import DenoisePhase, Flatten, Unwrap
from fringeline.pipeline.phase_input import ReadPhase
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import Stage, StreamState, Work
from fringeline.simulate.streams import simulated_frames


class Pipeline:
    """Call it with one 2-D frame after another. Use it from one thread at a time.

    The keywords are the fields of `Settings`; `background` may also be an array.
    """

    def __init__(self, mode: str, **settings: Any) -> None:
        given = settings.pop("background") if np.ndim(settings.get("background", 0)) else None
        self.mode, self.settings = mode, Settings.parse(settings)
        self.settings.check(mode)
        self._background = self._load_background(given)
        self._networks: list[Network] = []
        self._stages = self._build()
        self.state = self._fresh_state()
        # Freeing one large block makes glibc keep such blocks; frames then cost no page faults.
        np.empty(30 << 20, np.uint8)

    def _load_background(self, given: ArrayLike | None) -> np.ndarray | None:
        if self.settings.background:
            stack = open_stack(self.settings.background)
            if len(stack) != 1:
                raise FringelineError(f"A background is one frame; {stack.name} has {len(stack)}.")
            return next(iter(stack))
        if given is None:
            return None
        if self.settings.reference != "none":
            raise FringelineError("Give a background or reference='first', not both.")
        background = np.array(given)
        check_layout(background.shape, background.dtype)
        return background

    def _network(self, name: str, family: str) -> Network:
        self._networks.append(Network(name, family, self.settings))
        return self._networks[-1]

    def _build(self) -> list[Stage]:
        settings = self.settings
        first = (Demodulate if self.mode == "holo" else ReadPhase)(settings, self._background)
        name = settings.denoise or "wpdnet-fast"
        network = None if name in ("none", "sincos") else self._network(name, "wpdnet")
        flatten = [] if settings.flatten == "none" else [Flatten(settings)]
        return [first, DenoisePhase(settings, network), *flatten, Unwrap()]

    def _fresh_state(self) -> StreamState:
        return StreamState(take_reference=self.settings.reference == "first")

    def describe(self) -> dict[str, Any]:
        """All that decides the results besides the frames, as JSON values."""
        engine = self._networks[0].engine if self._networks else None
        return {
            "mode": self.mode,
            "settings": self.settings.chosen(),
            "backend": engine.backend if engine else "cpu",
            "precision": engine.precision if engine else "fp32",
            "models": {network.model.name: network.model.sha256 for network in self._networks},
        }

    def __call__(self, frame: ArrayLike | Frame) -> Result:
        pixels = _pixels(frame)
        if self._background is not None and self._background.shape != pixels.shape:
            raise FringelineError(
                f"The frame is {pixels.shape}, but the background is {self._background.shape}."
            )
        resized = self.state.frame_shape not in (None, pixels.shape)
        work = Work(pixels, self._fresh_state() if resized else self.state)
        work.state.frame_shape = pixels.shape[0], pixels.shape[1]
        if resized:
            work.result.flags.add("size_changed")
        if isinstance(frame, Frame):
            work.result.stamp = frame.stamp
        self._run(work)
        self.state = work.state  # only now: a refused frame must not cost the stream its state
        return work.result

    def _run(self, work: Work) -> None:
        for stage in self._stages:
            started = time.perf_counter()
            stage(work)
            work.result.timings_ms[stage.name] = (time.perf_counter() - started) * 1e3
            if work.finished:
                break

    def reset(self) -> None:
        """Start a new stream: forget the carrier, the reference and the last phase."""
        self.state = self._fresh_state()

    def take_reference(self) -> None:
        """Subtract the next good frame's phase from that frame and all later ones."""
        self.state.take_reference = True

    def warm_up(self) -> None:
        """Load the compiled loops and start the engine, so that the first frame need not."""
        rehearsal = Pipeline(self.mode, denoise="none")
        frame = simulated_frames(self.mode, (128, 128), 1)[0]
        for pixels in (frame, (frame // 16).astype(np.uint8)) if self.mode == "holo" else (frame,):
            rehearsal(pixels)
        for spread in (0.8, 3):  # a few residues, then many
            noise = np.random.default_rng(0).normal(0, spread, (64, 96)).astype(np.float32)
            work = Work(noise, StreamState(), Result({"wrapped": noise, "denoised": noise}))
            self._stages[-1](work)
        self._stages[1](work)

    def close(self) -> None:
        for network in self._networks:
            network.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _pixels(frame: ArrayLike | Frame) -> np.ndarray:
    pixels = np.asarray(frame)
    check_layout(pixels.shape, pixels.dtype)
    if np.ma.is_masked(frame):
        return np.where(np.ma.getmask(frame), np.float32(np.nan), pixels)
    return pixels
