"""Search for the largest frame and the highest rate that a pipeline holds within its budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fringeline.common.arrays import Shape
from fringeline.common.errors import FringelineError
from fringeline.common.messages import MAX_SIDE
from fringeline.pipeline.mode import Mode
from fringeline.run.bench.session import Session
from fringeline.run.bench.summary import summarise

SMALLEST_SIDE = 32
_TRIALS = 5  # in each search, which keeps both to about half a minute
_CLOSE = 1.12  # a bracket this narrow is within a run's own scatter
_STRIDES = 1.4, 6.0  # the least and the most by which a load changes until there is a bracket
_STEP_PX = 16
_TRIAL_FRAMES = 100  # the fewest that have a 99th percentile


@dataclass(frozen=True)
class Trial:
    """One timed burst at a load, which is a number of pixels or a rate."""

    load: float
    p99_ms: float
    holds: bool
    stage: str  # that took the longest

    @classmethod
    def of(cls, load: float, figures: dict[str, Any], budget_ms: float) -> "Trial":
        """Judge a burst by its summary. Receiving includes the wait for a busy pipeline."""
        p99, stages = figures["latency_ms"]["p99"], figures["stages_ms"]
        slowest = max(stages, key=lambda name: 0 if name == "receive" else stages[name]["p50"])
        holds = p99 <= budget_ms and figures["processed"] >= 0.99 * figures["sent"]
        return cls(load, p99, holds, slowest)


@dataclass(frozen=True)
class Limit:
    """The greatest load that held, if any did, and the least above it that did not."""

    held: Trial | None
    missed: Trial | None

    def figures(self, name: str, shown: Callable[[float], object]) -> dict[str, Any]:
        deciding = self.missed or self.held
        assert deciding
        return {
            name: self.held and shown(self.held.load),
            "p99_ms": self.held and self.held.p99_ms,
            "missed_at": self.missed and shown(self.missed.load),
            "limited_by": deciding.stage,
        }


def find_limit(
    attempt: Callable[[float], Trial], first: Trial, budget_ms: float, least: float, most: float
) -> Limit:
    """Bracket the limit from a first trial, and then narrow the bracket.

    Parameters
    ----------
    attempt
        Times a burst at about this load.
    first
        A trial that has been made.
    budget_ms
        The limit for p99.
    least, most
        The loads beyond which nothing is tried.
    """
    held, missed = (first, None) if first.holds else (None, first)
    for _ in range(_TRIALS):
        if held and missed:
            if missed.load < _CLOSE * held.load:
                break
            load = math.sqrt(held.load * missed.load)
        else:
            last = held or missed
            assert last
            room = max(budget_ms / last.p99_ms, last.p99_ms / budget_ms)
            stride = min(max(room, _STRIDES[0]), _STRIDES[1])
            load = min(held.load * stride, most) if held else max(last.load / stride, least)
            if (load <= last.load) if held else (load >= last.load):
                break
        trial = attempt(load)
        held, missed = (trial, missed) if trial.holds else (held, trial)
    return Limit(held, missed)


@dataclass(frozen=True)
class Search:
    """Looks for the limits of a session, which has given these `figures` at `fps` and `shape`."""

    session: Session
    figures: dict[str, Any]
    shape: Shape
    fps: float
    budget_ms: float

    def _trial(self, load: float, fps: float) -> Trial:
        count = min(self.figures["sent"], _TRIAL_FRAMES)
        for _ in range(2):  # one stall of the machine spoils so short a burst
            figures = summarise(self.session.burst(count, fps), count, fps)
            trial = Trial.of(load, figures, self.budget_ms)
            if trial.holds or figures["latency_ms"]["p50"] > self.budget_ms:
                break
        return trial

    def highest_rate(self, sustained_fps: float) -> dict[str, Any]:
        """Search at the frames' own size. No rate over the sustained one can hold."""
        first = Trial.of(self.fps, self.figures, self.budget_ms)
        least = min(self.fps, sustained_fps) / 2  # with so much room, a lower rate gains nothing
        found = find_limit(
            lambda fps: self._trial(fps, fps), first, self.budget_ms, least, sustained_fps
        )
        return found.figures("fps", lambda fps: round(fps, 1))

    def largest_frame(self, mode: Mode, in_set: int) -> dict[str, Any]:
        """Search with simulated frames, at the given rate. Spectra keep their length."""

        def shape_of(pixels: float) -> Shape:
            return scaled(self.shape, pixels, mode.takes_lines)

        def attempt(pixels: float) -> Trial:
            self.session.switch(mode.simulate(shape_of(pixels), max(4, in_set)))
            return self._trial(pixels, self.fps)

        first = Trial.of(math.prod(self.shape), self.figures, self.budget_ms)
        least, most = (math.prod(shape_of(side**2)) for side in (SMALLEST_SIDE, MAX_SIDE))
        try:
            return find_limit(attempt, first, self.budget_ms, least, most).figures(
                "shape", shape_of
            )
        except FringelineError as error:  # a background or a region fits one size only
            return {"not_searched": str(error)}


def scaled(shape: Shape, pixels: float, rows_only: bool) -> Shape:
    """Return a shape of about so many pixels, with the same proportions or the same columns."""
    ratio = pixels / (shape[0] * shape[1])
    if ratio == 1:
        return shape
    rows, columns = (
        min(max(round(side * factor / _STEP_PX) * _STEP_PX, SMALLEST_SIDE), MAX_SIDE)
        for side, factor in zip(shape, (ratio, 1) if rows_only else (ratio**0.5,) * 2, strict=True)
    )
    return rows, shape[1] if rows_only else columns
