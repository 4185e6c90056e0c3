"""The one Pipeline behind live runs, batch runs, benchmarks and library calls."""

import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fringeline.errors import FringelineError
from fringeline.messages import Frame, Result, check_layout
from fringeline.pipeline.modes import build_stages, open_network
from fringeline.pipeline.settings import OCT, Settings
from fringeline.pipeline.stage import Stage, StreamState, Work
from fringeline.simulate.streams import rehearsal_frames


class Pipeline:
    """Call it with one 2-D frame after another. Use it from one thread at a time.

    The keywords are the fields of `Settings`; `background` may also be an array.
    """

    def __init__(self, mode: str, **settings: Any) -> None:
        given = settings.pop("background") if np.ndim(settings.get("background", 0)) else None
        self.mode, self.settings = mode, Settings.parse(settings)
        self.settings.check(mode)
        self._background = self._load_background(given)
        self._network = open_network(mode, self.settings)
        self._stages = build_stages(mode, self.settings, self._background, self._network)
        self.state = self._fresh_state()
        # Freeing one large block makes glibc keep such blocks; frames then cost no page faults.
        np.empty(30 << 20, np.uint8)

    def _load_background(self, given: ArrayLike | None) -> np.ndarray | None:
        if self.settings.background:
            from fringeline.acquire.files import open_stack  # its decoders are slow to load

            stack = open_stack(self.settings.background)
            if len(stack) != 1:
                raise FringelineError(f"A background is one frame; {stack.name} has {len(stack)}.")
            return next(iter(stack))
        if given is None:
            return None
        if self.settings.reference != "none":
            raise FringelineError("Give a background or reference='first', not both.")
        return _pixels(given, one_row=self.mode == "spectra").copy()

    def _fresh_state(self) -> StreamState:
        return StreamState(take_reference=self.settings.reference == "first")

    def describe(self) -> dict[str, Any]:
        """All that decides the results besides the frames, as JSON values."""
        network = self._network
        return {
            "mode": self.mode,
            "settings": self.settings.chosen(),
            "backend": network.engine.backend if network else "cpu",
            "precision": network.engine.precision if network else "fp32",
            "model": network and {"name": network.model.name, "sha256": network.model.sha256},
        }

    def __call__(self, frame: ArrayLike | Frame) -> Result:
        pixels = _pixels(frame, one_row=self.mode == "spectra")
        compared = slice(self.mode == "spectra", None)  # any number of A-scans may be averaged
        if (
            self._background is not None
            and self._background.shape[compared] != pixels.shape[compared]
        ):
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
        _run(self._stages, work)
        self.state = work.state  # only now: a refused frame must not cost the stream its state
        return work.result

    def reset(self) -> None:
        """Start a new stream: forget the carrier, the reference and the last phase."""
        self.state = self._fresh_state()

    def take_reference(self) -> None:
        """Subtract the next good frame's phase from that frame and all later ones."""
        self.state.take_reference = True

    def warm_up(self) -> None:
        """Load the compiled loops and start the engine, so that the first frame need not."""
        plain = Settings(speckle_sigma=self.settings.speckle_sigma)
        rehearsal = build_stages(self.mode, plain, None, self._network)
        for frame in rehearsal_frames(self.mode):
            _run(rehearsal, Work(frame, StreamState((frame.shape[0], frame.shape[1]))))
        if self.mode not in OCT:
            for spread in (0.8, 3):  # a few residues, then many
                noise = np.random.default_rng(0).normal(0, spread, (64, 96)).astype(np.float32)
                arrays = {"wrapped": noise, "denoised": noise}
                _run(self._stages[2:], Work(noise, StreamState(), Result(arrays)))

    def close(self) -> None:
        if self._network:
            self._network.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _pixels(frame: ArrayLike | Frame, one_row: bool) -> np.ndarray:
    pixels = np.atleast_2d(np.asarray(frame)) if one_row else np.asarray(frame)
    check_layout(pixels.shape, pixels.dtype)
    if np.ma.is_masked(frame):
        return np.where(np.ma.getmask(frame), np.float32(np.nan), pixels)
    return pixels


def _run(stages: list[Stage], work: Work) -> None:
    for stage in stages:
        started = time.perf_counter()
        stage(work)
        work.result.timings_ms[stage.name] = (time.perf_counter() - started) * 1e3
        if work.finished:
            break
