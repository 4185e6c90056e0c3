"""What stages share: the frame in hand, and what the stream remembers."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from fringeline.common.arrays import Float, Mask, Shape
from fringeline.common.messages import Result
from fringeline.pipeline.settings import Settings
from fringeline.preprocess.oct.stripes import BlockHistory

_PHASE_SOURCE = {"carrier", "phase_range", "phase_unit"}  # these decide how a frame becomes phase


@dataclass
class Lock:
    """A sideband, and how its fringes looked when it was last confirmed."""

    carrier: tuple[float, float]
    radius: float
    share: float = 0.0  # of the frame's variance
    offset: tuple[float, float] = (0.0, 0.0)  # of the band's power from the carrier
    rim: float = 0.0  # the share of that power near the aperture's edge


@dataclass
class StreamState:
    """All that one frame leaves for the next, as plain values. Stages keep only caches."""

    frame_shape: Shape | None = None
    lock: Lock | None = None
    search_again: bool = False
    reference: np.ndarray | None = None  # the reference hologram, or the reference phase's phasor
    reference_carrier: tuple[float, float] | None = None
    take_reference: bool = False
    previous: Float | None = None  # the last unwrapped phase
    bits_confirmed: bool = False  # integer phase has been seen to use its type's top bits
    range_confirmed: bool = False  # the values have been seen to span their range
    unit_confirmed: bool = False  # float phase has been seen to wrap at 2 pi
    stack: BlockHistory | None = None  # recent B-scans, to tell stripes from tissue
    patterns: list[tuple[float, float]] = field(default_factory=list)  # frequencies to notch
    frames_to_search: int = 0
    dispersion_sign: int | None = None
    scene: Float | None = None  # the depth profile from which that sign was chosen

    def forget(self, changed: Iterable[str], settings: Settings) -> None:
        """Drop whatever depends on the settings that have changed, to `settings`."""
        names = set(changed)
        if names & {"carrier", "sideband_radius"}:
            self.lock = None
        if names & _PHASE_SOURCE:
            self.take_reference |= self.reference is not None
            self.reference = None
        if names & {"background", "reference"}:
            self.reference, self.take_reference = None, settings.reference == "first"
        if names & (_PHASE_SOURCE | {"background", "reference", "sign", "flatten"}):
            self.previous = None
        if names & {"notch", "notch_frequencies"}:
            self.patterns, self.frames_to_search = [], 0


@dataclass
class Work:
    """One frame on its way through the stages."""

    frame: np.ndarray
    state: StreamState
    result: Result = field(default_factory=Result)
    amplitude: Float | None = None  # of the field, where there is one
    missing: Mask | None = None  # pixels of a B-scan that were filled in
    finished: bool = False  # a stage found that there is nothing to measure

    def give_no_phase(self, flag: str, shape: Shape) -> None:
        for name in ("wrapped", "denoised", "unwrapped"):
            self.result.arrays.setdefault(name, np.full(shape, np.nan, np.float32))
        self.result.arrays["confidence"] = np.zeros(shape, np.float32)
        self.result.flags.add(flag)
        self.finished = True


class Stage(Protocol):
    name: str

    def __call__(self, work: Work) -> None: ...


def run_stages(stages: Iterable[Stage], work: Work) -> None:
    timings = work.result.timings_ms
    for stage in stages:
        if not work.finished:
            started = time.perf_counter()
            stage(work)
            timings[stage.name] = timings.get(stage.name, 0) + (time.perf_counter() - started) * 1e3
