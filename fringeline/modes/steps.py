"""The mode `steps`: turn sets of phase-shifted frames into fields, less the field of their zero."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from fringeline.common.arrays import Shape, kernel_dtype
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.layout import Flag
from fringeline.common.messages import Sets
from fringeline.modes import following, unwrapping
from fringeline.modes.evidence import COMMON, add_stray
from fringeline.modes.field import (
    FIELD_COMMANDS,
    FIELD_FLAGS,
    FIELD_OUTPUTS,
    NO_FRINGES,
    FieldSettings,
    FieldStage,
    FieldState,
    Zero,
)
from fringeline.modes.sensed import Sensed
from fringeline.modes.sets import MOST_IN_SET, SET_DROPPED, Gathering, SetSettings
from fringeline.modes.shared import SATURATED, SaturationSettings, check_fits, note_saturation
from fringeline.pipeline.mode import Mode, register
from fringeline.pipeline.settings import SEVERAL, setting
from fringeline.pipeline.stage import Change, Setup, Work
from fringeline.preprocess.clipping import saturated_share
from fringeline.preprocess.holography import phase_steps
from fringeline.preprocess.holography.phase_steps import Solution, Steps
from fringeline.simulate import streams
from fringeline.unwrap.light import Optics

UNKNOWN = Flag(
    name="steps_unknown", text="Too few fringes to measure the steps: add tilt, or give steps_deg"
)
MISFIT = Flag(name="steps_misfit", text="The steps do not explain the frames: the phase may ripple")
_USUAL = 4
_MOST_MISFIT_RAD = 0.1
_PISTON = 2  # times its ripple: how far the noise in measured steps moves the whole phase
_UNKNOWN_RAD = 0.3  # the phase error that steps 30 degrees off give


class StepsSettings(SetSettings, SaturationSettings, FieldSettings):
    steps: int | None = setting(
        None,
        "The frames in a set: by default 4, or one for each of steps_deg.",
        ge=3,
        le=MOST_IN_SET,
        fixed=True,
    )
    steps_deg: Annotated[tuple[float, ...] | None, SEVERAL] = setting(
        None,
        "Each frame's phase step. They are measured from the frames if not given.",
        min_length=3,
        max_length=MOST_IN_SET,
        fixed=True,
    )

    @property
    def sets(self) -> Sets:
        return Sets(self.steps or len(self.steps_deg or ()) or _USUAL, self.set_start)

    def check(self) -> None:
        super().check()
        if self.steps_deg:
            phase_steps.checked_steps(np.radians(self.steps_deg), self.sets.size)


class StepsState(FieldState):
    gathering: Gathering = Gathering()
    measured_rad: tuple[float, ...] | None = None  # the last steps that a set could tell
    reference_errors: tuple[float, float] = 0, 0  # as `_Solved` has them


@dataclass(frozen=True, eq=False)
class _Solved(Zero):
    """A set's field, which is NaN where a pixel is missing."""

    noise: float
    error_rad: float  # beyond the noise

    @classmethod
    def of(cls, found: Solution, steps: Steps) -> "_Solved":
        return cls(found.field, found.noise, math.hypot(found.misfit_rad, steps.error_rad))

    def sensed(self, clutter: float = 0) -> Sensed:
        field, lost = self.pixels, None
        if not np.isfinite(field.sum()):
            lost = (~np.isfinite(field)).astype(np.float32)
            field = np.nan_to_num(field, posinf=0, neginf=0)
        return Sensed(field, Optics(self.noise, 1, clutter, leak=0), self.noise, lost=lost)


class SolveSteps(FieldStage[StepsState]):
    """To the stages that it is built on, a whole set is one frame of three dimensions."""

    name = "solve"
    settings: StepsSettings
    outputs = FIELD_OUTPUTS
    flags = *FIELD_FLAGS, SATURATED, SET_DROPPED, UNKNOWN, MISFIT
    commands = FIELD_COMMANDS
    reads_by: ClassVar[set[str]] = {"steps", "steps_deg", "set_start"}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._background = None
        if (frames := setup.background) is not None:
            if len(frames) != (size := self.settings.sets.size):
                raise FringelineError(
                    f"A background is one set of {size} frames, not {len(frames)}."
                )
            solved = self._solve(work := Work(_real(frames)), self.new_state())
            if solved is None or UNKNOWN.name in work.result.flags:
                raise FringelineError(
                    "The background has too few fringes. Add tilt, or give steps_deg."
                )
            self._background = _Solved.of(*solved)

    @classmethod
    def sets(cls, settings: StepsSettings) -> Sets:
        return settings.sets

    def new_state(self) -> StepsState:
        return StepsState(take_reference=self.settings.reference == "first")

    def carry_over(self, state: StepsState, heir: bool) -> StepsState:
        old, kept = state.gathering, super().carry_over(state, heir)
        kept.gathering = old.cut(heir)
        return kept

    def disinherit(self, state: StepsState) -> StepsState:
        kept = super().disinherit(state)
        kept.gathering = state.gathering
        return kept

    def reconfigure(self, state: StepsState, change: Change) -> StepsState:
        if change.changed & {"steps", "set_start"} or (
            "steps_deg" in change.changed and not self.settings.steps
        ):
            state.gathering, state.measured_rad = state.gathering.broken(), None
        return super().reconfigure(state, change)

    def warm_up(self, shape: Shape) -> None:
        """Each pixel type, and each number of frames, has a compiled loop of its own."""
        size = self.settings.sets.size
        for dtype in (np.uint8, np.uint16, np.float32):
            frames = np.zeros((size, 16, 16), dtype)
            phase_steps.solve(frames, phase_steps.even_steps(size))
            saturated_share(frames[0], 0, None)
        super().warm_up(shape)

    def advance(self, work: Work, state: StepsState) -> None:
        frame, sets = _real(work.frame), self.settings.sets
        check_fits(frame, None if self._fitting is None else self._fitting[0])
        state.gathering = got = state.gathering.after(frame, work.result.stamp.sequence, sets)
        if len(got.frames) < sets.size:
            return work.withhold()
        got.tell(work.result)
        state.gathering = got.handed_over()
        super().advance(whole := replace(work, frame=np.stack(got.frames)), state)
        work.finished = whole.finished

    def measure(self, work: Work, state: StepsState) -> None:
        rows = work.frame.reshape(-1, work.frame.shape[2])
        level = self.settings.saturation_level
        note_saturation(work, saturated_share(rows, float(np.fmax.reduce(rows, None)), level))
        if (solved := self._solve(work, state)) is None:
            return work.give_up(NO_FRINGES, work.frame.shape[1:])
        own, (found, steps) = _Solved.of(*solved), solved
        if state.take_reference:
            self.keep_reference(work, state, own.pixels)
            state.reference_errors = own.noise, own.error_rad
        zero = self._background
        if state.reference is not None:
            zero = _Solved(state.reference, *state.reference_errors)
        # What the steps leave unexplained is as stray light is: it spoils the dim parts most.
        self.give(work, state, own.sensed(found.misfit_rad * found.amplitude * 2**0.5), zero)
        stray = math.hypot(steps.error_rad, zero.error_rad if zero else 0)
        add_stray(work, stray**2)
        work.scratch[COMMON] = np.array((_PISTON * steps.scatter_rad) ** 2)

    def _solve(self, work: Work, state: StepsState) -> tuple[Solution, Steps] | None:
        if (steps := self._steps(work, state)) is None:
            return None
        found = phase_steps.solve(work.frame, steps)
        if not np.isfinite(found.noise):
            return None
        if found.misfit_rad > _MOST_MISFIT_RAD:
            work.result.flags.add(MISFIT.name)
        degrees = tuple(np.degrees(steps.radians).tolist())
        work.result.info.update(steps_deg=degrees, misfit_rad=found.misfit_rad)
        return found, steps

    def _steps(self, work: Work, state: StepsState) -> Steps | None:
        """Return a set's steps, or None if it has no fringes."""
        frames = work.frame
        if given := self.settings.steps_deg:
            stepped = phase_steps.is_stepped(frames)
            return Steps(np.radians(given), np.ones(len(given)), 0) if stepped else None
        steps = phase_steps.estimate_steps(frames, state.measured_rad)
        if steps and steps.told:
            state.measured_rad = tuple(steps.radians.tolist())
        elif steps and state.measured_rad:  # the fringes have been nulled since
            return replace(steps, error_rad=0)
        elif steps:
            work.result.flags.add(UNKNOWN.name)
            return replace(steps, error_rad=_UNKNOWN_RAD)
        return steps

    def sense_zero(self, zero: _Solved) -> Sensed:
        return zero.sensed()


def _real(pixels: np.ndarray) -> np.ndarray:
    """Return frames in a type that the kernels take."""
    if pixels.dtype.kind == "c":
        raise FrameError("A phase-shifted frame is real. For a complex field, use the mode phase.")
    with np.errstate(over="ignore"):
        return pixels.astype(kernel_dtype(pixels.dtype), copy=False)


_STAGES = SolveSteps, *following.STAGES
register(
    Mode("steps", _STAGES, unwrapping.MEASURED, streams.stepped, "phase", most_in_set=MOST_IN_SET)
)
