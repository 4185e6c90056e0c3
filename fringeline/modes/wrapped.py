"""What the stages that make wrapped phase have in common: a sign, a scale and a reference."""

from collections.abc import Mapping
from typing import ClassVar, Literal, TypeVar

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Command, Flag, Output
from fringeline.modes.shared import PixelSettings, Sign, check_fits, note_scale
from fringeline.pipeline.settings import BackgroundSettings, setting
from fringeline.pipeline.stage import Change, OrderedStage, Setup, State, Work

WRAPPED = Output(name="wrapped", unit="rad", cyclic=True)
REFERENCE_TAKEN = Flag(name="reference_taken", text="This frame is now the reference")
TAKE_REFERENCE = Command(name="take_reference", label="Take reference", key="R")
# In a frame's scratch: the field's amplitude, and a mark that its phase has a new zero.
AMPLITUDE, NEW_ZERO = "amplitude", "new_zero"


class WrappedSettings(PixelSettings, BackgroundSettings):
    sign: Sign = setting(1, "-1 negates the phase.")
    reference: Literal["none", "first"] = setting(
        "none", "first subtracts the phase of the stream's first good frame."
    )
    wavelength_nm: float | None = setting(None, "The light's wavelength.", gt=0)


class ReferenceState(State):
    reference: np.ndarray | None = None  # a hologram, or a phase's conjugate phasor
    take_reference: bool = False
    new_zero: bool = False  # the next phase does not go on from the last


_State = TypeVar("_State", bound=ReferenceState)


class WrappedStage(OrderedStage[_State]):
    """A mode's first stage, whose `measure` gives the output `wrapped`."""

    settings: WrappedSettings
    steerable: ClassVar[Mapping[str, tuple[str, ...]]] = {"wavelength_nm": (), "pixel_um": ()}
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
        self.measure(work, state)
        if state.new_zero and not work.finished:
            work.scratch[NEW_ZERO], state.new_zero = np.array(True), False
        if self.settings.wavelength_nm:
            work.result.info["wavelength_nm"] = self.settings.wavelength_nm
        size = self.settings.pixel_um
        note_scale(work, (size, size) if size else work.pixel_um)

    def keep_reference(self, work: Work, state: _State, reference: np.ndarray) -> None:
        state.reference, state.take_reference, state.new_zero = reference, False, True
        work.result.flags.add(REFERENCE_TAKEN.name)

    def reconfigure(self, state: _State, change: Change) -> _State:
        # A reference that was taken by command leaves the setting at "none", so that is no change.
        let_go = "reference" in change.stated and self.settings.reference == "none"
        if change.changed & self.reads_by:
            state.take_reference |= state.reference is not None
            state.reference, state.new_zero = None, True
        if let_go or change.changed & {"background", "reference"}:
            state.new_zero |= not let_go or state.reference is not None
            state.reference, state.take_reference = None, self.settings.reference == "first"
        state.new_zero |= bool(change.changed & {"sign", "background"})
        return state

    def obey(self, command: str, state: _State) -> None:
        state.take_reference = True

    def outstanding(self, state: _State) -> list[str]:
        return [TAKE_REFERENCE.name] * state.take_reference
