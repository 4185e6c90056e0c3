"""The stage that carries whole turns from frame to frame."""

from dataclasses import replace

import numpy as np

from fringeline.common.arrays import Shape
from fringeline.common.layout import Flag
from fringeline.modes.denoising import UnwrapSettings
from fringeline.modes.regions import ZeroSettings
from fringeline.modes.unwrapping import FlattenSettings, Unwrap
from fringeline.modes.wrapped import NEW_ZERO, ZERO_FOUND
from fringeline.pipeline.stage import Change, OrderedStage, State, Work
from fringeline.unwrap.continuity import History, anchor, level_background
from fringeline.unwrap.pace import Pace

TURNS_UNCERTAIN = Flag(
    name="turns_uncertain", text="The whole turns could not be carried safely from the last frame"
)


class AnchorSettings(FlattenSettings, UnwrapSettings, ZeroSettings):
    pass


class Turns(State):
    history: History | None = None
    pace: Pace = Pace()
    interrupted: bool = False  # the next phase follows a break of unknown length
    inherited: bool = False  # the history began in an earlier stream
    previous: np.ndarray | None = None  # the last unwrapped phase: all that older states have


class Anchor(OrderedStage[Turns]):
    """Picks each island's whole turns, from its recent history and the frames' stamps."""

    name = "unwrap"
    settings: AnchorSettings
    flags = (TURNS_UNCERTAIN,)

    @classmethod
    def runs(cls, settings: AnchorSettings) -> bool:
        return Unwrap.runs(settings)

    def new_state(self) -> Turns:
        return Turns()

    def reconfigure(self, state: Turns, change: Change) -> Turns:
        return Turns() if "flatten" in change.changed else state

    def carry_over(self, state: Turns, heir: bool) -> Turns:
        """An heir without a reference or a background is told of a new zero, and so starts anew."""
        if not heir or (state.history is None and state.previous is None):
            return Turns()
        state.pace = replace(state.pace, sequence=None)
        state.interrupted = state.inherited = True
        return state

    def disinherit(self, state: Turns) -> Turns:
        return Turns(interrupted=True) if state.inherited else state

    def warm_up(self, shape: Shape) -> None:
        phase, confidence = np.zeros((2, 2), np.float32), np.ones((2, 2), np.float32)
        phase[0, 0] = np.nan
        history, _ = anchor(phase, confidence, None, pace := Pace())
        anchor(phase, confidence, history, pace.after(0, 0))

    def pass_over(self, work: Work, state: Turns) -> None:
        if state.previous is not None:
            state.history, state.previous = History.of(state.previous, state.pace), None
        if NEW_ZERO in work.scratch:
            state.history, state.inherited = None, False
            state.interrupted = ZERO_FOUND in work.scratch
        if not work.withheld:  # the pace is that of results, so it counts sets of frames
            stamp = work.result.stamp
            state.pace = state.pace.after(work.sets.place(stamp.sequence)[0], stamp.time_ns)

    def advance(self, work: Work, state: Turns) -> None:
        unwrapped, confidence = work.result["unwrapped"], work.result["confidence"]
        if self.settings.flatten != "none":  # the fit has taken the level out
            return level_background(unwrapped, confidence)
        self.pass_over(work, state)
        history, uncertain = anchor(unwrapped, confidence, state.history, state.pace)
        levelled = self.settings.zero and history and len(history.banks) == 1  # turns and all
        if (uncertain or state.interrupted) and not levelled:
            work.result.flags.add(TURNS_UNCERTAIN.name)
        state.interrupted &= history is state.history  # until a frame has been learnt from
        state.history = history
