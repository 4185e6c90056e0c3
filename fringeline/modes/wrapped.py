"""What the stages that make wrapped phase have in common: a sign, a scale and a reference."""

from typing import ClassVar, Literal, TypeVar

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Command, Flag, Output
from fringeline.modes.shared import AnySign, PixelSettings, check_fits, note_scale
from fringeline.modes.units import WavelengthSettings
from fringeline.pipeline.settings import BackgroundSettings, Settings, setting
from fringeline.pipeline.stage import Change, OrderedStage, Setup, State, Work

WRAPPED = Output(name="wrapped", unit="rad", cyclic=True)
REFERENCE_TAKEN = Flag(name="reference_taken", text="This frame is now the reference")
REFERENCE_DROPPED = Flag(name="reference_dropped", text="The reference is no longer subtracted")
REFERENCE_LOST = Flag(
    name="reference_lost", text="The reference does not fit and is not subtracted: take a new one"
)
TAKE_REFERENCE = Command(name="take_reference", label="Take reference", key="R")
DROP_REFERENCE = Command(name="drop_reference", label="Drop reference", key="Shift+R")
# Every `WrappedStage` declares these.
REFERENCE_FLAGS = REFERENCE_TAKEN, REFERENCE_DROPPED, REFERENCE_LOST
REFERENCE_COMMANDS = TAKE_REFERENCE, DROP_REFERENCE
# In a frame's scratch: the field's amplitude, and a mark that its phase has a new zero.
AMPLITUDE, NEW_ZERO = "amplitude", "new_zero"
# Marks too: the phase lacks the zero that the user set; it has that again, but not the turns since.
NO_ZERO, ZERO_FOUND = "no_zero", "zero_found"


class SignSettings(Settings):
    sign: AnySign = setting(1, "-1 negates the phase. auto makes a sample stand up, and is held.")

    @property
    def given_sign(self) -> int:
        return -1 if self.sign == -1 else 1


class WrappedSettings(SignSettings, WavelengthSettings, PixelSettings, BackgroundSettings):
    reference: Literal["none", "first"] = setting(
        "none", "first subtracts the phase of the stream's first good frame."
    )


class ReferenceState(State):
    reference: np.ndarray | None = None  # a hologram, or a phase's conjugate phasor
    reference_shape: tuple[int, ...] | None = None  # of the frame that it was taken from
    take_reference: bool = False
    new_zero: bool = False  # the next phase does not go on from the last
    dropped: bool = False  # by the user since the last frame
    lost: bool = False  # the reference could not be subtracted from the last frame
    inherited: bool = False  # the reference is an earlier stream's
    own_frame: np.ndarray | None = None  # an heir's first good one, in case it is another camera


_State = TypeVar("_State", bound=ReferenceState)


class WrappedStage(OrderedStage[_State]):
    """A mode's first stage, whose `measure` gives the output `wrapped`."""

    settings: WrappedSettings
    reads_by: ClassVar[set[str]]  # the settings that decide how a frame becomes phase

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._fitting = setup.background
        if setup.background is not None and self.settings.reference != "none":
            raise FringelineError("Give a background or reference='first', not both.")

    def measure(self, work: Work, state: _State) -> None:
        raise NotImplementedError

    def advance(self, work: Work, state: _State) -> None:
        check_fits(work.frame, self._fitting)
        if state.own_frame is not None and not state.inherited:
            self.measure(Work(state.own_frame, outputs=work.outputs), state)
            state.own_frame = None
            if state.reference is not None:
                work.result.flags.add(REFERENCE_TAKEN.name)
        if state.dropped and state.new_zero and not state.take_reference:
            work.result.flags.add(REFERENCE_DROPPED.name)
        self._measure_any_size(work, state)
        state.dropped = False
        if state.inherited and state.own_frame is None and _has_phase(work):
            state.own_frame = work.frame.copy()
        if state.lost and NO_ZERO not in work.scratch and not work.finished:
            work.scratch[ZERO_FOUND], state.lost, state.new_zero = np.array(True), False, True
        if state.new_zero and not work.finished:
            work.scratch[NEW_ZERO], state.new_zero = np.array(True), False
        if self.settings.wavelength_nm:
            work.result.info["wavelength_nm"] = self.settings.wavelength_nm
        size = self.settings.pixel_um
        note_scale(work, (size, size) if size else work.pixel_um)

    def _measure_any_size(self, work: Work, state: _State) -> None:
        """`measure` never sees a reference that was taken at another size."""
        held = state.reference
        if held is None or work.frame.shape == (state.reference_shape or held.shape):
            return self.measure(work, state)
        state.reference = None
        self.measure(work, state)
        if state.reference is None:
            state.reference = held
            self.lose_reference(work, state)

    def keep_reference(self, work: Work, state: _State, reference: np.ndarray) -> None:
        """Make this frame the zero. `reference` is what the mode needs of it."""
        _let_go(state)
        state.reference, state.reference_shape = reference, work.frame.shape
        state.take_reference, state.new_zero = False, True
        work.result.flags.add(REFERENCE_TAKEN.name)

    def lose_reference(self, work: Work, state: _State) -> None:
        """Flag a frame from which the reference cannot be subtracted. The reference is kept.

        It counts as found again on the next frame with a phase for which this is not called.
        """
        state.new_zero |= not state.lost
        work.scratch[NO_ZERO], state.lost = np.array(True), True
        work.result.flags.add(REFERENCE_LOST.name)

    def carry_over(self, state: _State, heir: bool) -> _State:
        if state.reference is None:
            fresh = self.new_state()
            fresh.take_reference = state.take_reference
            fresh.new_zero = state.new_zero or self._fitting is None
            fresh.own_frame = state.own_frame
            return fresh
        state.new_zero |= state.lost
        if heir:
            state.inherited, state.own_frame = True, None
        return state

    def disinherit(self, state: _State) -> _State:
        if not state.inherited:
            return state
        fresh = self.new_state()
        fresh.take_reference = True
        fresh.own_frame = None if state.take_reference else state.own_frame
        return fresh

    def reconfigure(self, state: _State, change: Change) -> _State:
        # A reference that was taken by command leaves the setting at "none", so that is no change.
        let_go = "reference" in change.stated and self.settings.reference == "none"
        held = state.reference is not None
        if change.changed & self.reads_by:
            state.take_reference |= state.reference is not None
            state.new_zero = True
            _let_go(state)
        if let_go or change.changed & {"background", "reference"}:
            state.new_zero |= not let_go or state.reference is not None
            state.take_reference = self.settings.reference == "first"
            state.dropped |= held and not state.take_reference
            _let_go(state)
        state.new_zero |= bool(change.changed & {"sign", "background"})
        return state

    def obey(self, command: str, state: _State) -> None:
        state.take_reference, state.own_frame = command == TAKE_REFERENCE.name, None
        if command == DROP_REFERENCE.name:
            state.new_zero |= state.reference is not None
            state.dropped = True
            _let_go(state)

    def outstanding(self, state: _State) -> list[str]:
        return [DROP_REFERENCE.name] * state.dropped + [TAKE_REFERENCE.name] * state.take_reference


def _let_go(state: ReferenceState) -> None:
    state.reference = state.reference_shape = state.own_frame = None
    state.lost = state.inherited = False


def _has_phase(work: Work) -> bool:
    return not (work.finished or np.isnan(work.result[WRAPPED.name]).all())
