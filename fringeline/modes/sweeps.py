"""The stage that undoes a scan pattern: flyback, return sweeps, and a mirror that swings."""

from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt

from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.layout import Flag
from fringeline.modes.scans import FIELD
from fringeline.modes.sets import SetSettings, next_number
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import OrderedStage, State, Work
from fringeline.preprocess.oct.blank import filled, missing
from fringeline.preprocess.oct.register import find_shift
from fringeline.preprocess.oct.scan_pattern import Sweep

LAG_UNKNOWN = Flag(name="lag_unknown", text="The sweeps have not shown their lag: give scan_lag")
_ENOUGH = 32  # pairs of sweeps, after which the lag is held
_TRIES = 64  # frames in a row that may fail to show it
_THEN_EVERY = 16  # frames, at which it is tried after that
_SLOW_AXIS_PX = 16  # by which a sample's depth may change from one B-scan to the next
_RANKS = 24
_sweep = lru_cache(8)(Sweep)


class SweepSettings(SetSettings):
    flyback: tuple[NonNegativeInt, NonNegativeInt] = setting(
        (0, 0), "How many A-scans to cut off at the start of each frame, and at its end."
    )
    bidirectional: bool = setting(False, "Every second B-scan is a return sweep, and is flipped.")
    scan_lag: float | None = setting(
        None,
        "By how many A-scans the mirror is behind. For bidirectional scans it is found by itself.",
        ge=-4096,
        le=4096,
    )
    scan_shape: Literal["linear", "sinusoidal"] = setting(
        "linear", "How the mirror moves. A sinusoidal scan is made linear."
    )
    scan_duty: float = setting(
        1.0,
        "The share of a sinusoidal sweep's time that a B-scan spans, about its middle.",
        gt=0,
        le=1,
        when=["scan_shape", "sinusoidal"],
    )

    def check(self) -> None:
        if self.scan_duty != 1 and self.scan_shape != "sinusoidal":
            raise FringelineError("scan_duty needs scan_shape='sinusoidal'.")


class Sweeps(State):
    last: int | None = None  # the last frame's number
    counted: bool = False
    before: np.ndarray | None = None  # its ranks, the right way round, while the lag is sought
    lags: tuple[tuple[int, float], ...] = ()  # each after whether its second sweep was a return
    failures: int = 0


class UndoSweep(OrderedStage[Sweeps]):
    name = "sweep"
    settings: SweepSettings
    flags = (LAG_UNKNOWN,)
    regrids: ClassVar[set[str]] = set(SweepSettings.model_fields)

    @classmethod
    def runs(cls, settings: SweepSettings) -> bool:
        moved = settings.bidirectional or settings.scan_lag or settings.scan_shape != "linear"
        return bool(moved or any(settings.flyback))

    def new_state(self) -> Sweeps:
        return Sweeps()

    def carry_over(self, state: Sweeps, heir: bool) -> Sweeps:
        return Sweeps() if heir else Sweeps(last=state.last, counted=state.counted)

    def admit(self, work: Work) -> None:
        if (count := work.result["bscan"].shape[1]) <= sum(self.settings.flyback):
            raise FrameError(
                f"A flyback of {self.settings.flyback} leaves none of {count} A-scans."
            )

    def warm_up(self, shape: Shape) -> None:
        find_shift(blank := np.zeros((16, 16), np.float32), blank, (1, 1))

    def advance(self, work: Work, state: Sweeps) -> None:
        settings, arrays, sequence = self.settings, work.result.arrays, work.result.stamp.sequence
        number, state.counted = next_number(sequence, state.last, state.counted)
        back = settings.bidirectional and (number - settings.set_start) % 2 == 1
        kept = slice(settings.flyback[0], -settings.flyback[1] or None)
        scan, way = arrays["bscan"][:, kept], -1 if back else 1
        lag = settings.scan_lag
        if lag is None and settings.bidirectional:
            # Repeats of one place are better pairs than neighbours, and are then the only ones.
            paired = number - 1 == state.last and (
                work.sets.size == 1 or work.sets.place(number)[1] > 0
            )
            self._measure(scan[:, ::way], back, paired, state)
            lag, kinds = _lag(state.lags), {kind for kind, _ in state.lags}
            if len(kinds) < (2 if work.sets.size == 1 else 1):
                work.result.flags.add(LAG_UNKNOWN.name)
        state.last, work.result.info["scan_lag"] = number, lag or 0.0
        duty = settings.scan_duty if settings.scan_shape == "sinusoidal" else None
        # Whole A-scans are moved, so the two ways are rounded apart: their sum is then the nearest.
        sweep = _sweep(scan.shape[1], way * (lag or 0) + 0.25 * (not duty), duty)
        arrays["bscan"] = sweep.even(scan[:, ::way])
        if FIELD in work.scratch:
            work.scratch[FIELD] = sweep.nearest(work.scratch[FIELD][:, kept][:, ::way])

    @staticmethod
    def _measure(scan: Float, back: bool, follows: bool, state: Sweeps) -> None:
        before, state.before = state.before, None
        resting = state.failures > _TRIES and state.failures % _THEN_EVERY > 2
        state.failures += 1
        if len(state.lags) >= _ENOUGH or resting:
            return
        state.before = _ranks(scan)
        if before is not None and follows:
            shift = find_shift(before, state.before, (_SLOW_AXIS_PX, scan.shape[1]))
            if shift.columns is not None:
                lag = shift.columns / (-2 if back else 2)
                state.lags, state.failures = (*state.lags, (int(back), lag)), 0


def _ranks(scan: Float) -> Float:
    """Return each value's rank, which is the same on any scale."""
    scan = np.ascontiguousarray(scan)
    if (absent := missing(scan)).any():
        scan = filled(np.where(absent, np.float32(np.nan), scan))
    steps = np.quantile(scan.ravel()[:: scan.size // 2000 | 1], np.arange(1, _RANKS) / _RANKS)
    ranks = sum((scan > step).view(np.uint8) for step in steps.astype(np.float32))
    return np.asarray(ranks, np.float32)


def _lag(lags: tuple[tuple[int, float], ...]) -> float | None:
    """A structure that runs askew moves sideways in all pairs alike, so the two kinds cancel it."""
    kinds = ([lag for back, lag in lags if back == kind] for kind in (0, 1))
    medians = [np.median(kind) for kind in kinds if kind]
    return float(np.mean(medians)) if medians else None
