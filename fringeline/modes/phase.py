"""The mode `phase`: wrapped phase or a complex field, in whatever unit the user stored it."""

import logging
from typing import ClassVar, Literal

import numpy as np
from scipy import ndimage

from fringeline.common.angles import PI, phasor, polar, wrap
from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FringelineError
from fringeline.modes import following, unwrapping
from fringeline.modes.evidence import FRESH, ROUNDING
from fringeline.modes.wrapped import (
    AMPLITUDE,
    REFERENCE_COMMANDS,
    REFERENCE_FLAGS,
    WRAPPED,
    ReferenceState,
    WrappedSettings,
    WrappedStage,
)
from fringeline.pipeline.mode import Mode, register
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import Setup, Work
from fringeline.preprocess.holography.freshness import FRAMES, finest_detail, fresh_share
from fringeline.simulate import streams

log = logging.getLogger(__name__)
_TURN = 2 * np.pi
_PER_TURN = {"radians": _TURN, "degrees": 360, "waves": 1}
_MOST_RADIANS = 2 * _TURN  # noise added after wrapping does not reach a further turn
_AVERAGED_PX = 8  # the side of a mean that takes such noise out, and leaves a sample in
_SLACK_RAD = 1.0  # what is left of 1 rad of noise in that mean, peak to peak
_WRAP_RAD = 0.75 * _TURN  # a step between neighbours that only a wrap explains


class PhaseSettings(WrappedSettings):
    phase_range: tuple[float, float] | None = setting(
        None, "The values that stand for -pi and pi, such as 0 4095."
    )
    phase_unit: Literal["radians", "degrees", "waves"] | None = setting(
        None, "The unit of the values, which then need not be wrapped."
    )

    def check(self) -> None:
        if self.phase_range and self.phase_range[0] >= self.phase_range[1]:
            raise FringelineError(f"phase_range must run from low to high, not {self.phase_range}.")
        if self.phase_range and self.phase_unit:
            raise FringelineError("Give phase_range or phase_unit, not both.")


class PhaseState(ReferenceState):
    bits_confirmed: bool = False  # integer phase has been seen to use its type's top bits
    range_confirmed: bool = False  # the values have been seen to span their range
    unit_confirmed: bool = False  # float phase has been seen to wrap at 2 pi
    details: np.ndarray | None = None  # the last frames' `finest_detail`


class ReadPhase(WrappedStage[PhaseState]):
    name = "read"
    settings: PhaseSettings
    outputs = (WRAPPED,)
    flags = REFERENCE_FLAGS
    commands = REFERENCE_COMMANDS
    reads_by: ClassVar[set[str]] = {"phase_range", "phase_unit"}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._background, self._unit_logged = None, False
        if setup.background is not None:
            self._background = phasor(-self._radians(setup.background, PhaseState())[0])

    def new_state(self) -> PhaseState:
        return PhaseState(take_reference=self.settings.reference == "first")

    def warm_up(self, shape: Shape) -> None:
        finest_detail(np.zeros((3, 3), np.float32))

    def measure(self, work: Work, state: PhaseState) -> None:
        wrapped, amplitude = self._radians(work.frame, state)
        if amplitude is not None:
            work.scratch[AMPLITUDE] = amplitude
        if work.frame.dtype.kind in "iu":
            work.scratch[ROUNDING] = np.array(
                self._level_rad(work.frame.dtype) ** 2 / 12, np.float32
            )
        if unit := self._assumed_unit(work.frame.dtype, state):
            work.result.info["assumed_unit"] = unit
            if not self._unit_logged:
                self._unit_logged = True
                log.warning(
                    "The values do not show their unit, so this was assumed: %s. If that is wrong,"
                    " give --phase-unit (phase_unit) or --phase-range (phase_range).",
                    unit,
                )
        if state.take_reference and not np.isnan(wrapped).all():
            self.keep_reference(work, state, phasor(-wrapped))
        reference = self._background if state.reference is None else state.reference
        if reference is not None:
            wrapped = _angle(phasor(wrapped) * reference)[0]
        work.result.arrays["wrapped"] = -wrapped if self.settings.sign == -1 else wrapped
        if reference is None:  # what stays in a difference is the reference's noise
            self._compare_with_the_last(work, state, finest_detail(wrapped)[None])
        else:
            state.details = None

    @staticmethod
    def _compare_with_the_last(work: Work, state: PhaseState, details: Float) -> None:
        if state.details is not None and state.details.shape[1:] == details.shape[1:]:
            details = np.concatenate([details, state.details])
        state.details = details[: FRAMES - 1]
        if share := fresh_share(details):
            work.scratch[FRESH] = np.array(share, np.float32)

    def _level_rad(self, dtype: np.dtype) -> float:
        """Return the phase between two neighbouring integers."""
        if unit := self.settings.phase_unit:
            return _TURN / _PER_TURN[unit]
        low, high = self.settings.phase_range or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return _TURN / (high - low)

    def _assumed_unit(self, dtype: np.dtype, state: PhaseState) -> str | None:
        """Return the unit in use, unless the user gave it or the stream has shown it."""
        if dtype.kind == "c" or self.settings.phase_range or self.settings.phase_unit:
            return None
        if dtype.kind == "f":
            return None if state.unit_confirmed else "radians"
        limits = np.iinfo(dtype)
        return None if state.range_confirmed else f"one turn from {limits.min} to {limits.max}"

    def _radians(self, frame: np.ndarray, state: PhaseState) -> tuple[Float, Float | None]:
        if frame.dtype.kind == "c":
            return _angle(frame)
        if unit := self.settings.phase_unit:
            with np.errstate(invalid="ignore"):  # whole turns go first, while all digits are there
                turns = frame.astype(float) / _PER_TURN[unit]
                return wrap(((turns - np.rint(turns)) * _TURN).astype(np.float32)), None
        span = self.settings.phase_range
        if span is None and frame.dtype.kind in "iu":
            span = _integer_range(frame, state)
        with np.errstate(over="ignore"):
            values = frame.astype(np.float32, copy=False)
        if span is not None:
            low, high = span
            slack = (high - low) / 50
            _check_within(values, low - slack, high + slack, f"the phase range {low:g} to {high:g}")
            values = (values - np.float32(low)) * np.float32(2 * np.pi / (high - low)) - PI
        else:
            spread = _check_one_turn(values)
            if not state.unit_confirmed and spread > _WRAP_RAD:
                state.unit_confirmed = _has_wraps(values)
            if not state.range_confirmed:
                state.range_confirmed = _check_radians(values)
        return wrap(values), None


def _angle(field: np.ndarray) -> tuple[Float, Float]:
    """A field has no phase where it is zero or not finite."""
    amplitude, wrapped = polar(field)
    wrapped[~((amplitude > 0) & (amplitude < np.inf))] = np.nan
    return wrapped, amplitude


def _check_within(values: Float, low: float, high: float, expected: str) -> None:
    if low <= values.min() and values.max() <= high:
        return
    finite = values[np.isfinite(values)]
    if finite.size and not (low <= finite.min() and finite.max() <= high):
        raise FringelineError(
            f"The values run from {finite.min():g} to {finite.max():g}, which does not fit"
            f" {expected}. Give the values of -pi and pi with --phase-range LOW HIGH (phase_range)."
        )


def _check_one_turn(values: Float) -> float:
    """Refuse values that cannot be wrapped radians, noise aside. Return their spread."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    if _is_one_turn(low, high):
        return high - low
    if max(-low, high) <= _MOST_RADIANS:
        filled = np.where(np.isfinite(values), values, np.float32((low + high) / 2))
        smooth = ndimage.uniform_filter(filled, _AVERAGED_PX)
        if _is_one_turn(smooth.min(), smooth.max()):
            return high - low
    raise FringelineError(
        f"The values run from {low:g} to {high:g}, which wrapped radians cannot. Give their unit"
        " with --phase-unit degrees, waves or radians (phase_unit), or the values of -pi and pi"
        " with --phase-range LOW HIGH (phase_range)."
    )


def _is_one_turn(low: float, high: float) -> bool:
    return max(high - low, -low, high) <= _TURN + _SLACK_RAD


def _has_wraps(values: Float) -> bool:
    """Return whether enough neighbours lie a turn apart to make a fringe's edge."""
    with np.errstate(invalid="ignore"):
        steps = (np.abs(np.diff(values, axis=axis)) > _WRAP_RAD for axis in (0, 1))
        return int(sum(map(np.count_nonzero, steps))) > min(values.shape) / 2


def _wraps_at(frame: np.ndarray, spread: float) -> bool:
    """Whether a graded picture has many steps that, less its slope, span all its values."""
    values, wraps = frame.astype(np.float32), 0
    for image in (values, values.T):
        with np.errstate(invalid="ignore"):
            steps = np.diff(image, axis=0)
            size, net = np.abs(steps[1:]), np.abs(np.diff(steps, axis=0))
            dense = (size > 0.5 * spread) & (np.abs(net - spread) < 0.05 * spread)
        wraps += int(np.count_nonzero((size > 0.9 * spread) | dense))
    return wraps > min(frame.shape) / 2 and np.unique(frame[::4, ::4]).size > 16


def _check_radians(values: Float) -> bool:
    """Refuse phase in turns or half turns. True once the values have shown a range of radians."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    for span in ((0, 1), (-0.5, 0.5), (-1, 1), (0, 2)):
        if np.allclose((low, high), span, atol=0.02) and _wraps_at(values, high - low):
            raise FringelineError(
                f"The values wrap between {span[0]} and {span[1]}, so they are not radians."
                f" If that is one turn, give --phase-range {span[0]} {span[1]} (phase_range)."
            )
    return high - low > 2.1


def _integer_range(frame: np.ndarray, state: PhaseState) -> tuple[float, float]:
    """The type's range, unless the values look as if they used only part of it for a turn."""
    limits = np.iinfo(frame.dtype)
    if not state.range_confirmed:
        low, high = int(frame.min()), int(frame.max())
        whole = limits.max - limits.min
        few_bits = limits.bits > 8 and max(high, -2 * low) < (whole + 1) / 4
        early = low <= whole / 100 and high - low < 0.8 * whole and _wraps_at(frame, high - low)
        if (few_bits and (low or high) and not state.bits_confirmed) or early:
            raise FringelineError(
                f"These {frame.dtype} values run only from {low} to {high}, so one turn is probably"
                f" not the type's whole range. Give the values of -pi and pi with --phase-range LOW"
                f" HIGH (phase_range): 0 4095 for 12 bits, {limits.min} {limits.max} for the type."
            )
        state.bits_confirmed |= not few_bits
        state.range_confirmed = high - low >= 0.8 * whole
    return limits.min, limits.max


_STAGES = ReadPhase, *following.STAGES
register(Mode("phase", _STAGES, unwrapping.MEASURED, streams.noisy_phase, "phase"))
